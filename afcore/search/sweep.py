"""Choosing where to look next."""

import numpy as np

from afcore.frame import Floats
from afcore.search.view import View

_SWEEP_STEPS = (4, 12)  # the fewest and the most over the range


def sweep_step(view: View) -> float:
    """The spacing of a sweep, in dioptres."""
    span = view.limits[1] - view.limits[0]
    step = view.profile.tuning.sweep_step_px / view.profile.blur_px_per_dioptre
    return min(max(step, span / _SWEEP_STEPS[1]), span / _SWEEP_STEPS[0])


def next_sweep_point(limits: tuple[float, float], visited: Floats, step: float) -> float | None:
    """The next stop of a sweep that leaves nowhere much more than half a step from a sample."""
    far, near = limits
    places = np.linspace(far, near, 8 * round((near - far) / step) + 2)
    unseen = np.abs(places[:, None] - visited).min(axis=1) > 0.6 * step
    if not unseen.any():
        return None
    # Keep going one way, starting toward the larger unseen side, so the lens is not flung about.
    last = visited[-1]
    above, below = places[unseen & (places > last)], places[unseen & (places < last)]
    heading = (last - visited[-2] if len(visited) > 1 else 0.0) or above.size - below.size
    if above.size and (heading >= 0 or not below.size):
        return float(min(above[0] + 0.45 * step, near - 0.3 * step))
    return float(max(below[-1] - 0.45 * step, far + 0.3 * step))


def best_cover(subjects: Floats, chances: Floats, step: float) -> float:
    """The one of `subjects` that is close to the most chance."""
    half = max(1, min(round(0.6 * step / np.diff(subjects).max()), (subjects.size - 1) // 2))
    nearness = 1 - np.linspace(-1, 1, 2 * half + 1) ** 2
    return float(subjects[np.convolve(chances, nearness, mode="same").argmax()])


def missing_flank(
    limits: tuple[float, float], place: float, reach: float, visited: Floats
) -> float | None:
    """A position about `reach` to one side of `place` that still needs a sample.

    Close to a limit, the limit itself stands in for that side.
    """
    missing = []
    for side, limit in zip((-1, 1), limits, strict=True):
        room, distance = (limit - place) * side, (visited - place) * side
        if room > 0.6 * reach:
            found = (distance > 0.45 * reach) & (distance < 1.8 * reach)
        else:
            found = distance > room - 0.25 * reach
        if not found.any():
            missing.append(place + side * min(reach, room))
    return min(missing, key=lambda flank: abs(flank - visited[-1]), default=None)


def thinner_flank(
    limits: tuple[float, float], place: float, reach: float, visited: Floats
) -> float:
    """The position `reach` from `place` on the side with fewer samples, if the limits allow."""
    distance = (visited - place) / reach
    balance = np.sign(distance)[(np.abs(distance) > 0.33) & (np.abs(distance) < 2)].sum()
    offset = reach if balance < 0 else -reach
    return place + (offset if limits[0] <= place + offset <= limits[1] else -offset)
