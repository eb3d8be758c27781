"""Scores of a depth map that is known only up to a gain and an offset (Garg et al. 2019)."""

import math
from typing import NamedTuple

import numpy as np

from afcore.errors import InputError
from afcore.frame import Floats

_MOST_SAMPLES = 200_000
_REWEIGHTINGS = 20


class DepthScores(NamedTuple):
    """Smaller is better. The errors are in the truth's unit."""

    aiwe1: float
    """Mean absolute error after the gain and offset that make it least."""
    aiwe2: float
    """Likewise the root mean square."""
    rank_error: float
    """1 - |Spearman's correlation|."""


def depth_scores(found: Floats, truth: Floats) -> DepthScores:
    """Over an even sample of the pixels where the truth is not NaN."""
    from scipy.stats import rankdata  # slow to import, and stacks do not need it

    known = np.isfinite(truth)
    stride = max(math.ceil(known.sum() / _MOST_SAMPLES), 1)
    x, y = (plane[known][::stride].astype(float) for plane in (found, truth))
    if not y.size or np.ptp(y) == 0:
        raise InputError("the truth has fewer than two known depths")

    def errors(weights: Floats) -> Floats:
        dx, dy = (values - np.average(values, weights=weights) for values in (x, y))
        gain = (weights * dx) @ dy / max((weights * dx) @ dx, 1e-30)
        return np.asarray(np.abs(dy - gain * dx))

    squares = least = errors(np.ones_like(y))
    for _ in range(_REWEIGHTINGS):
        least = errors(1 / np.maximum(least, 1e-4 * np.ptp(y)))
    rank = np.corrcoef(rankdata(x), rankdata(y))[0, 1] if np.ptp(x) else 0.0
    return DepthScores(float(least.mean()), math.sqrt(np.mean(squares**2)), 1 - abs(float(rank)))
