"""Range finders beside a simulated module. Give one to `afcore.assist.RangedCamera`."""

from typing import Protocol

import cv2
import numpy as np

from afcore.assist import Doe, StereoDepth, StereoRig
from afcore.checks import check_count, check_number
from afcore.errors import InputError
from afcore.frame import Floats, Frame, Pixels, RangeMap
from afcore.window import Window
from afsim.assist.formation import Lighting, expose
from afsim.assist.geometry import view_surface
from afsim.module import SimulatedModule

CLOSE_UP_RIG = StereoRig(baseline_mm=10.0)
"""Short enough for both cameras to see a subject at 8 cm."""

_ALBEDO = 0.5
"""The infrared reflectance of a picture value of 1."""
_ZONE_PX = 8
_TIMING_SIGMA_M, _SHOT_SIGMA_M = 0.002, 0.004
_MOST_RELATIVE_SIGMA = 0.15
_ELECTRONS_AT_FULL_SCALE = 4000.0
_WANTED_BRIGHTNESS = 0.1
_MOST_FIELD_PX = (480, 640)
_MARGIN_PX = 8


class Matcher(Protocol):
    """What `AssistLight` needs of `afmodels.ActiveStereo`."""

    @property
    def doe(self) -> Doe: ...

    def depth(
        self, left: Pixels, right: Pixels, pattern: Pixels | None, *, max_disparity: int | None
    ) -> StereoDepth: ...


class TimeOfFlight:
    """A sensor whose zones cover the frame. Each reports the mean distance of its echo.

    It errs by 2 mm, and by shot noise: 4 mm from a white wall at 1 m, more from a fainter echo.
    """

    def __init__(
        self, module: SimulatedModule, zones: tuple[int, int] = (4, 4), seed: int = 0
    ) -> None:
        self._module, self._rng = module, np.random.default_rng(seed)
        self._zones = [check_count("each side of zones", count, 1, 64) for count in zones]

    def __call__(self, frame: Frame) -> RangeMap:
        (rows, columns), shape = self._zones, self._module.spec.shape
        reflectance, dioptres = _surface(self._module, frame, shape, 1.0)
        echo, timed = (
            cv2.resize(plane, (columns, rows), interpolation=cv2.INTER_AREA) + 1e-12
            for plane in (reflectance * dioptres**2, reflectance * dioptres)
        )
        sigma_m = np.hypot(_TIMING_SIGMA_M, _SHOT_SIGMA_M / np.sqrt(echo))
        metres = np.maximum(timed / echo + self._rng.normal(0, sigma_m), _TIMING_SIGMA_M)
        heard = sigma_m < _MOST_RELATIVE_SIGMA * timed / echo
        return RangeMap(
            np.where(heard, 1 / metres, 0), np.where(heard, sigma_m / metres**2, np.inf)
        )


class AssistLight:
    """An active-stereo rig, whose left camera shares the module's point of view.

    Each frame's pair is rendered under the matcher's DOE, and matched. `laser` is what it adds to
    a white wall at 1 m in the longest exposure, as a share of full scale.
    """

    def __init__(
        self,
        module: SimulatedModule,
        matcher: Matcher,
        rig: StereoRig = CLOSE_UP_RIG,
        laser: float = 1.0,
        seed: int = 0,
    ) -> None:
        self._module, self._matcher, self._rig = module, matcher, rig
        self.laser = check_number("laser", laser, 0)
        self._rng = np.random.default_rng(seed)
        profile = module.profile
        if not (profile.focal_length_mm and profile.pixel_pitch_um):
            raise InputError("the assist light needs the camera's focal length and pixel pitch")
        self._zoom = rig.focal_px * profile.pixel_pitch_um / (1000 * profile.focal_length_mm)
        self._reach = round(1.1 * profile.lens_range[1] * rig.disparity_per_dioptre) + _MARGIN_PX
        # Only the part that the module sees is rendered, with room beside it to match in.
        rows, columns = np.clip(np.array(module.spec.shape) * self._zoom, 16, _MOST_FIELD_PX)
        self._shape = round(rows) + 2 * _MARGIN_PX, round(columns) + 2 * self._reach
        height, width = rows / self._shape[0], columns / self._shape[1]
        self._field = Window((1 - width) / 2, (1 - height) / 2, width, height)
        self._pattern = matcher.doe.pattern(rig, (self._shape[0], self._shape[1] + self._reach * 2))

    def pair(self, frame: Frame) -> Pixels:
        """The rig's two 8-bit pictures at the time of that frame."""
        reflectance, dioptres = _surface(self._module, frame, self._shape, self._zoom)
        per_dioptre = self._rig.disparity_per_dioptre
        views = view_surface(reflectance, dioptres * per_dioptre)
        views = views._replace(lit=views.lit * (views.disparity / per_dioptre) ** 2)
        ambient = self._module.light / _ELECTRONS_AT_FULL_SCALE
        brightness = float(np.mean((ambient + self.laser * dioptres**2) * reflectance))
        exposure = _WANTED_BRIGHTNESS / max(brightness, _WANTED_BRIGHTNESS)
        lighting = Lighting(ambient * exposure, self.laser * exposure)
        return np.rint(255 * expose(views, self._pattern, lighting, self._rng)).astype(np.uint8)

    def __call__(self, frame: Frame) -> RangeMap:
        left, right = self.pair(frame)
        found = self._matcher.depth(left, right, self._pattern, max_disparity=self._reach)
        return found.range(self._rig, (3, 4), self._field)


def _surface(
    module: SimulatedModule, frame: Frame, shape: tuple[int, int], zoom: float
) -> tuple[Floats, Floats]:
    """The reflectance and the dioptres of whatever is in front, at each pixel."""
    time_s = frame.timestamp_ns / 1e9
    picture, dioptres = np.zeros((2, *shape), np.float32)
    for layer in module.scene.layers:
        covers = layer.alpha is None or layer.projected("alpha", shape, zoom, time_s) > 0.5
        relief = 0 if layer.relief is None else layer.projected("relief", shape, zoom, time_s)
        np.copyto(picture, layer.projected("picture", shape, zoom, time_s), where=covers)
        np.copyto(dioptres, layer.dioptres_at(time_s) + relief, where=covers)
    return np.clip(_ALBEDO * picture, 0, 1), np.maximum(dioptres, 0)
