"""Making sense of a sensor's own phase grid, whose confidence is in no known unit."""

import numpy as np

from afcore.frame import Floats, PhaseMap

_LEAST_CONFIDENCE = 0.005
_LARGEST_PX = 4096
_LEAST_PAIRS = 6
_ASSUMED_SIGMA_PX = 0.12  # at confidence 0.5, when there are too few cells to tell
_LEAST_SIGMA_PX = 0.03
_MEDIAN_OF_HALF_NORMAL = 0.6745


def cell_sigmas(phase: PhaseMap) -> Floats:
    """Each cell's standard error in pixels.

    Confidence only ranks the cells. The scale comes from how far neighbours differ, so a grid of
    confident noise is seen for what it is.
    """
    usable = (np.abs(phase.disparity) < _LARGEST_PX) & (phase.confidence > _LEAST_CONFIDENCE)
    if phase.sigma is not None:
        return np.where(usable & (phase.sigma >= 0), np.maximum(phase.sigma, 1e-3), np.inf)
    confidence = np.where(usable, np.minimum(phase.confidence, 1.0), 1.0)
    variance = np.where(usable, (1.1 - confidence) / (1.2 * confidence), np.inf)
    disparity = np.where(usable, phase.disparity, 0.0).astype(float)
    # Adjacent cells may share pixels, so compare every other one where the grid is fine enough.
    lag = 2 if min(phase.shape) >= 6 else 1
    gaps = _neighbours(np.subtract, disparity, lag)
    pairs = _neighbours(np.add, variance, lag)
    scale = _ASSUMED_SIGMA_PX
    if np.isfinite(pairs).sum() >= _LEAST_PAIRS:
        ratios = np.abs(gaps) / np.sqrt(pairs)
        order = np.argsort(ratios)
        weights = np.cumsum(1 / pairs[order])
        median = ratios[order[np.searchsorted(weights, weights[-1] / 2)]]
        scale = max(median / _MEDIAN_OF_HALF_NORMAL, _LEAST_SIGMA_PX)
    sigmas: Floats = scale * np.sqrt(variance)
    return sigmas


def _neighbours(combine: np.ufunc, cells: Floats, lag: int) -> Floats:
    """Each cell combined with the one `lag` below it and the one `lag` to its right."""
    down, across = combine(cells[lag:], cells[:-lag]), combine(cells[:, lag:], cells[:, :-lag])
    return np.concatenate([down.ravel(), across.ravel()])
