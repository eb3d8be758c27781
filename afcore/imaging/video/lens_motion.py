"""How far the lens moved, from the pictures. It changes every signed blur by the same amount."""

import numpy as np

from afcore.frame import Floats
from afcore.imaging.deblurring.blur_map import BLURS_PX
from afcore.imaging.deblurring.lens import LensFit
from afcore.imaging.deblurring.likelihood import Windows, lowest
from afcore.imaging.deblurring.noise import Noise
from afcore.imaging.deblurring.tiles import Exposure
from afcore.imaging.planes import Pixels

_MOST_CELLS = 96
_LEAST_CELLS = 4
_CELLS_PER_WINDOW = 3.0  # windows overlap, so about this many cells share their noise
_LEAST_DEVIATION_PX = 0.4
_MOST_DEVIATION_PX = 3.0
_LEAST_SIGMAS = 2.0
_OVERCONFIDENCE = 4.0  # of the likelihood, whose frequencies are not independent


class BlurGauge:
    """Compares the blurs of two aligned exposures, cell by cell."""

    def __init__(self, lens: LensFit, windows: Windows) -> None:
        self._unit, self._blurs_px = lens.unit, BLURS_PX * lens.unit
        # The central kernels do everywhere, since their error is the same in both.
        self._hypotheses = windows.hypotheses(lens.field.at(0, 0), self._blurs_px)

    def change_px(self, before: Exposure, now: Exposure, noise: Noise) -> tuple[float, float]:
        """The change of signed blur, 0 unless it is clear, and the size of the larger blurs."""
        # Both count as one frame's noise, which biases them alike.
        earlier, later = (Windows(one.left, one.right, noise, self._unit) for one in (before, now))
        order = np.argsort(earlier.detail, axis=None)
        order = order[-max(len(order) // 3, _MOST_CELLS) :]
        cells = np.unravel_index(order[:: -max(len(order) // _MOST_CELLS, 1)], earlier.shape)
        (first, first_variance), (second, second_variance) = (
            self._blurs(windows, *cells) for windows in (earlier, later)
        )
        variance = first_variance + second_variance + (_LEAST_DEVIATION_PX * self._unit) ** 2
        kept = variance < (_MOST_DEVIATION_PX * self._unit) ** 2
        if kept.sum() < _LEAST_CELLS:
            return 0.0, 0.0
        changes, weights = (second - first)[kept], 1 / variance[kept]
        change = _weighted_median(changes, weights)
        deviation = 1.48 * _weighted_median(np.abs(changes - change), weights)
        independent = weights.sum() ** 2 / np.square(weights).sum() / _CELLS_PER_WINDOW
        is_clear = abs(change) > _LEAST_SIGMAS * deviation / np.sqrt(independent)
        return change * bool(is_clear), float(np.percentile(np.abs(second[kept]), 90))

    def _blurs(self, windows: Windows, rows: Pixels, columns: Pixels) -> tuple[Floats, Floats]:
        """The likeliest at each cell, and its variance."""
        costs = self._hypotheses.costs(windows.powers(rows, columns))
        best, least = lowest(costs, axis=1)
        blurs = np.interp(best, np.arange(len(self._blurs_px)), self._blurs_px)
        probabilities = np.exp(np.maximum(least[:, None] - costs, -200) / _OVERCONFIDENCE)
        gaps = np.square(self._blurs_px - blurs[:, None])
        return blurs, np.average(gaps, axis=1, weights=probabilities)


def _weighted_median(values: Floats, weights: Floats) -> float:
    order = np.argsort(values)
    shares = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(shares, shares[-1] / 2)]])
