"""Frame rate and automatic exposure for a Sony sensor that libcamera is not looking after."""

from afcore.errors import DeviceError
from afcore.frame import Pixels
from afdrivers.host import Node
from afdrivers.v4l2 import controls
from afdrivers.v4l2.controls import ControlId, ControlRange

FRAME_US = 1e6 / 30

_MOST_EXPOSURE_US = 24_000.0  # leaves the lens time to move between exposures
_FIRST_EXPOSURE_US = 10_000.0
_TARGET = 0.16
_DEAD_BAND = 1.3  # every change disturbs a contrast search, so small errors are left
_MOST_CHANGE = 8.0
_CLIPPED = 0.9
_DELAY_FRAMES = 2
_SETTLED_FRAMES = 3
_SAMPLES_ACROSS = 32
_GAIN_BASE = 1024  # gain is 1024 / (1024 - code)


class AutoExposure:
    """Keeps the mean at mid-grey, by exposure time first and then by gain. Raises OSError."""

    def __init__(self, sensor: Node, size: tuple[int, int], levels: tuple[float, float]) -> None:
        self._sensor, self._levels = sensor, levels
        line_px = size[0] + controls.get_control(sensor, ControlId.HBLANK)
        self._line_us = 1e6 * line_px / controls.get_wide_control(sensor, ControlId.PIXEL_RATE)
        self.readout_us = size[1] * self._line_us
        blanking = self._range(ControlId.VBLANK).nearest(FRAME_US / self._line_us - size[1])
        controls.set_control(sensor, ControlId.VBLANK, blanking)
        self._lines = self._range(ControlId.EXPOSURE)  # this depends on the blanking
        self._gain_codes = self._range(ControlId.ANALOGUE_GAIN)
        self.held = False
        """Keeps the exposure as it is."""
        self._written, self._off = (0, 0), 0
        self._before = self._after = self._write(_FIRST_EXPOSURE_US)
        self._changed_at = -_SETTLED_FRAMES

    def update(self, index: int, image: Pixels) -> tuple[float, float]:
        """Meter a frame. Returns the exposure in microseconds and the gain that it had."""
        age = index - self._changed_at
        if age < _SETTLED_FRAMES:
            return self._before if age < _DELAY_FRAMES else self._after
        black, white = self._levels
        step = max(1, image.shape[1] // _SAMPLES_ACROSS)
        level = (float(image[step // 2 :: step, step // 2 :: step].mean()) - black) / (
            white - black
        )
        # A clipped frame understates the light.
        change = 1 / _MOST_CHANGE if level > _CLIPPED else _TARGET / max(level, 1e-6)
        self._before = exposure_us, gain = self._after
        off = 0 if self.held else (change > _DEAD_BAND) - (change < 1 / _DEAD_BAND)
        was_off, self._off = self._off, off
        if off and off == was_off:  # a single odd frame may be a flash, or damaged
            self._off = 0
            self._after = self._write(exposure_us * gain * min(change, _MOST_CHANGE))
            self._changed_at = index
        return self._before

    def _write(self, total_us: float) -> tuple[float, float]:
        least_gain = _GAIN_BASE / (_GAIN_BASE - self._gain_codes.lowest)
        lines = self._lines.nearest(min(total_us / least_gain, _MOST_EXPOSURE_US) / self._line_us)
        code = self._gain_codes.nearest(_GAIN_BASE * (1 - lines * self._line_us / total_us))
        if (lines, code) != self._written:
            controls.set_control(self._sensor, ControlId.EXPOSURE, lines)
            controls.set_control(self._sensor, ControlId.ANALOGUE_GAIN, code)
            self._written = (lines, code)
        return lines * self._line_us, _GAIN_BASE / (_GAIN_BASE - code)

    def _range(self, control: ControlId) -> ControlRange:
        if (found := controls.query_control(self._sensor, control)) is None:
            raise DeviceError(f"the sensor at {self._sensor.path} has no {control.name} control")
        return found
