"""libcamera's exposure control, which also sets the frame rate unless a program fixes that."""

from typing import Any

import numpy as np

from afsim.module import SimulatedModule

Table = dict[str, Any]

# Each mode's size and shortest frame in microseconds, from the kernel drivers, smallest first.
_MODES = {
    "imx708": (((1536, 864), 8_324), ((2304, 1296), 17_849), ((4608, 2592), 69_669)),
    "imx519": (((1280, 720), 12_500), ((1920, 1080), 16_667), ((2328, 1748), 33_333)),
    "arducam_64mp": (((1280, 720), 8_333), ((1920, 1080), 16_667), ((2312, 1736), 33_333)),
}
_ROOM_LIGHT = 1000.0  # where the module has the exposure and frame rate of its spec
_LONGEST = 1.5  # times those; in less light only the gain rises
_SPEED = 0.2
_DITHER_US = 18
_EXPOSURE_MARGIN_US = 640
_DEFAULT_LIMITS_US = (33_333, 250_000)


class ExposureControl:
    """Four times a room's light gives 120 frames a second, and dim light 20.

    A frame rate or exposure that is assigned to the module from outside stays as it is.
    """

    def __init__(self, module: SimulatedModule, model: str) -> None:
        self._module, self._modes = module, _MODES[model]
        self.shortest_frame_us = self._modes[1][1]
        self._given = {"frame_rate": module.spec.frame_rate, "exposure_us": module.spec.exposure_us}
        self._scale: float | None = None
        self._gain: float | None = None
        self._dither = np.random.default_rng(0)

    def choose_mode(self, size: tuple[int, int]) -> None:
        """Take the quickest sensor mode that has so many pixels."""
        fits = (us for (width, height), us in self._modes if size[0] <= width and size[1] <= height)
        self.shortest_frame_us = next(fits, self._modes[-1][1])
        self._scale = self._gain = self._module.gain = None

    def update(self, settings: Table) -> None:
        """Set the module for its next frame, under the controls in force."""
        module, spec = self._module, self._module.spec
        is_held = not settings.get("AeEnable", True)
        wanted = _ROOM_LIGHT / max(module.light, 1e-9) * 2 ** settings.get("ExposureValue", 0)
        wanted = min(wanted, _LONGEST)
        if self._scale is None:  # libcamera hides the frames in which it converges
            self._scale = wanted
        elif not is_held:
            self._scale += _SPEED * (wanted - self._scale)

        exposure_us = settings.get("ExposureTime") or spec.exposure_us * self._scale
        period_us = 1e6 / spec.frame_rate * self._scale
        if settings.get("ExposureTime"):
            period_us = exposure_us + _EXPOSURE_MARGIN_US
        elif module.timeline:  # a latency in whole frames needs a steady period
            period_us += self._dither.uniform(-_DITHER_US, _DITHER_US)
        least_us, most_us = settings.get("FrameDurationLimits", _DEFAULT_LIMITS_US)
        period_us = max(min(period_us, most_us), least_us, self.shortest_frame_us)
        self._give("frame_rate", 1e6 / period_us)
        self._give("exposure_us", min(exposure_us, 1e6 / module.frame_rate - _EXPOSURE_MARGIN_US))

        gain = settings.get("AnalogueGain") or None
        if gain is None and is_held:
            signal_e = module.light * module.exposure_us / spec.exposure_us
            gain = self._gain or module.sensor.gain_for(signal_e)
        if gain != self._gain:
            self._gain = module.gain = gain

    def _give(self, name: str, value: float) -> None:
        if getattr(self._module, name) == self._given[name]:
            self._given[name] = value
            setattr(self._module, name, value)
