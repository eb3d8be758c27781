"""A search's prior, and how its samples are read."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from afcore.control.camera import LearnedCamera
from afcore.control.filters import CELLS
from afcore.control.moment import Moment
from afcore.control.readings import Subject
from afcore.frame import Floats

_OUTER_CELLS = 12


@dataclass(frozen=True, eq=False)
class Setup:
    """Positions are in dioptres."""

    camera: LearnedCamera
    grid: Floats
    """The position and the width of each cell."""
    prior: Floats
    """The probability of each cell."""
    subject: Subject = field(default_factory=Subject)
    first_phase: int = 0
    """Earlier samples' phase is left out, since it was of another scene."""
    first_contrast: int = 0
    coarse: bool = False
    """Whether the coarse bands count. Beside phase they add only the errors of a moving picture."""
    foreign: tuple[int, ...] = ()
    """Samples whose contrast may be that of another object."""

    @classmethod
    def over(cls, span: tuple[float, float], now: Moment, seed: float | None) -> Self:
        """With even cells over `span`, and ever wider ones to well past the lens's travel."""
        (far, near), tuning = now.profile.lens_range, now.profile.tuning
        inside = np.linspace(*span, CELLS - 2 * _OUTER_CELLS + 1)
        below, above = (
            np.geomspace(inside[1] - inside[0], room + (near - far) / 2, _OUTER_CELLS)
            for room in (span[0] - far, near - span[1])
        )
        edges = np.concatenate([span[0] - below[::-1], inside, span[1] + above])
        cells, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
        # A subject just past the travel is still sharp at its end.
        slack = now.tolerance / 2 * bool(tuning.overrun_probability)
        within = np.diff(np.clip(edges, far - slack, near + slack))
        prior = within / within.sum() + tuning.overrun_probability * (within == 0) / (
            2 * _OUTER_CELLS
        )
        if seed is not None:
            near_seed = widths / (1 + ((cells - seed) / (3 * now.tolerance)) ** 2) ** 2
            prior += near_seed / near_seed.sum()
        return cls(
            now.camera,
            np.array([cells, widths], np.float32),
            prior / prior.sum(),
            coarse=not now.statistics.depths,
        )

    def zoomed(self, centre: float, reach: float, now: Moment, seed: float | None) -> Self:
        """The same, with its fine cells within `reach` of `centre`, and with `now`'s camera."""
        far, near = now.limits
        reach = min(reach, (near - far) / 2)
        centre = min(max(centre, far + reach), near - reach)
        finer = self.over((centre - reach, centre + reach), now, seed)
        return replace(self, camera=now.camera, grid=finer.grid, prior=finer.prior)
