"""CDAF: sweep until the fit points somewhere, bracket that place, land on it, and check.

Each command counts the samples still in flight as taken, so the lens moves on every frame.
"""

from dataclasses import dataclass, field

import numpy as np

from afcore.decision import Failure, State
from afcore.frame import Floats
from afcore.search.contrast_curve import ContrastCurve, Peak
from afcore.search.outcome import Outcome, limit_failure
from afcore.search.view import View

_MOST_SWEEP_STEPS = 12
_UNSEEN_CHANCE = (
    0.12  # the sweep goes on while the subject is this likely to be where it has not been
)


@dataclass
class ContrastSearch:
    """One search by contrast."""

    curve: ContrastCurve = field(default_factory=ContrastCurve)
    seed: float | None = None
    """Where the subject is thought to be."""
    tiles: Floats | None = None
    """The subject's tiles, if phase has picked them."""

    def observe(self, view: View) -> None:
        """Take this frame's contrast, if it has any."""
        if view.contrast is not None:
            self.curve.add(view.lens.position, view.contrast)

    def propose(self, view: View) -> Outcome:
        """The next place to look, or a verdict."""
        peak = self.curve.find_peak(view, self.seed, self.tiles)
        seen = np.array(self.curve.positions)
        planned = np.concatenate([seen, view.lens.pending])
        step = sweep_step(view)
        if peak.real:
            outcome = self._close_in(view, peak, seen, planned, step)
            return outcome._replace(subject=peak.position, sigma=peak.sigma)

        if self.seed is not None:
            flank = _missing_flank(view, self.seed, step / 3, planned)
            if flank is not None:
                return Outcome(flank)
        # One figure has no coarse band to show a peak from afar, so look closer before giving up.
        last_step = step if self.curve.bands else step / 2
        if next_sweep_point(view, seen, last_step) is None:
            return Outcome(view.lens.resting, State.FAILED, failure=Failure.NO_DETAIL)
        for spacing in (step, step / 2, step / 4):
            if (point := next_sweep_point(view, planned, spacing)) is not None:
                return Outcome(point)
        return Outcome(planned[-1])

    def _close_in(
        self, view: View, peak: Peak, seen: Floats, planned: Floats, step: float
    ) -> Outcome:
        tolerance, place = view.tolerance, view.reachable(peak.position)
        # One figure cannot vouch for the range that it has not seen; bands can.
        if not self.curve.bands and self.seed is None:
            if (point := next_sweep_point(view, planned, step)) is not None:
                return Outcome(point)
        subjects = np.clip(peak.subjects, *view.limits)
        unseen = peak.chances * (np.abs(subjects[:, None] - planned).min(axis=1) > 0.55 * step)
        if unseen.sum() > _UNSEEN_CHANCE:
            return Outcome(_best_cover(subjects, unseen, step))

        reach = min(max(0.65 * peak.width, 2 * tolerance), step)
        if (flank := _missing_flank(view, place, reach, planned)) is not None:
            return Outcome(flank)
        if _missing_flank(view, place, reach, seen) is not None:
            return Outcome(place)

        at_limit = min(place - view.limits[0], view.limits[1] - place) < tolerance
        sure = peak.chance_within(place, (1.5 if at_limit else 0.85) * tolerance) > 0.9
        arrived = view.contrast is not None and view.lens.stays_within(place, 0.6 * tolerance)
        if arrived and sure:
            return Outcome(place, State.FOCUSED)
        if arrived and abs(peak.position - place) > tolerance + peak.sigma:
            return Outcome(place, State.FAILED, failure=limit_failure(place, view.limits))
        landed = (np.abs(seen - place) < tolerance).any()
        if sure or not landed or peak.chance_within(place, 1.1 * tolerance) > 0.9:
            return Outcome(place)
        # Too noisy to tell: the slopes say most about the top, so sample the one seen less.
        near_top = np.abs(planned - place) < 2 * reach
        side = (
            1
            if (np.sign(planned - place) * (np.abs(planned - place) > reach / 3))[near_top].sum()
            < 0
            else -1
        )
        if at_limit and len(planned) % 2:
            return Outcome(place)
        flank = place + side * reach
        return Outcome(flank if flank == view.reachable(flank) else place - side * reach)


def sweep_step(view: View) -> float:
    """The spacing of a sweep, in dioptres."""
    span = view.limits[1] - view.limits[0]
    step = view.profile.tuning.sweep_step_px / view.profile.blur_px_per_dioptre
    return min(max(step, span / _MOST_SWEEP_STEPS), span / 2)


def next_sweep_point(view: View, visited: Floats, step: float) -> float | None:
    """The next stop of a sweep that leaves nowhere more than about half a step from a sample."""
    far, near = view.limits
    places = np.linspace(far, near, 8 * round((near - far) / step) + 1)
    unseen = np.abs(places[:, None] - visited).min(axis=1) > 0.6 * step
    if not unseen.any():
        return None
    # Head for the larger unseen side, one step at a time, so that the lens is not flung about.
    last = visited[-1]
    heading = last - visited[-2] if len(visited) > 1 else 0.0
    above, below = places[unseen & (places > last)], places[unseen & (places < last)]
    if not heading:
        heading = above.size - below.size
    if above.size and (heading >= 0 or not below.size):
        return float(min(above[0] + 0.45 * step, near - 0.3 * step))
    return float(max(below[-1] - 0.45 * step, far + 0.3 * step))


def _best_cover(subjects: Floats, chances: Floats, step: float) -> float:
    """The position that is close to the most chance."""
    half = max(1, min(round(0.6 * step / np.diff(subjects).max()), (subjects.size - 1) // 2))
    nearness = 1 - np.linspace(-1, 1, 2 * half + 1) ** 2
    return float(subjects[np.convolve(chances, nearness, mode="same").argmax()])


def _missing_flank(view: View, place: float, reach: float, visited: Floats) -> float | None:
    """A position about `reach` to one side of `place` that still needs a sample.

    Against a limit, the limit itself and a second point on the open side stand in.
    """
    missing = []
    for side in (-1, 1):
        room = (view.limits[side > 0] - place) * side
        distance = (visited - place) * side
        if room > 0.6 * reach:
            wanted, found = min(reach, room), (distance > 0.45 * reach) & (distance < 1.9 * reach)
        else:
            wanted, found = room, distance > room - 0.25 * reach
        if not found.any():
            missing.append(place + side * wanted)
    return min(missing, key=lambda flank: abs(flank - visited[-1]), default=None)
