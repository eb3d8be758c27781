"""Where a contrast curve says the subject is."""

import math
from typing import NamedTuple

import numpy as np

from afcore.control.settings import Prefer
from afcore.frame import Floats
from afcore.search.contrast_curve import Series
from afcore.search.groups import find_groups, pick_subject, rivals
from afcore.search.peak_fit import fit_peaks
from afcore.search.view import View

_WIDTH_PX = 3.8  # of the finest band's peak, in blur diameter; each further band doubles it


def _trials(*ladders: tuple[float, float, float, int]) -> Floats:
    """Rows of log width factor and power, from (power, lowest, highest, count) for each ladder."""
    return np.array(
        [(x, power) for power, low, high, n in ladders for x in np.linspace(low, high, n)]
    ).T


_BAND_TRIALS = _trials((3, -2.0, 2.0, 29), (9, 0.0, 2.0, 15))
_FIGURE_TRIALS = _trials((1, -2.0, 1.6, 25), (3, -1.6, 2.2, 29), (9, -0.6, 2.2, 21))
_TILE_TRIALS = _trials((3, -0.6, 0.9, 5), (9, 0.6, 1.8, 4))
_MOST_SUBJECTS = 900
_MISFIT_DEGREES = 4.0
_BROAD_TOLERANCE = 0.1  # of the width, where the optics are unknown


class Peak(NamedTuple):
    """The chance of the subject being at each of `subjects`, and the likeliest place."""

    subjects: Floats
    chances: Floats
    position: float
    sigma: float
    width: float
    tolerance: float
    """How close to the top counts as sharp."""

    def chance_within(self, position: float, distance: float) -> float:
        """The chance that the subject is that close to `position`."""
        return float(self.chances[np.abs(self.subjects - position) <= distance].sum())


def find_peak(series: Series, view: View, seed: float | None) -> Peak:
    """Fit a series of one tile. `seed` is a likely position."""
    tolerance, (far, near) = view.tolerance, view.limits
    subjects = _subjects(view, tolerance / 3)
    likelihood, widths = _log_likelihood(
        series, subjects, view, _BAND_TRIALS if series.from_bands else _FIGURE_TRIALS, 0.03
    )
    prior = np.where((subjects < far - tolerance) | (subjects > near + tolerance), 0.2, 1.0)
    if seed is not None:
        prior += (near - far) / tolerance * np.exp(-(((subjects - seed) / tolerance) ** 2) / 8)
    chances = prior * np.exp(likelihood[0] - likelihood[0].max())
    chances /= chances.sum()
    best = int(chances.argmax())
    width = float(widths[0, best])
    if not view.profile.has_optics:
        tolerance = max(tolerance, min(_BROAD_TOLERANCE * width, (near - far) / 20))
    local = chances * (np.abs(subjects - subjects[best]) < 3 * tolerance)
    position = float(local @ subjects / local.sum())
    sigma = math.sqrt(chances @ (subjects - position) ** 2 + (tolerance / 10) ** 2)
    return Peak(subjects, chances, position, sigma, width, tolerance)


def chance_near(series: Series, view: View, position: float) -> float:
    """A rough chance that a series of one tile peaks within a few tolerances of `position`."""
    subjects = _subjects(view, 1.5 * view.tolerance)
    likelihood = _log_likelihood(series, subjects, view, _TILE_TRIALS, 0.08)[0][0]
    chances = np.exp(likelihood - likelihood.max())
    return float(chances[np.abs(subjects - position) < 3 * view.tolerance].sum() / chances.sum())


