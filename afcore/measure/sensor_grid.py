"""Making sense of a sensor's own phase grid, whose confidence is in no known unit."""

import numpy as np

from afcore.frame import Floats, PhaseMap
from afcore.jit import exact_kernel
from afcore.measure.robust import MAD_TO_SIGMA

_LEAST_CONFIDENCE = 0.005
_LARGEST_PX = 4096
_LEAST_PAIRS = 6
_LEAST_SHARING, _MOST_LAG = 1.8, 3
_ASSUMED_SIGMA_PX = 0.12  # at confidence 0.5, when there are too few cells to tell
_LEAST_SIGMA_PX = 0.03


def cell_sigmas(phase: PhaseMap) -> tuple[Floats, float]:
    """Each cell's standard error in pixels, and over how many cells each way errors are shared.

    Confidence only ranks the cells. The scale comes from how far cells differ, so a grid of
    confident noise is seen for what it is.
    """
    usable = (np.abs(phase.disparity) < _LARGEST_PX) & (phase.confidence > _LEAST_CONFIDENCE)
    if phase.sigma is not None:
        sigmas = np.where(usable & (phase.sigma >= 0), np.maximum(phase.sigma, 1e-3), np.inf)
        return sigmas, _LEAST_SHARING
    confidence = np.where(usable, np.minimum(phase.confidence, 1.0), 1.0)
    variance = np.where(usable, (1.1 - confidence) / (1.2 * confidence), np.inf).astype(float, "C")
    disparity = np.where(usable, phase.disparity, 0.0).astype(float, "C")
    # Adjacent cells may share pixels. They then differ less than cells that lie further apart.
    lag = min(max(min(phase.shape) // 3, 1), _MOST_LAG)
    adjacent, apart = (_scale(disparity, variance, cells) for cells in (1, lag))
    return apart * np.sqrt(variance), max(min((apart / adjacent) ** 2, lag), _LEAST_SHARING)


@exact_kernel
def _scale(disparity: Floats, variance: Floats, lag: int) -> float:
    """The sigma of a cell of unit `variance`, from cells that lie `lag` apart."""
    rows, columns = disparity.shape
    ratios, weights, count = np.empty(2 * disparity.size), np.empty(2 * disparity.size), 0
    total = 0.0
    for down, across in ((lag, 0), (0, lag)):
        for y, x in np.ndindex(max(rows - down, 0), max(columns - across, 0)):
            pair = variance[y, x] + variance[y + down, x + across]
            if pair < np.inf:
                ratios[count] = abs(disparity[y + down, x + across] - disparity[y, x]) / pair**0.5
                weights[count] = 1 / pair
                count, total = count + 1, total + 1 / pair
    if count < _LEAST_PAIRS:
        return _ASSUMED_SIGMA_PX
    below = median = 0.0
    for at in np.argsort(ratios[:count]):
        if below < total / 2:
            below, median = below + weights[at], ratios[at]
    return max(median * MAD_TO_SIGMA, _LEAST_SIGMA_PX)
