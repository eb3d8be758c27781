"""A range from outside the picture, such as a time-of-flight sensor's, as a lens position."""

import math
from dataclasses import dataclass, field
from statistics import median

import numpy as np

from afcore.control.decision import State
from afcore.frame import DefocusMap, RangeMap
from afcore.measure.consensus import pool_cells
from afcore.search.groups import Group, defocus_groups, pick_subject, rivals
from afcore.search.outcome import Outcome, limit_failure
from afcore.search.view import MOST_TILES, View

_FRESH_S = 0.25  # rangers often run slower than the camera
_MOST_CELLS_EACH_WAY = 48
_OFFSETS_KEPT = 5
_MOST_OFFSET = 5.0  # tolerances: beyond it, picture and range are of different things
_SAME_SIGMAS = 3.0
_DEAD_BAND = 0.7  # of what is near enough


@dataclass
class Ranging:
    """The latest range of the subject, and how this lens's dioptres differ from the ranger's."""

    dioptres: float | None = None
    sigma: float = math.inf
    alone: bool = False
    """Whether the window holds no other depth."""
    age_s: float = 0.0
    offsets: list[float] = field(default_factory=lambda: [0.0])
    """Lens less range at the last few times that the picture proved focus; at first, none."""

    @property
    def position(self) -> float | None:
        """Where the lens makes the subject sharp."""
        return None if self.dioptres is None else self.dioptres + median(self.offsets)

    def observe(self, view: View) -> None:
        """Take in this frame's range, or let the last one age."""
        self.age_s += view.lens.elapsed_s
        if not view.wants_range or self.age_s > _FRESH_S:
            self.dioptres = None
        if not view.wants_range or view.frame.range is None:
            return
        before, self.dioptres, self.age_s = self.dioptres, None, 0.0
        if depths := _depths(view.frame.range, view):
            reading = pick_subject(depths, view.settings.prefer)
            # Averaging steadies the lens. Sigma stays, as a ranger's errors are partly bias.
            same = before is not None and abs(reading.value - before) < _SAME_SIGMAS * reading.sigma
            self.dioptres = (reading.value + before) / 2 if same and before else reading.value
            self.sigma, self.alone = reading.sigma, len(depths) == 1

    def sure(self, view: View) -> bool:
        """Whether the range is good enough to focus by."""
        return self.dioptres is not None and 2 * self.sigma < view.tolerance

    def propose(self, view: View, *, strictly: bool = False) -> Outcome | None:
        """Go to the range, with a verdict once there. None without a range.

        `strictly` leaves room for the lens's own errors, which are largest just after a long move.
        """
        if (position := self.position) is None:
            return None
        lens, tolerance, place = view.lens, view.tolerance, view.reachable(position)
        sent = lens.resting if lens.target is None else lens.target
        near_enough = max((tolerance - 2 * self.sigma) * (0.6 if strictly else 1), 1.2 * self.sigma)
        target = sent if abs(place - sent) < _DEAD_BAND * near_enough else place
        outcome = Outcome(view.reachable(target), State.SCANNING, position, self.sigma)
        if not lens.stays_within(place, near_enough):
            return outcome
        if abs(position - place) > tolerance / 2:
            return outcome._replace(state=State.FAILED, failure=limit_failure(place, view.limits))
        return outcome._replace(state=State.FOCUSED)

    def learn(self, view: View, sharp_at: float) -> None:
        """Note where the picture has just proved the subject sharp."""
        if self.dioptres is not None and self.sure(view) and self.alone:
            offset = sharp_at - self.dioptres
            if abs(offset) < _MOST_OFFSET * view.tolerance:
                self.offsets = [*self.offsets, offset][-_OFFSETS_KEPT:]


def _depths(ranges: RangeMap, view: View) -> list[Group]:
    """The depths in the window that could be the subject."""
    spans = view.window.slices(ranges.shape)
    steps = (math.ceil((span.stop - span.start) / _MOST_CELLS_EACH_WAY) for span in spans)
    cells = tuple(slice(s.start, s.stop, step) for s, step in zip(spans, steps, strict=True))
    dioptres, sigma = (
        np.array(a[cells], float, order="C") for a in (ranges.dioptres, ranges.sigma)
    )
    known = (np.abs(dioptres) < 1e6) & (sigma >= 0) & (sigma < 1e6)
    if not known.any():
        return []
    dioptres, sigma = np.where(known, dioptres, 0), np.where(known, sigma + 1e-6, np.inf)
    grid = min(dioptres.shape[0], MOST_TILES[0]), min(dioptres.shape[1], MOST_TILES[1])
    tiles, errors = pool_cells(dioptres, sigma, grid, view.tolerance / 2)
    # From the middle depth, since tiles are grouped more loosely the larger their values.
    middle, typical = float(np.median(dioptres[known])), float(np.median(sigma[known]))
    found = DefocusMap(tiles - middle, np.maximum(errors, typical))
    groups = defocus_groups(found, view.tolerance, 0.0)
    # Cells may share their error, so many are no surer than one.
    return [
        group._replace(value=group.value + middle, sigma=max(group.sigma, typical))
        for group in rivals(groups, view.profile.tuning.least_subject_share, view.tolerance)
    ]
