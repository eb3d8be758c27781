"""From picamera2's completed requests to frames."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from afcore.frame import Floats, Frame, Pixels
from afdrivers.faults import FaultLog
from afdrivers.lenses.lens_position import LensPositionLens
from afdrivers.picamera.pooled_phase import PooledPhase
from afdrivers.picamera.statistics import Rectangle, read_contrast

_PLANAR = ("YUV420", "YVU420", "NV12", "NV21")
# Luma, or failing that green, as an index into the last axis.
_CHANNELS = {"YUYV": 0, "YVYU": 0, "UYVY": 1, "VYUY": 1}
_CHANNELS |= dict.fromkeys(("RGB888", "BGR888", "XRGB8888", "XBGR8888"), 1)
_NOMINAL_PERIOD_US = 33_333
_NO_FIELD = (0, 0, 1, 1)


def luma_stream(config: dict[str, Any]) -> str | None:
    """The stream to measure on: lores if there is one."""
    for name in ("lores", "main"):
        if config.get(name) and config[name]["format"] in (*_PLANAR, *_CHANNELS):
            return name
    return None


class RequestReader:
    """Gathers the evidence of each request. Change its settings only while stopped."""

    def __init__(self, mapped_array: Any, faults: FaultLog) -> None:
        self.stream: str | None = None
        """The stream whose luma frames carry."""
        self.wants_statistics = False
        self.phase: PooledPhase | None = None
        self.lens: LensPositionLens | None = None
        self.period_us: float = _NOMINAL_PERIOD_US
        self._mapped_array, self._faults = mapped_array, faults
        self._index = -1
        self._timestamp_ns: int | None = None
        self._mode: Rectangle = _NO_FIELD
        self._readout_us = 0.0
        self.crop: Rectangle = _NO_FIELD
        """The field of the last frame, or of the configuration before there is one."""

    def restart(self, picam2: Any) -> None:
        """Take in the camera's configuration."""
        ranges = picam2.camera_controls
        if "ScalerCrop" in ranges:
            self._mode, self.crop = (tuple(ranges["ScalerCrop"][n]) for n in (1, 2))
        self._readout_us = ranges.get("FrameDurationLimits", (0,))[0]

    @contextmanager
    def frame(self, request: Any) -> Iterator[Frame | None]:
        """The request as a frame, valid inside the block. None if it has been seen before."""
        metadata = request.get_metadata()  # this is slow, so it is done once
        timestamp_ns = metadata["SensorTimestamp"]
        if timestamp_ns == self._timestamp_ns:
            yield None
            return
        self._count(timestamp_ns, metadata.get("FrameDuration"))
        if self.lens:
            self.lens.observe(self._index, metadata.get("LensPosition"))
        self.crop = crop = tuple(metadata.get("ScalerCrop", self.crop))
        phase = None
        if self.phase:
            # A frame's line follows its readout; the next frame's is a whole period later.
            latest_ns = timestamp_ns + round(1000 * (self._readout_us + 0.8 * self.period_us))
            phase = self.phase.read(timestamp_ns, latest_ns, crop)
        with ExitStack() as mapped:
            yield Frame(
                self._index,
                timestamp_ns,
                image=self._luma(request, self.stream, mapped) if self.stream else None,
                phase=phase,
                contrast=self._contrast(metadata, crop) if self.wants_statistics else None,
                exposure_us=metadata.get("ExposureTime"),
                gain=metadata.get("AnalogueGain"),
            )

    def _count(self, timestamp_ns: int, duration_us: int | None) -> None:
        """Dropped frames leave no trace but the time that they took."""
        # Which side of a change in duration a gap belongs to is unknown, so assume the longer.
        period_us = max(self.period_us, duration_us or 0)
        elapsed_us = (timestamp_ns - (self._timestamp_ns or timestamp_ns)) / 1000
        self._index += max(1, round(elapsed_us / period_us))
        self._timestamp_ns, self.period_us = timestamp_ns, duration_us or self.period_us

    def _luma(self, request: Any, stream: str, mapped: ExitStack) -> Pixels:
        array: Pixels = mapped.enter_context(self._mapped_array(request, stream, write=False)).array
        config = request.config[stream]
        width, height = config["size"]
        padded = array if config["format"] in _PLANAR else array[..., _CHANNELS[config["format"]]]
        return padded[:height, :width]

    def _contrast(self, metadata: dict[str, Any], crop: Rectangle) -> Floats | None:
        try:
            return read_contrast(metadata, crop, self._mode)
        except ValueError as error:
            self._faults.note("statistics", f"cannot read the ISP's statistics: {error}")
            return None
