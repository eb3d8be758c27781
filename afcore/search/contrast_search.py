"""CDAF: sweep until the fit points somewhere, bracket that place, land on it, and check.

Each command counts the samples still in flight as taken, so the lens moves on every frame.
"""

from dataclasses import dataclass, field

import numpy as np

from afcore.decision import Failure, State
from afcore.frame import Floats
from afcore.search.contrast_curve import ContrastCurve, Series
from afcore.search.contrast_peak import Peak, find_peak, subject_tiles
from afcore.search.outcome import Outcome, limit_failure
from afcore.search.sweep import (
    best_cover,
    missing_flank,
    next_sweep_point,
    sweep_step,
    thinner_flank,
)
from afcore.search.view import View
from afcore.settings import Prefer

_UNSEEN_CHANCE = 0.12  # the sweep goes on while the subject is this likely to be elsewhere
_LOCK_CHANCE = 0.9
_PLATEAU = 0.94
_CRISP = 1.5  # times the least fineness: a picture that looks this sharp is no side lobe


@dataclass
class ContrastSearch:
    """One search by contrast."""

    curve: ContrastCurve = field(default_factory=ContrastCurve)
    seed: float | None = None
    """Where the subject is thought to be."""
    tiles: Floats | None = None
    """The subject's tiles, if phase has picked them."""
    one_view: bool = False
    """Whether to leave out the right view, because phase is in doubt."""

    def observe(self, view: View) -> None:
        """Take this frame's contrast, if it has any."""
        contrast = view.one_view_contrast if self.one_view else view.contrast
        if contrast is not None:
            self.curve.add(view.lens.position, contrast)

    def propose(self, view: View) -> Outcome:
        """The next place to look, or a verdict."""
        series, tiles = self.curve.series(), self.tiles
        if tiles is None or tiles.size != series.values.shape[1]:
            tiles = subject_tiles(series, view)
        series = series.pooled(tiles)
        planned = np.concatenate([series.positions, view.lens.pending])
        if not series.varies:
            return self._sweep(view, series, planned)
        peak = find_peak(series, view, self.seed)
        point = self._unexplored(view, series, peak, planned)
        outcome = _close_in(view, series, peak, planned) if point is None else Outcome(point)
        if outcome.state is not State.SCANNING:
            outcome = self._look_elsewhere(view, series, planned, tiles) or outcome
        return outcome._replace(subject=peak.position, sigma=peak.sigma)

    def _sweep(self, view: View, series: Series, planned: Floats) -> Outcome:
        """Look for any detail at all, and give up once it is nowhere."""
        step, limits = sweep_step(view), view.limits
        if self.seed is not None:
            flank = missing_flank(limits, self.seed, step / 3, planned)
            if flank is not None:
                return Outcome(flank)
        # One figure has no coarse band to show a peak from afar, so it has to look closer.
        last_step = step if series.from_bands else 0.6 * step
        if next_sweep_point(limits, series.positions, last_step) is None:
            return Outcome(view.lens.resting, State.FAILED, failure=Failure.NO_DETAIL)
        points = (next_sweep_point(limits, planned, gap) for gap in (step, 0.6 * step, step / 4))
        return Outcome(next((point for point in points if point is not None), planned[-1]))

    def _unexplored(self, view: View, series: Series, peak: Peak, planned: Floats) -> float | None:
        """A place where the subject may well be, and that no sample is close to."""
        step = sweep_step(view)
        # One figure cannot vouch for the range that it has not seen; bands can.
        if not series.from_bands and self.seed is None:
            point = next_sweep_point(view.limits, planned, step)
            if point is not None:
                return point
        subjects = np.clip(peak.subjects, *view.limits)
        unseen = peak.chances * (np.abs(subjects[:, None] - planned).min(axis=1) > 0.55 * step)
        return best_cover(subjects, unseen, step) if unseen.sum() > _UNSEEN_CHANCE else None

    def _look_elsewhere(
        self, view: View, series: Series, planned: Floats, tiles: Floats
    ) -> Outcome | None:
        """Hold back a verdict while the unswept range may hide something better."""
        if not series.from_bands:
            return None
        bands, tuning = self.curve.bands[-1], view.profile.tuning
        (far, near), here = view.limits, view.lens.position
        if bands.fineness(tiles)[0] < _CRISP * tuning.least_fineness:
            limits = (far, near)  # stripes have false peaks far from focus, and they look soft
        elif (
            self.tiles is None
            and bands.soft_share(tuning.least_fineness) > tuning.least_subject_share
        ):
            sides = {Prefer.NEAR: (here, near), Prefer.FAR: (far, here)}
            limits = sides.get(view.settings.prefer, (far, near))
        else:
            return None
        step = sweep_step(view)
        if next_sweep_point(limits, series.positions, step) is None:
            return None
        point = next_sweep_point(limits, planned, step)
        return Outcome(here if point is None else point)


def _close_in(view: View, series: Series, peak: Peak, planned: Floats) -> Outcome:
    """Bracket the peak, land on it, and say whether that is focus."""
    limits, seen, tolerance = view.limits, series.positions, peak.tolerance
    place = view.reachable(peak.position)
    band = int(series.from_bands and series.values[0].max() < 10 * series.noise[0].max())
    values, noise = series.values[band, 0], series.noise[band, 0]
    if not series.from_bands:
        values = values - values.min()
    sharpest = values.argmax()
    top = values[sharpest]
    landed = np.abs(seen - place) < 0.7 * tolerance
    # The model only guides: it cannot make us settle for less than a sample has already shown.
    beaten = landed.any() and top - 4 * noise[sharpest] > 1.03 * values[landed].max()
    if beaten:
        place = view.reachable(seen[sharpest])
    # Flanks belong on the slopes, so they move out for as long as samples find the top flat.
    plateau = np.abs(seen - place)[values > _PLATEAU * top + noise]
    reach = max(0.6 * peak.width, (2.5 if series.from_bands else 1.2) * tolerance)
    reach = 1.5 * tolerance if beaten else reach
    reach = min(max(reach, 2.3 * plateau.max(initial=0)), sweep_step(view))

    if (flank := missing_flank(limits, place, reach, planned)) is not None:
        return Outcome(flank)
    if missing_flank(limits, place, reach, seen) is not None:
        return Outcome(place)

    at_limit = min(place - limits[0], limits[1] - place) < tolerance
    chance = peak.chance_within(place, (1.5 if at_limit else 0.85) * tolerance)
    beyond = abs(peak.position - view.reachable(peak.position)) > tolerance + peak.sigma
    if view.contrast is not None and view.lens.stays_within(place, 0.5 * tolerance):
        if beyond and at_limit:
            return Outcome(place, State.FAILED, failure=limit_failure(place, limits))
        if beaten or chance > _LOCK_CHANCE:
            return Outcome(place, State.FOCUSED)
    likely = max(chance, peak.chance_within(place, tolerance)) > _LOCK_CHANCE
    if likely or beaten or beyond or not landed.any() or (at_limit and len(planned) % 2):
        return Outcome(place)
    # Too noisy to tell, and the slopes say most about the top.
    return Outcome(thinner_flank(limits, place, reach, planned))
