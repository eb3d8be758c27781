"""What goes into a trace, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from afcore.frame import Floats
from afsim.lenses.prescription import Prescription

Array = Any
"""A numpy array or, for gradients, a float64 torch tensor."""


class Shape(NamedTuple):
    """The numbers of a prescription that a design may change, with a row for each surface."""

    curvature: Array
    thickness_mm: Array
    conic: Array
    aspheres: Array
    """Of shape (surfaces, terms). Only surfaces that have terms in the prescription use theirs."""

    @classmethod
    def of(cls, lens: Prescription) -> Self:
        """A lens's own numbers, as numpy arrays."""
        terms = max(len(surface.aspheres) for surface in lens.surfaces)
        rows = [
            (s.curvature, s.thickness_mm, s.conic, s.aspheres + (0.0,) * (terms - len(s.aspheres)))
            for s in lens.surfaces
        ]
        return cls(*(np.array(column, float) for column in zip(*rows, strict=True)))

    def applied_to(self, lens: Prescription) -> Prescription:
        """That lens with these numbers."""
        rows = zip(lens.surfaces, *(column.tolist() for column in self), strict=True)
        surfaces = tuple(
            replace(s, curvature=c, thickness_mm=t, conic=k, aspheres=tuple(a[: len(s.aspheres)]))
            for s, c, t, k, a in rows
        )
        return replace(lens, surfaces=surfaces)


@dataclass(frozen=True, eq=False)
class Launch:
    """Rays on their way into a lens. Arrays are of shape (fields, rays), after any first axis."""

    position_mm: Floats
    """x and y in the plane of the first vertex."""
    direction: Floats
    """Cosines to x, y and z."""
    path_mm: Floats
    """From a wavefront of the object point."""
    weight: Floats
    """The share of the entrance pupil's area on axis that each ray stands for."""

    @classmethod
    def stack(cls, launches: Sequence[Self]) -> Self:
        """One launch for each of several designs."""
        parts = zip(*(vars(launch).values() for launch in launches), strict=True)
        return cls(*(np.stack(part, axis=-3) for part in parts))


@dataclass(frozen=True, eq=False)
class Rays:
    """Rays at the sensor, as arrays of shape (fields, wavelengths, rays). Lost ones are all 0.

    Fields lie along +y. A sensor `dz` further back is met at `x_mm + dz * slope_x`.
    """

    x_mm: Array
    y_mm: Array
    slope_x: Array
    slope_y: Array
    path_mm: Array
    """Optical path length, but for a constant in each field."""
    weight: Floats
    """As launched, so the sum over rays is the share of the pupil that is not vignetted."""
    hits: Floats | None
    """If recorded: for each surface, x, y, z from its vertex and the three cosines behind it."""
