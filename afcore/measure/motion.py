"""How far a picture has moved since the last, by correlating its row and column sums."""

import math

import numpy as np

from afcore.frame import Floats, Pixels
from afcore.jit import exact_kernel
from afcore.measure.raster import Raster, Scratch, as_raster

_LINES = 64  # summed into each projection
_MOST_SHIFT_PX = 24
_SPAN_PX = 3  # of the derivative, which passes edges and little noise
_LEAST_CORRELATION = 0.6


def projections(views: list[Pixels], scratch: Scratch) -> tuple[Floats, Floats]:
    """The sums across and down the views together, in which their disparity cancels."""
    rows, columns = (np.zeros(side, np.float32) for side in views[0].shape)
    for view in views:
        _project(as_raster(view, scratch, "projected"), rows, columns)
    return rows, columns


def distance_moved(before: tuple[Floats, Floats], after: tuple[Floats, Floats]) -> float:
    """In pixels, between two `projections`. An axis on which they do not match is still."""
    return math.hypot(
        *(_shift(a, b) if a.size == b.size else 0.0 for a, b in zip(before, after, strict=True))
    )


@exact_kernel
def _project(view: Raster, rows: Floats, columns: Floats) -> None:
    for y in range(0, view.height, view.height // _LINES + 1):
        line = view.flat[y * view.pitch :]
        for x in range(view.width):
            columns[x] += np.float32(line[x])
    # One run of pixels from each row, since a scattered few would cost as much as all.
    first = max(view.width - 4 * _LINES, 0) // 2
    for y in range(view.height):
        line, total = view.flat[y * view.pitch + first :], np.float32(0)
        for x in range(view.width - 2 * first):
            total += np.float32(line[x])
        rows[y] += total


@exact_kernel
def _dot(a: Floats, b: Floats) -> float:
    total = np.float32(0)
    for i in range(a.size):
        total += a[i] * b[i]
    return float(total)


@exact_kernel
def _shift(before: Floats, after: Floats) -> float:
    a, b = before[_SPAN_PX:] - before[:-_SPAN_PX], after[_SPAN_PX:] - after[:-_SPAN_PX]
    reach = min(_MOST_SHIFT_PX, a.size // 5)
    middle, scores = a[reach : a.size - reach], np.empty(2 * reach + 1)
    energy = _dot(middle, middle)
    for shift in range(scores.size):
        part = b[shift : shift + middle.size]
        # Of a repeating pattern's peaks, the nearest wins.
        scores[shift] = _dot(middle, part) / math.sqrt(
            energy * _dot(part, part) + 1e-30
        ) - 0.003 * abs(shift - reach)
    best = scores.argmax()
    return float(best - reach) if scores[best] > _LEAST_CORRELATION else 0.0
