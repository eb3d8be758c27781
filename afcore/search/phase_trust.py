"""When to doubt a phase that says the picture is in focus."""

from dataclasses import dataclass

import numpy as np

from afcore.frame import Floats
from afcore.measure.contrast import Bands
from afcore.search.contrast_curve import ContrastCurve
from afcore.search.contrast_peak import chance_near
from afcore.search.view import View

_SHARPER = 1.3
_SIGMAS = 4.0
_UNLIKELY = 0.01


@dataclass
class PhaseTrust:
    """What contrast has shown of this camera's phase. It outlasts a search."""

    refuted: bool = False
    responsive: bool = False
    """Whether phase has been seen to follow the lens into focus."""
    sharp_fineness: float | None = None
    """How a soft-looking picture looked when contrast last proved it in focus."""

    def looks_soft(self, view: View, tiles: Floats) -> bool:
        """Whether these tiles clearly lack the finest detail of a picture in focus."""
        bands = view.contrast
        if not isinstance(bands, Bands):
            return False
        least = view.profile.tuning.least_fineness
        if self.sharp_fineness is not None:
            least = min(least, self.sharp_fineness / 2)
        return bands.looks_soft(fit_tiles(tiles, bands.noise.size), least)

    def doubts(self, view: View, curve: ContrastCurve, tiles: Floats) -> bool:
        """Whether a lock by phase on this frame needs checking by contrast."""
        if view.contrast is None:
            return False
        if self.refuted or self.looks_soft(view, tiles):
            return True
        series, bands = curve.series(), view.contrast
        self.responsive |= bool(np.ptp(series.positions) > 2 * view.tolerance)
        if not self.responsive:
            # Dead phase reads zero too, so before any move the picture has to vouch for it.
            least = view.profile.tuning.least_fineness
            return not (
                isinstance(bands, Bands)
                and bands.looks_sharp(fit_tiles(tiles, bands.noise.size), least)
            )
        if curve.clipped and series.from_bands:
            return False  # clipped highlights can have more contrast out of focus
        series = series.pooled(fit_tiles(tiles, series.values.shape[1]))
        values, noise = series.values[:2, 0], series.noise[:2, 0]
        elsewhere = np.abs(series.positions - view.lens.position) > 2 * view.tolerance
        here = _SHARPER * np.abs(values[:, -1:]) + _SIGMAS * np.hypot(noise, noise[:, -1:])
        if (values > here)[:, elsewhere].any():
            return True
        if not (series.from_bands and series.varies):
            return False
        return chance_near(series, view, view.lens.position) < _UNLIKELY

    def learn(self, view: View, agreed: bool, tiles: Floats | None) -> None:
        """Note how contrast's own answer, reached on this frame, compared with that of phase."""
        self.refuted, self.responsive = not agreed, agreed
        if isinstance(bands := view.contrast, Bands):
            self.sharp_fineness = bands.fineness(fit_tiles(tiles, bands.noise.size))[0]


def fit_tiles(tiles: Floats | None, count: int) -> Floats:
    """`tiles`, or all of them if contrast is not measured on the same grid as phase."""
    return tiles if tiles is not None and tiles.size == count else np.ones(count)
