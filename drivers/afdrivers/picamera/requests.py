"""From picamera2's completed requests to frames."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from afcore.frame import Floats, Frame, Pixels
from afdrivers.af_controls import Rectangle
from afdrivers.faults import FaultLog
from afdrivers.lenses.lens_position import LensPositionLens
from afdrivers.picamera.pooled_phase import PooledPhase
from afdrivers.picamera.statistics import STATISTICS_KEYS, read_contrast

_PLANAR = ("YUV420", "YVU420", "NV12", "NV21")
# Luma, or failing that green, as an index into the last axis.
_CHANNELS = {"YUYV": 0, "YVYU": 0, "UYVY": 1, "VYUY": 1}
_CHANNELS |= dict.fromkeys(("RGB888", "BGR888", "XRGB8888", "XBGR8888"), 1)
_NOMINAL_PERIOD_US = 33_333
_LEAST_INTERVAL_US = 29_900  # just under the IPA's own limit on how often its algorithms run
_NEVER_SKIPPED_US = 30_200  # the same limit, with room for the period to dither
_PATIENCE = 3  # intervals without statistics, after which a frame is made anyway
_NO_FIELD = (0, 0, 1, 1)


def luma_stream(config: dict[str, Any]) -> str | None:
    """The stream to measure on: lores if there is one."""
    for name in ("lores", "main"):
        if config.get(name) and config[name]["format"] in (*_PLANAR, *_CHANNELS):
            return name
    return None


class RequestReader:
    """Gathers the evidence of each request. Change its settings only while stopped.

    libcamera gives statistics about 30 times a second, however quick the stream. Only those
    requests become frames and are counted, so a lens's latency in frames is the same at any rate.
    """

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
        self._seen_ns: int | None = None
        self._had_statistics = False
        self._mode: Rectangle = _NO_FIELD
        self._readout_us = 0.0
        self.crop: Rectangle = _NO_FIELD
        """The field of the last frame, or of the configuration before there is one."""

    @property
    def stride(self) -> int:
        """How many requests pass for each frame."""
        return math.ceil(_LEAST_INTERVAL_US / self.period_us)

    def restart(self, picam2: Any) -> None:
        """Take in the camera's configuration."""
        self._had_statistics = False
        ranges = picam2.camera_controls
        if "ScalerCrop" in ranges:
            self._mode, self.crop = (tuple(ranges["ScalerCrop"][n]) for n in (1, 2))
        self._readout_us = ranges.get("FrameDurationLimits", (0,))[0]

    @contextmanager
    def frame(self, request: Any) -> Iterator[Frame | None]:
        """The request as a frame, valid inside the block. None if it is passed over."""
        metadata = request.get_metadata()  # this is slow, so it is done once
        timestamp_ns = metadata["SensorTimestamp"]
        if timestamp_ns == self._seen_ns:
            yield None
            return
        self._seen_ns, interval_us = timestamp_ns, self.period_us * self.stride
        self.period_us = metadata.get("FrameDuration") or self.period_us
        self.crop = crop = tuple(metadata.get("ScalerCrop", self.crop))
        phase = None
        if self.phase:
            # A frame's line follows its readout; the next frame's is a whole period later.
            latest_ns = timestamp_ns + round(1000 * (self._readout_us + 0.8 * self.period_us))
            phase = self.phase.read(timestamp_ns, latest_ns, crop)
        has_statistics = phase is not None or any(key in metadata for key in STATISTICS_KEYS)
        # Which side of a change in duration a gap belongs to is unknown, so assume the longer.
        interval_us = max(interval_us, self.period_us * self.stride)
        if not self._count(timestamp_ns, interval_us, has_statistics):
            yield None
            return
        if self.lens:
            self.lens.observe(self._index, metadata.get("LensPosition"))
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

    def _count(self, timestamp_ns: int, interval_us: float, has_statistics: bool) -> bool:
        """Number the request, if it is to be a frame. Dropped frames show only by their time."""
        elapsed_us = interval_us
        if self._timestamp_ns is not None:
            elapsed_us = (timestamp_ns - self._timestamp_ns) / 1000
        if self.period_us < _NEVER_SKIPPED_US:
            awaits_statistics = self._had_statistics and elapsed_us < _PATIENCE * interval_us
            is_due = elapsed_us >= _LEAST_INTERVAL_US
            if has_statistics:  # the first ones may come early: they put us in step
                is_due = is_due or not self._had_statistics
            if not is_due or (awaits_statistics and not has_statistics):
                return False
        self._index += max(1, round(elapsed_us / interval_us))
        self._timestamp_ns, self._had_statistics = timestamp_ns, has_statistics
        return True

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
