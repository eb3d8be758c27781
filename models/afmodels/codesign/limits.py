"""What keeps a design buildable, and fit for the module that the starting lens was."""

import math
from dataclasses import dataclass

import numpy as np

from afcore.checks import check_number
from afcore.frame import Floats
from afmodels.codesign.imaging import LIGHT
from afmodels.codesign.space import DesignSpace
from afmodels.codesign.survey import Survey
from afsim.lenses import Prescription

_ZONES = np.linspace(0, 1, 6)
_DISTORTION = 0.02
_LIGHT_KEPT = 0.95
_CONE_GROWTH = 1.02  # of the light on axis: aberrations must not widen the real aperture
_CHIEF_RAY_GROWTH_DEG = 2.0


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Where the starting lens is already past a limit, it may stay there but get no worse."""

    least_glass_mm: float | None = None
    """From an element's centre to its edge. By default 0.15 times the focal length's root."""
    least_air_mm: float | None = None
    """By default a sixth of the default for glass."""
    most_change: float = 0.15
    """The largest change of a surface's slope, or of a thickness as a share of the lens's length.
    """
    most_sensitivity: float = 1.0
    """The largest sensitivity to misplaced surfaces, as a multiple of the starting lens's."""

    def __post_init__(self) -> None:
        for name, least in (("glass", self.least_glass_mm), ("air", self.least_air_mm)):
            if least is not None:
                check_number(f"the least {name} thickness", least, 0, 1000)
        check_number("the most change", self.most_change, 0.005, 1)
        check_number("the most sensitivity", self.most_sensitivity, 1, 100)

    def thicknesses_mm(self, efl_mm: float) -> tuple[float, float]:
        """The least glass and the least air for a lens of that focal length."""
        usual_mm = 0.15 * math.sqrt(efl_mm)
        glass, air = self.least_glass_mm, self.least_air_mm
        return usual_mm if glass is None else glass, usual_mm / 6 if air is None else air


class Margins:
    """How far lenses are inside each limit. Negative is outside, and 1 is well inside."""

    def __init__(self, limits: Limits, space: DesignSpace, start: Survey, angles_deg: Floats):
        lens = space.start
        self._limits, self._space, self._start = limits, space, start
        scale_mm = -1 / lens.marginal_ray(lens.dioptres)[1]
        self._ideal_mm = scale_mm * np.tan(np.radians(angles_deg[1:]))
        self._most_distortion = max(_DISTORTION, np.abs(self.distortion(start)).max())
        glass_mm, air_mm = limits.thicknesses_mm(lens.efl_mm)
        wanted_mm = np.array([[glass_mm if s.glass else air_mm] for s in lens.surfaces[:-1]])
        self._least_gaps_mm = np.minimum(wanted_mm, gaps_mm(lens, start.radii_mm[0]))
        self._slopes = self._slopes_of(lens)

    def __call__(self, lenses: list[Prescription], found: Survey) -> Floats:
        """A row for each lens."""
        start, distortion = self._start, self.distortion(found) / self._most_distortion
        chief_deg = np.degrees(np.arctan(np.abs([*start.chief_slope, *found.chief_slope])))
        light = found.rays[..., LIGHT].sum((2, 3)) / start.rays[..., LIGHT].sum((2, 3))
        columns = [
            [self._of_shape(*pair) for pair in zip(lenses, found.radii_mm, strict=True)],
            (1 - distortion**2) / 2,
            (chief_deg[0].max() + _CHIEF_RAY_GROWTH_DEG - chief_deg[1:]) / 10,
            light - _LIGHT_KEPT,
            _CONE_GROWTH - light[:, 0],
            # A design must not reduce its spot by vignetting its worst rays.
            np.where((found.lost > 0) & (start.lost == 0), -1, 1),
            self._limits.most_sensitivity - found.sensitivity / start.sensitivity,
        ]
        return np.column_stack(columns)

    def distortion(self, found: Survey) -> Floats:
        """At each field but the first, as a share."""
        return np.asarray(found.height_mm[:, 1:] / self._ideal_mm - 1)

    def _of_shape(self, lens: Prescription, radii_mm: Floats) -> Floats:
        space, start, most = self._space, self._space.start, self._limits.most_change
        moves_mm = [
            lens.surfaces[n].thickness_mm - start.surfaces[n].thickness_mm for n in space.spaced
        ]
        changes = np.append(
            self._slopes_of(lens) - self._slopes, np.divide(moves_mm, space.length_mm)
        )
        room_mm = np.append(gaps_mm(lens, radii_mm) - self._least_gaps_mm, -sum(moves_mm))
        return np.append(10 * room_mm / space.length_mm, (1 - (changes / most) ** 2) / 2)

    def _slopes_of(self, lens: Prescription) -> Floats:
        zones = {n: self._start.radii_mm[0, n] * _ZONES for n in self._space.shaped}
        return np.array([np.diff(lens.surfaces[n].sag(r)) / r[1] for n, r in zones.items()])


def gaps_mm(lens: Prescription, radii_mm: Floats) -> Floats:
    """From each surface to the next, from the axis outwards. Beyond its light, a face is flat."""
    gaps = []
    for n, (front, back) in enumerate(zip(lens.surfaces, lens.surfaces[1:], strict=False)):
        r = radii_mm[n : n + 2].max() * _ZONES
        sags = front.sag(np.minimum(r, radii_mm[n])), back.sag(np.minimum(r, radii_mm[n + 1]))
        gaps.append(front.thickness_mm + sags[1] - sags[0])
    return np.array(gaps)
