"""Climbing a contrast curve that repeats exactly but has no known shape.

Real curves of a lens without optics, or of several depths in one focus value, are lopsided and have
several peaks. While every return to a position measures the same again, the timing must be right
and noise is nothing, so the samples can be taken at their word: sweep, then close in on the highest
by parabolic interpolation and golden sections (Brent, 1973).
"""

import math
from typing import NamedTuple, Self

import numpy as np

from afcore.control.curve import slopes
from afcore.control.moment import Moment
from afcore.control.readings import Sample
from afcore.control.regimes import NOMINAL_HALF_WIDTH_PX
from afcore.control.source import Reading
from afcore.control.sweep import next_stop, sweep_step
from afcore.frame import Floats

_REPEATABLE = 0.015  # in the logarithm
_LEAST_PEAK = 0.15
_CLOSED = 2.6  # tolerances: a top between two lower samples this close is within about one
_GOLDEN = 0.38


class Climb(NamedTuple):
    """Positions are in dioptres, as the lens was told."""

    positions: Floats
    """Rising."""
    values: Floats
    """The logarithm of the contrast at each."""
    asked: Floats
    """Positions not to command again, since the lens went to a step that is already known."""
    tolerance: float
    confirmed: bool
    """Whether this frame is a return to the best position."""

    @classmethod
    def of(cls, samples: list[Sample], readings: dict[int, Reading], now: Moment) -> Self | None:
        """None unless contrast has varied with position, and has been seen to repeat."""
        values = np.array([reading.value for reading in readings.values()])
        if values.size < 3 or np.ptp(values) < _LEAST_PEAK:
            return None
        told, slips = np.array([(samples[i].told, samples[i].slip) for i in readings]).T
        positions, last = np.unique(told[::-1], return_index=True)
        curve = values[::-1][last]
        falls = curve.max() - curve
        half_width = slopes(positions - positions[falls.argmin()], falls, falls > _REPEATABLE)[0]
        tolerance, tuning = now.tolerance, now.profile.tuning
        if half_width and not now.profile.has_optics:
            # Two samples of a sweep may be alike because the peak is between them, and not broad.
            half_width = min(half_width, 0.8 * sweep_step(now))
            tolerance = max(
                tuning.sharp_blur_px * half_width / NOMINAL_HALF_WIDTH_PX, 0.6 * tuning.lens_step
            )
        # What the lens has yet to settle of a long move is no fault of the timing.
        slack = _REPEATABLE + 0.3 * slips / tolerance
        returns = (told[:, None] == told) & ~np.eye(told.size, dtype=bool)
        if (
            not returns.any()
            or (np.abs(values[:, None] - values) > slack[:, None] + slack - _REPEATABLE)[
                returns
            ].any()
        ):
            return None
        rounding = math.inf if tuning.lens_step else now.profile.focus_tolerance / 2
        shown = [sample.told for sample in samples]
        futile = [s for n, s in enumerate(samples) if s.told in shown[:n] or not tuning.lens_step]
        asked = np.array([s.asked for s in futile if abs(s.asked - s.told) < rounding])
        here = len(samples) - 1 in readings and told[-1] == positions[falls.argmin()]
        return cls(
            positions,
            curve,
            asked,
            tolerance,
            here and bool(returns[-1].any()) and slips[-1] < tolerance / 2,
        )

    @property
    def best(self) -> float:
        """Where contrast was highest."""
        return float(self.positions[self.values.argmax()])

    def next_probe(
        self, pending: list[float], limits: tuple[float, float], step: float
    ) -> float | None:
        """Where a higher value could still be, with the `pending` commands counted as seen."""
        visited, best, tolerance = (
            np.concatenate([self.positions, self.asked, pending]),
            self.best,
            self.tolerance,
        )
        if (stop := next_stop(limits, visited, step)) is not None:
            return stop
        vertex = self._vertex()
        if limits[0] <= vertex <= limits[1] and np.abs(visited - vertex).min() > 0.6 * tolerance:
            return vertex
        probes = []
        for side, limit in zip((-1, 1), limits, strict=True):
            away, room = side * (visited - best), side * (limit - best)
            gap = away[away > tolerance / 2].min(initial=math.inf)
            if gap > _CLOSED * tolerance and room > tolerance / 2:
                probes.append(
                    (min(gap, room), best + side * min(max(_GOLDEN * gap, 1.6 * tolerance), room))
                )
        return max(probes)[1] if probes else None

    def _vertex(self) -> float:
        """The top of a Lorentzian through the best sample and its neighbours, if it has both."""
        top = int(self.values.argmax())
        if not 0 < top < self.values.size - 1:
            return math.nan
        (a, b, c), heights = (
            self.positions[top - 1 : top + 2],
            np.exp(self.values[top - 1 : top + 2] - self.values[top]),
        )
        fa, fb, fc = 1 / (heights - 0.8 * math.exp(-np.ptp(self.values)))
        left, right = (b - a) * (fc - fb), (c - b) * (fa - fb)
        return float(b + ((c - b) * right - (b - a) * left) / (2 * (left + right) + 1e-300))
