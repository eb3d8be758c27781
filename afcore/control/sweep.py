"""Covering a range with samples."""

from itertools import pairwise

import numpy as np

from afcore.control.moment import Moment
from afcore.frame import Floats

_STEPS = (4, 12)  # the fewest and the most over the range


def sweep_step(now: Moment) -> float:
    """The spacing of a sweep, in dioptres."""
    span, profile = now.limits[1] - now.limits[0], now.profile
    step = profile.tuning.sweep_step_px / profile.blur_px_per_dioptre
    return max(min(max(step, span / _STEPS[1]), span / _STEPS[0]), profile.tuning.lens_step)


def next_stop(span: tuple[float, float], visited: Floats, step: float) -> float | None:
    """The next stop of a sweep that leaves nowhere much more than half a step from a sample."""
    (far, near), last, reach = span, float(visited[-1]), 0.6 * step
    ends = [
        far - reach,
        *sorted(min(max(x, far - reach), near + reach) for x in visited.tolist()),
        near + reach,
    ]
    gaps = [(a + reach, b - reach) for a, b in pairwise(ends) if b - a > 2.02 * reach]
    above, below = [gap for gap in gaps if gap[1] > last], [gap for gap in gaps if gap[1] <= last]
    # Keep going one way, starting toward the smaller unseen side, so the lens is not flung about.
    heading = last - visited[max(visited.size - 2, 0)] or np.sum(np.diff(below)) - np.sum(
        np.diff(above)
    )
    if above and (heading >= 0 or not below):
        return min(above[0][0] + 0.5 * step, sum(above[0]) / 2)
    return max(below[-1][1] - 0.5 * step, sum(below[-1]) / 2) if below else None
