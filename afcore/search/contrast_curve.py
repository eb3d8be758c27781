"""The contrast seen so far in a search, and where it says the subject is."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from afcore.frame import Floats
from afcore.measure.contrast import Bands
from afcore.search.groups import find_groups, pick_subject, rivals
from afcore.search.peak_fit import fit_peaks
from afcore.search.view import View

_FINEST_BAND_WIDTH_PX = 3.8
_FIGURE_WIDTH_PX = 3.8
_MOST_SAMPLES = 64
_MOST_SUBJECTS = 900
_DETAIL_SIGMAS = 5.0
_LEAST_FIGURE_NOISE = 0.004
_MISFIT_DEGREES = 4.0


class Series(NamedTuple):
    """Contrast as [band, tile, sample]."""

    values: Floats
    noise: Floats
    floor_sigmas: Floats
    """[band, tile]: how far the contrast of a wholly blurred picture may be from zero."""
    from_bands: bool

    def pooled(self, tiles: Floats) -> "Series":
        """The weighted sum of the tiles, as one tile."""
        return Series(
            (tiles @ self.values)[:, None],
            np.sqrt(tiles**2 @ self.noise**2)[:, None],
            (self.floor_sigmas @ tiles)[:, None],
            self.from_bands,
        )


class Peak(NamedTuple):
    """The chance of the subject being at each of `subjects`, and a summary of the likeliest place."""

    subjects: Floats
    chances: Floats
    position: float
    sigma: float
    width: float
    real: bool
    """Whether contrast has varied by more than noise can explain."""

    def chance_within(self, position: float, distance: float) -> float:
        """The chance that the subject is that close to `position`."""
        return float(self.chances[np.abs(self.subjects - position) <= distance].sum())


@dataclass
class ContrastCurve:
    """Samples of one kind: bands, or else focus figures."""

    positions: list[float] = field(default_factory=list)
    bands: list[Bands] = field(default_factory=list)
    figures: list[Floats] = field(default_factory=list)

    def add(self, position: float, contrast: Bands | Floats) -> None:
        """Keep a sample. One that cannot be compared with the earlier ones replaces them."""
        if isinstance(contrast, Bands):
            if not self.bands or self.bands[0].energy.shape != contrast.energy.shape:
                self.positions, self.bands, self.figures = [], [], []
            self.bands = [*self.bands, contrast][-_MOST_SAMPLES:]
        else:
            if not self.figures or self.figures[0].shape != contrast.shape:
                self.positions, self.bands, self.figures = [], [], []
            self.figures = [*self.figures, contrast][-_MOST_SAMPLES:]
        self.positions = [*self.positions, position][-_MOST_SAMPLES:]

    def series(self) -> Series:
        """The samples, with their noise."""
        if self.bands:
            # The blurriest frames show how much of the finest detail is only noise.
            noise = np.array([bands.noise for bands in self.bands])
            level = np.array([[bands.brightness.mean() + 1e-30] for bands in self.bands])
            noise = np.minimum(noise, 2 * level * (noise / level).min(axis=0))
            values, errors = np.array(
                [bands.contrast(noise[i]) for i, bands in enumerate(self.bands)]
            ).transpose(1, 3, 2, 0)
            least = np.abs(values).min(axis=2)
            return Series(values, errors, 0.3 * errors.min(axis=2) + 0.15 * least, True)
        values = np.array(self.figures).T[None]
        size = np.abs(values).min(axis=2)
        noise = np.broadcast_to((self._figure_noise() * size)[..., None], values.shape)
        return Series(values, noise, 1e3 * np.abs(values).max(axis=2), False)

    def _figure_noise(self) -> float:
        """A figure's relative noise, from frames taken at one position."""
        figures = np.array(self.figures)
        repeats = np.flatnonzero(
            np.abs(np.diff(self.positions)) < 1e-3 * (np.ptp(self.positions) + 1e-9)
        )
        if not repeats.size:
            return 2 * _LEAST_FIGURE_NOISE
        first, second = figures[repeats], figures[repeats + 1]
        change = (first - second) / (np.abs(first) + np.abs(second) + 1e-300)
        return max(math.sqrt(2 * np.mean(change**2)), _LEAST_FIGURE_NOISE)

    def _log_likelihood(
        self, series: Series, subjects: Floats, view: View, rough: bool
    ) -> tuple[Floats, Floats]:
        """[tile, subject], and the fitted width of the first band."""
        positions, values = np.array(self.positions), series.values
        top = np.maximum(values.max(axis=2, keepdims=True), 1e-30)
        base = 0.0 if series.from_bands else values.min(axis=2, keepdims=True)
        signal = np.maximum(values - base, 0)
        height = np.maximum(top - base, 1e-30)
        # The model is a sketch of the far slopes, and close to the truth only near the top.
        model_error = (0.1 if rough else 0.03) + 0.2 * (1 - signal / height) ** 2
        errors = np.sqrt(series.noise**2 + (model_error * signal) ** 2 + (0.004 * height) ** 2)
        if not series.from_bands:
            # One figure mixes every depth in its region, so distant samples may be of another.
            away = np.abs(positions - positions[values.argmax(axis=2)][..., None])
            errors += signal * (away * view.profile.blur_px_per_dioptre / 12) ** 2
        width_px, spread = (
            (_FINEST_BAND_WIDTH_PX, 0.35) if series.from_bands else (_FIGURE_WIDTH_PX, 0.6)
        )
        steps = (7 if rough else 17) * (1 if series.from_bands else 2)
        total, first_widths = 0.0, None
        for band in range(len(values)):
            scale = height[band]
            misfits, widths = fit_peaks(
                positions,
                np.ascontiguousarray(
                    (values[band] - (0.0 if series.from_bands else base[band])) / scale
                ),
                np.ascontiguousarray(errors[band] / scale),
                series.floor_sigmas[band] / scale[:, 0] + 1e-4,
                width_px * 2**band / view.profile.blur_px_per_dioptre,
                spread,
                steps,
                subjects,
            )
            degrees = _MISFIT_DEGREES + max(len(positions) - 2, 0)
            total = total - degrees / 2 * np.log1p(misfits / _MISFIT_DEGREES)
            first_widths = widths if first_widths is None else first_widths
        return total, first_widths

    def _subjects(self, view: View, step: float) -> Floats:
        far, near = view.limits
        margin = 6 * view.tolerance
        count = min(int((near - far + 2 * margin) / step) + 2, _MOST_SUBJECTS)
        return np.linspace(far - margin, near + margin, count)

    def _subject_tiles(self, series: Series, view: View) -> Floats:
        """All the tiles, unless they show several depths: then those of the preferred one."""
        tiles = series.values.shape[1]
        if tiles < 3 or len(self.positions) < 4:
            return np.ones(tiles)
        subjects = self._subjects(view, 1.5 * view.tolerance)
        likelihood, _ = self._log_likelihood(series, subjects, view, rough=True)
        chances = np.exp(likelihood - likelihood.max(axis=1, keepdims=True))
        chances /= chances.sum(axis=1, keepdims=True)
        means = chances @ subjects
        sigmas = np.sqrt(np.maximum(chances @ subjects**2 - means**2, 0) + view.tolerance**2)
        # Blur spilling in from next door gives a blank tile a false peak, but a faint one.
        detail = np.ptp(series.values[min(1, len(series.values) - 1)], axis=1)
        votes = detail / (detail + 0.03 * detail.max() + 1e-300)
        votes /= 1 + (sigmas / (5 * view.tolerance)) ** 4
        groups = find_groups(means, sigmas, votes, np.full(tiles, view.tolerance))
        candidates = rivals(groups, view.profile.tuning.least_subject_share, 4 * view.tolerance)
        if len(candidates) < 2:
            return np.ones(tiles)
        return pick_subject(candidates, view.settings.prefer).tiles * votes

    def find_peak(self, view: View, seed: float | None, tiles: Floats | None) -> Peak:
        """Fit the samples of `tiles`, or of the subject's tiles. `seed` is a likely position."""
        series = self.series()
        if tiles is None or tiles.size != series.values.shape[1]:
            tiles = self._subject_tiles(series, view)
        series = series.pooled(tiles)
        tolerance, (far, near) = view.tolerance, view.limits
        subjects = self._subjects(view, tolerance / 3)
        likelihood, widths = self._log_likelihood(series, subjects, view, rough=False)

        prior = np.where((subjects < far - tolerance) | (subjects > near + tolerance), 0.2, 1.0)
        if seed is not None:
            prior += (
                (near - far) / tolerance * np.exp(-0.5 * ((subjects - seed) / (2 * tolerance)) ** 2)
            )
        chances = prior * np.exp(likelihood[0] - likelihood[0].max())
        chances /= chances.sum()
        best = int(chances.argmax())
        local = chances * (np.abs(subjects - subjects[best]) < 3 * tolerance)
        position = float(local @ subjects / local.sum())
        sigma = math.sqrt(chances @ (subjects - position) ** 2 + (tolerance / 10) ** 2)

        values, noise = series.values[:, 0], series.noise[:, 0]
        doubt = (
            np.hypot(noise, (0.05 if series.from_bands else 0.0) * values) * _DETAIL_SIGMAS / 1.4
        )
        real = bool(((values - doubt).max(axis=1) > (values + doubt).min(axis=1)).any())
        return Peak(subjects, chances, position, sigma, float(widths[0, best]), real)
