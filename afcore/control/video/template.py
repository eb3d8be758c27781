"""Finding a subject by its look: normalised cross-correlation of a small template (Lewis, 1995)."""

import math

import numpy as np

from afcore.frame import Floats, Pixels
from afcore.jit import kernel
from afcore.window import Window

SIDE, REACH = 24, 10
"""The window is sampled on a square of `SIDE` cells, and sought `REACH` cells either way."""
_TAPS = 2  # pixels each way that a cell averages
_TAPER = np.sin(np.pi * (np.arange(SIDE) + 0.5) / SIDE) ** 2
# The edges of a box are mostly background.
_WEIGHTS = (np.outer(_TAPER, _TAPER) / _TAPER.sum() ** 2).astype(np.float32)
_DISTANCE_COST = 0.15  # of correlation, at the full reach


def sample(views: list[Pixels], window: Window, margin: int = 0) -> Floats:
    """The window, and `margin` cells around it, at a cost that is the same for any frame size."""
    cells = SIDE + 2 * margin
    steps = ((np.arange(cells * _TAPS) + 0.5) / _TAPS - margin) / SIDE
    height, width = views[0].shape
    rows = ((window.y + window.height * steps) * height).astype(int).clip(0, height - 1)
    columns = ((window.x + window.width * steps) * width).astype(int).clip(0, width - 1)
    taps = sum(view[rows[:, None], columns].astype(np.float32) for view in views)
    down = sum(taps[tap::_TAPS] for tap in range(_TAPS))  # type: ignore[index]
    total = sum(down[:, tap::_TAPS] for tap in range(_TAPS))  # type: ignore[index]
    # The root keeps highlights from ruling the match. `fmax` also drops NaN.
    return np.asarray(np.sqrt(np.fmin(np.fmax(total, 0), 1e30)), np.float32)


def normalised(patch: Floats) -> Floats:
    """With a weighted mean of 0 and variance of 1, or all 0 if it is blank."""
    patch = patch - (_WEIGHTS * patch).sum()
    return np.asarray(patch / math.sqrt((_WEIGHTS * patch**2).sum() + 1e-9), np.float32)


def match(template: Floats, around: Floats) -> tuple[Floats, float]:
    """Where a template lies in a `sample` with `REACH`: right and down in window sizes, and the
    correlation there."""
    scores = _correlate(normalised(template) * _WEIGHTS, _WEIGHTS, around - around.mean())
    away = (np.arange(-REACH, REACH + 1) / REACH) ** 2
    best = (scores - _DISTANCE_COST * (away[:, None] + away)).argmax()
    row, column = divmod(int(best), 2 * REACH + 1)
    shift = np.array([_vertex(scores[row], column), _vertex(scores[:, column], row)])
    return (shift - REACH) / SIDE, float(scores[row, column])


def _vertex(scores: Floats, best: int) -> float:
    if not 0 < best < scores.size - 1:
        return best
    before, peak, after = scores[best - 1 : best + 2].tolist()
    return best + min(max((after - before) / max(4 * peak - 2 * (before + after), 1e-9), -1), 1)


@kernel
def _correlate(weighted: Floats, weights: Floats, around: Floats) -> Floats:
    count = around.shape[0] - weighted.shape[0] + 1
    scores = np.empty((count, count), np.float32)
    for top in range(count):
        for left in range(count):
            product = mean = power = np.float32(0)
            for y in range(weighted.shape[0]):
                line, wanted, weight = around[top + y, left:], weighted[y], weights[y]
                for x in range(weighted.shape[1]):
                    product += wanted[x] * line[x]
                    mean += weight[x] * line[x]
                    power += weight[x] * line[x] * line[x]
            scores[top, left] = product / math.sqrt(max(power - mean * mean, 1e-4 * power) + 1e-9)
    return scores
