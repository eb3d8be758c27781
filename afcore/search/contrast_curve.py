"""The contrast seen so far in a search, made comparable from frame to frame."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from afcore.frame import Floats
from afcore.measure.contrast import Bands

_MOST_SAMPLES = 64
_DETAIL_SIGMAS = 3.2
_FLICKER = 0.015
_LEAST_FIGURE_NOISE = 0.004
_LAMP_SWING = 0.15  # the change in light, as lamps swell, from which they rule the contrast


class Series(NamedTuple):
    """Contrast as [band, tile, sample]. A focus figure counts as one band."""

    positions: Floats
    position_sigmas: Floats
    values: Floats
    noise: Floats
    floor_sigmas: Floats
    """[band, tile]: how far the contrast of a wholly blurred picture may be from zero."""
    from_bands: bool

    def pooled(self, tiles: Floats) -> "Series":
        """The weighted sum of the tiles, as one tile."""
        return self._replace(
            values=(tiles @ self.values)[:, None],
            noise=np.sqrt(tiles**2 @ self.noise**2)[:, None],
            floor_sigmas=(self.floor_sigmas @ tiles)[:, None],
        )

    @property
    def varies(self) -> bool:
        """Whether contrast has changed by more than noise can explain."""
        # Noise that an ISP has smoothed passes for detail, and flickers more in coarser bands.
        flicker = _FLICKER * self.from_bands * 2.0 ** np.arange(len(self.values))[:, None, None]
        doubt = _DETAIL_SIGMAS * np.hypot(self.noise, flicker * self.values)
        return bool(((self.values - doubt).max(axis=2) > (self.values + doubt).min(axis=2)).any())


@dataclass
class ContrastCurve:
    """Samples of one kind: bands, or else focus figures."""

    positions: list[tuple[float, float]] = field(default_factory=list)
    """Where the lens was for each sample, and the sigma of that."""
    bands: list[Bands] = field(default_factory=list)
    figures: list[Floats] = field(default_factory=list)

    def add(self, position: tuple[float, float], contrast: Bands | Floats) -> None:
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

    @property
    def clipped(self) -> bool:
        """Whether any sample had burnt-out pixels."""
        return any(bands.clipped.any() for bands in self.bands)

    @property
    def ends_blank(self) -> bool:
        """Whether the last sample, if any, showed no detail. A figure alone cannot show that."""
        return self.bands[-1].looks_blank() if self.bands else not self.figures

    def series(self) -> Series:
        """The samples, with their noise."""
        if not self.bands:
            return self._figure_series(np.array(self.figures))
        if self.clipped and (darkness := self._darkness()) is not None:
            return self._figure_series(darkness[:, None])
        # The blurriest frames show how much of the finest detail is only noise.
        noise = np.array([bands.noise for bands in self.bands])
        level = np.array([[bands.level + 1e-30] for bands in self.bands])
        noise = np.minimum(noise, 2 * level * (noise / level).min(axis=0))
        contrasts = [bands.contrast(noise[i]) for i, bands in enumerate(self.bands)]
        values, errors = np.array(contrasts).transpose(1, 3, 2, 0)
        positions, position_sigmas = np.array(self.positions).T.copy()
        if _in_step(values.sum(axis=1), np.linalg.norm(errors, axis=1)):
            return self._figure_series(values[:2].sum(axis=0).T)
        floor_sigmas = 0.3 * errors.min(axis=2) + 0.4 * np.abs(values).min(axis=2)
        return Series(positions, position_sigmas, values, errors, floor_sigmas, True)

    def _darkness(self) -> Floats | None:
        """A focus figure for scenes ruled by clipped lamps, whose rims mislead any contrast.

        Blur conserves light but clipping hides it, so the picture is darkest when in focus.
        """
        brightness = np.array([bands.brightness for bands in self.bands])
        # Lamps only ever add light, so the tiles that gained least show any change of exposure.
        exposure = np.quantile(brightness / (brightness.min(axis=0) + 1e-30), 0.25, axis=1)
        darkness: Floats = exposure / (brightness.mean(axis=1) + 1e-30)
        return darkness if np.ptp(darkness) > _LAMP_SWING * darkness.max() else None

    def _figure_series(self, figures: Floats) -> Series:
        positions, position_sigmas = np.array(self.positions).T.copy()
        values = figures.T[None]
        # Frames taken at one position show the figure's noise.
        repeats = np.flatnonzero(np.abs(np.diff(positions)) <= 1e-3 * np.ptp(positions))
        share = 2 * _LEAST_FIGURE_NOISE
        if repeats.size:
            first, second = figures[repeats], figures[repeats + 1]
            change = (first - second) / (np.abs(first) + np.abs(second) + 1e-300)
            share = max(math.sqrt(2 * np.mean(change**2)), _LEAST_FIGURE_NOISE)
        noise = np.broadcast_to(share * np.abs(values).min(axis=2, keepdims=True), values.shape)
        floor_sigmas = 1e3 * np.abs(values).max(axis=2)
        return Series(positions, position_sigmas, values, noise, floor_sigmas, False)


def _in_step(values: Floats, errors: Floats) -> bool:
    """Whether bands [band, sample] rise and fall as one, as a pattern of a single pitch makes them.

    Then they say nothing about the size of the blur, and are worth only one figure.
    """
    clear = values > 10 * errors
    samples = clear[0]
    coarsest = max(np.flatnonzero(clear[:, samples].all(axis=1)))
    if samples.sum() < 2 or coarsest < 2:
        return False
    fine, coarse = np.log(values[0, samples]), np.log(values[coarsest, samples])
    return bool(np.ptp(fine) > 0.03 and np.ptp(fine - coarse) < 0.1 * np.ptp(fine))
