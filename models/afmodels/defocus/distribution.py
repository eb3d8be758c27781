"""The posterior probability of each defocus, for each tile."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from afcore.frame import Floats
from afcore.jit import kernel
from afmodels.defocus.features import BIN_STEP, BINS, BLUR_PX

# Training has far more depth edges, glare and wrong gains than one camera meets, so the tails are
# too heavy: this much of a distribution holds about 95% of the errors on ordinary patches.
_WITHIN_TWO_SIGMA = 0.83
# That holds less for a broad one, by its reach over its median: in dim light, or an odd pupil.
_WIDENING = (0.1, 0.2), (0.97, 1.2)
_USELESS_SIGMA_PX = 13.0
_EDGES_PX = 2 * np.sinh(np.append(BINS, BINS[-1] + BIN_STEP) - BIN_STEP / 2)
# The probability of each bin among training's blurs: a peak at focus, a triangle and a floor.
_TRAINING_PRIOR = np.diff(_EDGES_PX) * (
    0.05 * np.exp(-np.abs(BLUR_PX) / 2.5)
    + 0.0075 * np.maximum(1 - np.abs(BLUR_PX) / 60, 0)
    + 0.0022
)


@dataclass(frozen=True, eq=False)
class DefocusDistribution:
    """Two peaks of one sign are two depths. Mirrored peaks mean that the sign is unknown."""

    probability: Floats
    """[..., bin], summing to 1 for each tile."""
    dioptres_per_px: Floats
    """Each tile's scale from `BLUR_PX`, above 0."""

    def __getitem__(self, tiles: int | slice | tuple[int | slice, ...]) -> "DefocusDistribution":
        return DefocusDistribution(self.probability[tiles], np.asarray(self.dioptres_per_px[tiles]))

    @property
    def defocus(self) -> Floats:
        """[..., bin]: the dioptres that each probability belongs to."""
        return np.asarray(self.dioptres_per_px[..., None] * BLUR_PX)

    def replaced(
        self, tiles: NDArray[np.bool_], other: "DefocusDistribution"
    ) -> "DefocusDistribution":
        """A copy in which these tiles come from another distribution."""
        return DefocusDistribution(
            np.where(tiles[..., None], other.probability, self.probability),
            np.where(tiles, other.dioptres_per_px, self.dioptres_per_px),
        )

    def unsigned(self) -> "DefocusDistribution":
        """The distribution of the size of the defocus."""
        folded = (self.probability + self.probability[..., ::-1]) * (np.sign(BINS) + 1) / 2
        return DefocusDistribution(folded, self.dioptres_per_px)

    def flattened(self, share: Floats) -> "DefocusDistribution":
        """With that share of each tile's probability spread evenly over the bins."""
        mixed = self.probability + share[..., None] * (1 / BINS.size - self.probability)
        return DefocusDistribution(mixed, self.dioptres_per_px)

    def likelihood(self) -> Floats:
        """[..., bin]: the probabilities without training's preference for focus, up to a factor."""
        return np.asarray(self.probability / _TRAINING_PRIOR)

    def summary(self) -> tuple[Floats, Floats]:
        """The median, and a sigma such that about 95% of errors are within two.

        Sigma is infinite where it would span most of the range, as for a blank tile.
        """
        rows = np.ascontiguousarray(self.probability, np.float32).reshape(-1, BINS.size)
        median, reach = _median_and_reach(rows, _EDGES_PX, _WITHIN_TWO_SIGMA)
        widening = np.interp(reach / (np.abs(median) + 2), *_WIDENING)
        sigma = np.where(reach / 2 < _USELESS_SIGMA_PX, widening * reach / 2, np.inf)
        shape, scale = self.dioptres_per_px.shape, self.dioptres_per_px
        return median.reshape(shape) * scale, sigma.reshape(shape) * scale


@kernel
def _median_and_reach(rows: Floats, edges: Floats, share: float) -> tuple[Floats, Floats]:
    """Each row's median, and how far either side of it holds `share` of the probability."""
    medians, reaches = np.empty(len(rows)), np.empty(len(rows))
    below = np.zeros(edges.size)
    for number in range(len(rows)):
        for at in range(edges.size - 1):
            below[at + 1] = below[at] + rows[number, at]
        median = _along(below, edges, below[-1] / 2)
        least, most = 0.0, edges[-1] - edges[0]
        for _ in range(18):
            reach = (least + most) / 2
            held = _along(edges, below, median + reach) - _along(edges, below, median - reach)
            least, most = (reach, most) if held < share * below[-1] else (least, reach)
        medians[number], reaches[number] = median, most
    return medians, reaches


@kernel
def _along(xs: Floats, ys: Floats, x: float) -> float:
    """`np.interp` for one value, which numba compiles slowly."""
    at = min(max(int(np.searchsorted(xs, x)), 1), xs.size - 1)
    share = (x - xs[at - 1]) / max(xs[at] - xs[at - 1], 1e-12)
    return float(ys[at - 1] + min(max(share, 0.0), 1.0) * (ys[at] - ys[at - 1]))
