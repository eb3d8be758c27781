"""Tracing many designs of one lens: variables in, rays and margins to the limits out."""

from copy import copy
from typing import NamedTuple, Self

import numpy as np
from scipy.interpolate import CubicSpline

from afcore.errors import InputError
from afcore.frame import Floats
from afmodels.codesign.imaging import LANDING, LIGHT, frame_points
from afmodels.codesign.limits import Limits, Margins
from afmodels.codesign.space import DesignSpace
from afmodels.codesign.survey import survey
from afsim.lenses import Prescription, field_angles_deg

FIELDS = np.sin(np.linspace(0, 1.5, 10)) / np.sin(1.5)
"""Shares of the widest field angle. They crowd toward the edge, where aspheres change fastest."""

_DIAGONAL_PX = 4000
_RAYS_PER_SPOT_PX, _LEAST_RAYS, _MOST_RAYS = 100, 192, 768
_LEAST_AREA = 0.002  # a floor on each field's weight, so that the corner still counts
NUDGE = 1e-6
_LEAST_FIELD_DEG = 0.1


class Measured(NamedTuple):
    """Half bundles (design, field, colour, ray, 5), and margins (design, limit)."""

    rays: Floats
    margins: Floats


class Linearised(NamedTuple):
    """How weighted ray landings and margins change with each variable, which is the last axis."""

    landings_um: Floats
    margins: Floats


class Bench:
    """Measures the designs of one starting lens."""

    def __init__(self, start: Prescription, limits: Limits, pixel_um: float | None = None) -> None:
        self.widest_deg = float(field_angles_deg(start).max())
        if self.widest_deg < _LEAST_FIELD_DEG:
            raise InputError("the lens has no field off its axis, so it defines no picture")
        self.angles_deg = self.widest_deg * FIELDS
        glance = survey([start], self.angles_deg, _LEAST_RAYS)
        if not glance.rays[..., LIGHT].sum(-1).all():
            raise InputError(f"no light reaches the sensor from {self.widest_deg:g} degrees")
        nearest = np.abs(np.hypot(*frame_points().T)[:, None] - FIELDS).argmin(axis=1)
        areas = np.bincount(nearest, minlength=len(FIELDS)) / len(nearest) + _LEAST_AREA
        self.areas = areas / areas.sum()
        """The share of the frame that each field stands for."""
        self.pixel_um = pixel_um or 2000 * float(glance.height_mm[0, -1]) / _DIAGONAL_PX
        spot_px = np.linalg.norm(self.landings_um(glance.rays)) / self.pixel_um
        self.rays = int(np.clip(_RAYS_PER_SPOT_PX * spot_px, _LEAST_RAYS, _MOST_RAYS)) // 32 * 32
        """For each field and colour: a wider PSF needs more to be smooth."""
        self.first = survey([start], self.angles_deg, self.rays)
        self.limits, self.space = limits, DesignSpace(start, self.first.radii_mm[0])
        self.margins = Margins(limits, self.space, self.first, self.angles_deg)

    def evenly_weighted(self) -> Self:
        """This bench with every field counting alike, however little of the frame it stands for."""
        bench = copy(self)
        bench.areas = np.full(len(FIELDS), 1 / len(FIELDS))
        return bench

    def measure(self, designs: Floats) -> Measured:
        """Trace a row of variables for each design."""
        lenses = [self.space.lens(design) for design in designs]
        found = survey(lenses, self.angles_deg, self.rays)
        return Measured(found.rays, self.margins(lenses, found))

    def landings_um(self, rays: Floats) -> Floats:
        """A row for each design, whose length is its RMS spot radius over colours and the frame."""
        light = np.maximum(rays[..., LIGHT, None], 0)
        share = light / np.maximum(light.sum((-3, -2), keepdims=True), 1e-30)
        weighted = rays[..., LANDING] * np.sqrt(share * self.areas[:, None, None, None])
        return np.asarray(weighted.reshape(len(rays), -1))

    def spot_um(self, design: Floats) -> float:
        """A design's RMS spot radius, over colours and the frame."""
        return float(np.linalg.norm(self.landings_um(self.measure(design[None]).rays)))

    def linearise(self, design: Floats) -> Linearised:
        """The Jacobian by finite differences, which in one batch cost less than automatic
        gradients.
        """
        rays, margins = self.measure(design + NUDGE * np.eye(len(design) + 1, len(design), -1))
        changes = ((rows[1:] - rows[0]).T / NUDGE for rows in (self.landings_um(rays), margins))
        return Linearised(*map(np.nan_to_num, changes))


between_fields = CubicSpline(FIELDS, np.eye(len(FIELDS)))
"""The weight of each of `FIELDS` at any other fields."""
