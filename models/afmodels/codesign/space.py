"""The lenses that a design may become, each as a vector."""

from dataclasses import replace

import numpy as np

from afcore.errors import InputError
from afcore.frame import Floats
from afsim.lenses import Prescription, Shape, Surface

MAX_VARIABLES = 300
_ZONES = (np.arange(24) + 0.5) / 24


class DesignSpace:
    """Curvatures, aspheric terms and thicknesses, at fixed focal length, F-number and back focus.

    Glasses and flat plates stay. Zeros are the starting lens. A step of 1 changes a surface's slope
    by 1 RMS, or a thickness by the lens's length, so that no variable is far stiffer than another.
    """

    def __init__(self, start: Prescription, radii_mm: Floats) -> None:
        self.start, self.shaped = start, _shaped_surfaces(start.surfaces)
        surfaces, first, last = start.surfaces, self.shaped[0], self.shaped[-1]
        self.spaced = [
            n
            for n in range(min(first, start.stop), last)
            if surfaces[n].thickness_mm > 0 and (n in self.shaped or not surfaces[n].glass)
        ]
        self.length_mm = sum(surfaces[n].thickness_mm for n in self.spaced)
        # One curvature is solved for the focal length: the one with the most leverage.
        bends = np.diff(start.indices(start.primary_um), prepend=1)
        heights = [start.marginal_ray(at=n)[0] for n in range(len(surfaces))]
        self._solved = max(self.shaped, key=lambda n: abs(bends[n] * heights[n] / radii_mm[n]))

        self._origin = np.column_stack(Shape.of(start))
        steps = [step for n in self.shaped for step in self._surface_steps(n, radii_mm[n])]
        steps += [self._step(n, [1], [self.length_mm]) for n in self.spaced]
        if not 1 < len(steps) <= MAX_VARIABLES:
            raise InputError(f"the lens has {len(steps)} variables, not from 2 to {MAX_VARIABLES}")
        self._steps, self.size = np.stack(steps, -1), len(steps)

    def lens(self, design: Floats) -> Prescription:
        """The prescription of a design."""
        table = self._origin + self._steps @ design
        lens = Shape(table[:, 0], table[:, 1], table[:, 2], table[:, 3:]).applied_to(self.start)
        # Power is linear in any one curvature, so one trial gives the answer.
        trial = 1e-3 / self.start.efl_mm
        power, tried = 1 / lens.efl_mm, 1 / self._bent(lens, trial).efl_mm
        return self._bent(lens, trial * (1 / self.start.efl_mm - power) / (tried - power))

    def _bent(self, lens: Prescription, by: float) -> Prescription:
        surfaces = list(lens.surfaces)
        solved = surfaces[self._solved]
        surfaces[self._solved] = replace(solved, curvature=solved.curvature + by)
        return replace(lens, surfaces=tuple(surfaces))

    def _surface_steps(self, number: int, radius_mm: float) -> list[Floats]:
        """Blends of a surface's terms whose changes of slope are orthonormal."""
        surface, r = self.start.surfaces[number], radius_mm * np.sqrt(_ZONES)
        slopes = {} if number == self._solved else {0: r}
        for term in range(1, len(np.trim_zeros(surface.aspheres, "b"))):
            slopes[3 + term] = (2 * term + 2) * r ** (2 * term + 1)
        if surface.conic and surface.curvature and not any(surface.aspheres):
            slopes[2] = (surface.curvature * r) ** 3 / 2  # beside an r^4 term it would be redundant
        if not slopes:
            return []
        triangle = np.linalg.qr(np.column_stack([*slopes.values()]) / np.sqrt(len(r)), mode="r")
        return [self._step(number, [*slopes], blend) for blend in np.linalg.inv(triangle).T]

    def _step(self, number: int, columns: list[int], values: Floats | list[float]) -> Floats:
        step = np.zeros_like(self._origin)
        step[number, columns] = values
        return step


def _shaped_surfaces(surfaces: tuple[Surface, ...]) -> list[int]:
    """The faces of elements: not the stop, a dummy surface or a cover glass."""
    flat = [not (s.curvature or any(s.aspheres)) for s in surfaces] + [True]
    element = [bool(s.glass) and not (flat[n] and flat[n + 1]) for n, s in enumerate(surfaces)]
    return [n for n in range(len(surfaces)) if element[n] or (n and element[n - 1])]
