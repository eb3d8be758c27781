"""How far a picture has moved since the last, by correlating its row and column sums."""

import math

import numpy as np

from afcore import simd
from afcore.frame import Floats, Pixels
from afcore.jit import exact_kernel, inline_kernel, lean_kernel
from afcore.measure.raster import RUN, Raster, Scratch, as_raster, load_row, sum_between

_LINES = 64  # summed into each projection
_MOST_SHIFT_PX = 24
_SPAN_PX = 3  # of the derivative, which passes edges and little noise
_LEAST_CORRELATION = 0.6


def projections(views: list[Pixels], scratch: Scratch) -> tuple[Floats, Floats]:
    """The sums across and down the views together, in which their disparity cancels."""
    rows, columns = (np.zeros(side, np.float32) for side in views[0].shape)
    line = scratch.get("line", (columns.size + RUN,))
    for view in views:
        _project(as_raster(view, scratch, "projected"), line, rows, columns)
    return rows, columns


def distance_moved(before: tuple[Floats, Floats], after: tuple[Floats, Floats]) -> float:
    """In pixels, between two `projections`. An axis on which they do not match is still."""
    return math.hypot(
        *(_shift(a, b) if a.size == b.size else 0.0 for a, b in zip(before, after, strict=True))
    )


@lean_kernel
def _project(view: Raster, line: Floats, rows: Floats, columns: Floats) -> None:
    for y in range(0, view.height, view.height // _LINES + 1):
        load_row(view, y, line)
        for x in range(view.width):
            columns[x] += line[x]
    # One run of pixels from each row, since a scattered few would cost as much as all.
    first = max(view.width - 4 * _LINES, 0) // 2
    middle = Raster(view.flat[first:], view.pitch, view.height, view.width - 2 * first)
    for y in range(view.height):
        load_row(middle, y, line)
        rows[y] += sum_between(line, 0, middle.width)


@exact_kernel
def _edges(projection: Floats) -> Floats:
    edges = np.zeros(projection.size + simd.WIDTH, np.float32)
    for i in range(projection.size - _SPAN_PX):
        edges[i] = projection[i + _SPAN_PX] - projection[i]
    return edges


@inline_kernel
def _dot(a: Floats, a_start: int, b: Floats, b_start: int, size: int) -> float:
    total = simd.full(0)
    for i in range(0, size, simd.WIDTH):
        products = simd.load(a, a_start + i) * simd.load(b, b_start + i)
        total = total + simd.where(simd.leading(size - i), products, 0)
    return np.float64(simd.total(total))


@exact_kernel
def _shift(before: Floats, after: Floats) -> float:
    a, b, size = _edges(before), _edges(after), max(before.size - _SPAN_PX, 0)
    reach = min(_MOST_SHIFT_PX, size // 5)
    size -= 2 * reach
    energy, best, best_score = _dot(a, reach, a, reach, size), 0, _LEAST_CORRELATION
    for start in range(2 * reach + 1):
        norm = math.sqrt(energy * _dot(b, start, b, start, size) + 1e-30)
        # Of a repeating pattern's peaks, the nearest wins.
        score = _dot(a, reach, b, start, size) / norm - 0.003 * abs(start - reach)
        if score > best_score:
            best, best_score = start - reach, score
    return float(best)