def subject_tiles(series: Series, view: View) -> Floats:
    """Weights for all the tiles, unless they show several depths: then for the preferred one."""
    count, tolerance = series.values.shape[1], view.tolerance
    if count < 3 or series.positions.size < 4:
        return np.ones(count)
    subjects = _subjects(view, 1.5 * tolerance)
    likelihood, _ = _log_likelihood(series, subjects, view, _TILE_TRIALS, 0.1)
    chances = np.exp(likelihood - likelihood.max(axis=1, keepdims=True))
    chances /= chances.sum(axis=1, keepdims=True)
    means = chances @ subjects
    sigmas = np.sqrt(np.maximum(chances @ subjects**2 - means**2, 0) + tolerance**2)
    # Blur spilling in from next door gives a blank tile a false peak, but a faint one.
    detail = np.ptp(series.values[min(1, len(series.values) - 1)], axis=1)
    votes = detail / (detail + 0.03 * detail.max() + 1e-300) / (1 + (sigmas / tolerance / 5) ** 4)
    groups = find_groups(means, sigmas, votes, np.full(count, tolerance))
    candidates = rivals(groups, view.profile.tuning.least_subject_share, 4 * tolerance)
    # A slanted surface falls into many small groups, and its largest part is the whole of it.
    slanted = sum(group.support for group in candidates[:2]) < 0.8 * votes.sum()
    if len(candidates) < 2 or (slanted and view.settings.prefer is Prefer.LARGEST):
        return np.ones(count)
    weights: Floats = pick_subject(candidates, view.settings.prefer).tiles * votes
    return weights


def _subjects(view: View, step: float) -> Floats:
    far, near = view.limits
    margin = 6 * view.tolerance
    count = min(int((near - far + 2 * margin) / step) + 2, _MOST_SUBJECTS)
    beyond = margin * np.array([1.3, 1.7, 2.2, 3.0, 4.0, 6.0])
    inside = np.linspace(far - margin, near + margin, count)
    return np.concatenate([far - beyond[::-1], inside, near + beyond])


def _log_likelihood(
    series: Series, subjects: Floats, view: View, trials: Floats, model_error: float
) -> tuple[Floats, Floats]:
    """[tile, subject], and the fitted width of the finest band."""
    positions, values, blur_px = series.positions, series.values, view.profile.blur_px_per_dioptre
    if not series.from_bands:
        values = values - values.min(axis=2, keepdims=True)
    height = np.maximum(values.max(axis=2, keepdims=True), 1e-30)
    signal = np.maximum(values / height, 0)
    # The model is close to the truth near the top, and only a sketch of the far slopes.
    # Coarse bands have few samples and alias, so they stray further.
    share = model_error * 1.6 ** np.arange(len(values))[:, None, None] + 0.2 * (1 - signal) ** 2
    share = share + 0.3 * series.position_sigmas * blur_px
    if not series.from_bands:
        # One figure mixes every depth in its region, so distant samples may be of another.
        away_px = np.abs(positions - positions[values.argmax(axis=2)][..., None]) * blur_px
        share = share / 2 + np.minimum((away_px / 12) ** 2, 0.6)
    errors = np.sqrt((series.noise / height) ** 2 + (share * signal) ** 2 + 0.004**2)
    floor_sigmas = series.floor_sigmas / height[..., 0] + 1e-4
    # Stripes, soft lenses and unknown optics all stray far from the expected width.
    spread = 0.35 if series.from_bands and view.profile.has_optics else 0.7
    log_widths, powers = np.ascontiguousarray(trials)
    penalties = 4 * np.log1p((log_widths / spread) ** 2 / 3)

    fits = [
        fit_peaks(
            positions,
            np.ascontiguousarray(values[band] / height[band]),
            np.ascontiguousarray(errors[band]),
            np.ascontiguousarray(floor_sigmas[band]),
            _WIDTH_PX * 2**band / blur_px * np.exp(log_widths),
            powers,
            penalties,
            subjects,
        )
        for band in range(len(values))
    ]
    # The scale of the errors is itself in doubt, so a band that fits badly counts for less.
    degrees = _MISFIT_DEGREES + max(positions.size - 2, 0)
    misfits = np.array([misfit for misfit, _ in fits])
    return -degrees / 2 * np.log1p(misfits / _MISFIT_DEGREES).sum(axis=0), fits[0][1]
