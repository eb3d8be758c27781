"""CDAF: sweep until the fit points somewhere, bracket that place, land on it, and check.

Each command counts the samples still in flight as taken, so the lens moves on every frame.
"""

from dataclasses import dataclass, field

import numpy as np

from afcore.control.decision import Failure, State
from afcore.control.settings import Prefer
from afcore.frame import Floats
from afcore.search.bracket import close_in
from afcore.search.contrast_curve import ContrastCurve, Series
from afcore.search.contrast_peak import Peak, find_peak, subject_tiles
from afcore.search.outcome import Outcome
from afcore.search.sweep import (
    best_cover,
    missing_flank,
    next_sweep_point,
    sweep_step,
)
from afcore.search.view import View

_UNSEEN_CHANCE = 0.12  # the sweep goes on while the subject is this likely to be elsewhere

_EXPOSURE_DRIFT = 0.04
_CRISP = 1.5  # times the least fineness: a picture that looks this sharp is no side lobe
_RAZOR = 3.0  # and one that looks this sharp is within a pixel or two of no blur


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

    must_sweep: tuple[float, float] | None = None
    """A range that has to be swept before any verdict."""

    exposure: float = 1.0
    """Time times gain, for the curve's first sample."""

    def observe(self, view: View) -> None:
        """Take this frame's contrast, if it has any."""
        contrast = view.one_view_contrast if self.one_view else view.contrast
        if contrast is not None:
            exposure = (view.frame.exposure_us or 1.0) * (view.frame.gain or 1.0)
            if self.curve.figures and abs(exposure - self.exposure) > _EXPOSURE_DRIFT * exposure:
                self.curve = ContrastCurve()  # nothing says how a figure depends on exposure
            if not self.curve.positions:
                self.exposure = exposure
            self.curve.add((view.lens.position, view.lens.sigma), contrast)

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
        if abs(view.lens.position - peak.position) < 1.5 * peak.tolerance and self._soft(
            view, series, tiles
        ):
            self.must_sweep = view.limits
        point = self._unexplored(view, series, peak, planned)
        outcome = close_in(view, series, peak) if point is None else Outcome(point)
        if outcome.state is State.FAILED and series.from_bands and not view.profile.has_optics:
            # Without optics the model cannot judge a peak at a limit, but the picture can.
            fineness, error = self.curve.bands[-1].fineness(tiles)
            if fineness - error > _RAZOR * view.profile.tuning.least_fineness:
                outcome = Outcome(outcome.target, State.FOCUSED)
        if outcome.state is not State.SCANNING:
            self.must_sweep = self.must_sweep or self._may_hide_better(view, series)
            step = sweep_step(view)
            if (
                self.must_sweep
                and next_sweep_point(self.must_sweep, series.positions, step) is not None
            ):
                point = next_sweep_point(self.must_sweep, planned, step)
                outcome = Outcome(outcome.target if point is None else point)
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
        limits = view.limits if not series.from_bands and self.seed is None else self.must_sweep
        if limits and (point := next_sweep_point(limits, planned, step)) is not None:
            return point
        subjects = np.clip(peak.subjects, *view.limits)
        unseen = peak.chances * (np.abs(subjects[:, None] - planned).min(axis=1) > 0.55 * step)
        return best_cover(subjects, unseen, step) if unseen.sum() > _UNSEEN_CHANCE else None

    def _soft(self, view: View, series: Series, tiles: Floats) -> bool:
        """Whether the last frame could be a false peak, such as stripes have far from focus."""
        least = _CRISP * view.profile.tuning.least_fineness
        if not series.from_bands:
            return False
        fineness, error = self.curve.bands[-1].fineness(tiles)
        return fineness + error < least

    def _may_hide_better(self, view: View, series: Series) -> tuple[float, float] | None:
        """The range where a preferred object may lie, if part of the window is still blurred."""
        if not series.from_bands:
            return None
        bands, tuning = self.curve.bands[-1], view.profile.tuning
        (far, near), here = view.limits, view.lens.position
        soft_share = bands.soft_share(tuning.least_fineness)
        if self.tiles is None and soft_share > tuning.least_subject_share:
            sides = {Prefer.NEAR: (min(here, near), near), Prefer.FAR: (far, max(here, far))}
            return sides.get(view.settings.prefer, (far, near))
        return None
