"""First step of matching: shrink a view across the split, where resolution buys nothing.

Each row of tiles becomes a strip of a few lanes, which run along the split whichever way that is.
Every later filter, and every trial shift, is then a long contiguous loop. A lane averages pixels
in fours, without any that is hot or dead, and takes the square root, which evens out shot noise and
turns a gain into a factor that correlation ignores. Clipped lanes become NaN.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from afcore import simd
from afcore.frame import Floats
from afcore.jit import inline_kernel, lean_kernel
from afcore.measure.raster import RUN, Raster, run_at
from afcore.simd import Vector

GROUP = 4
_SAMPLES_EACH_WAY = 32
_OUTLIER_STEPS = 3.0  # times the mean difference between neighbouring pixels
_PEDESTAL = 0.25  # of the mean signal: keeps read noise in the shadows from being magnified

Levels = tuple[float, float, float]
"""The level that square roots start from, the gap that makes a pixel an outlier, and white."""


@inline_kernel
def _brightest(view: Raster) -> float:
    """The largest value on every fourth row, which is the clip level if anything is clipped."""
    top = simd.load_pixels(view.flat, 0)
    top = simd.where(top == top, top, 0)
    for y in range(0, view.height, GROUP):
        last = y * view.pitch + run_at(view.width, view.width)
        top = simd.maximum(simd.load_pixels(view.flat, last), top)
        for at in range(y * view.pitch, last, RUN):
            top = simd.maximum(simd.load_pixels(view.flat, at), top)
    evens, odds = simd.deinterleave(top)
    return float(simd.largest(simd.to_floats(simd.maximum(evens, odds))))


@lean_kernel
def survey(view: Raster, black_level: float, white_level: float) -> Levels:
    """A view's levels, from a sample of its pixels. A `white_level` of NaN is its brightest."""
    low, total, steps, count = black_level, 0.0, 0.0, 0
    for y in range(0, view.height - 1, view.height // _SAMPLES_EACH_WAY + 1):
        for x in range(0, view.width - 1, view.width // _SAMPLES_EACH_WAY + 1):
            at = y * view.pitch + x
            value = float(view.flat[at])
            step = abs(value - float(view.flat[at + view.pitch + 1]))
            if step < math.inf:
                low, total, steps, count = min(low, value), total + value, steps + step, count + 1
    count = max(count, 1)
    gap = _OUTLIER_STEPS * steps / count
    if view.flat.itemsize < 4:  # the gap is compared in the pixels' own type
        gap = min(gap, 256.0**view.flat.itemsize - 1)
    white = _brightest(view) if math.isnan(white_level) else white_level
    return low - _PEDESTAL * (total / count - low), gap, white


@inline_kernel
def _add_four(
    flat: NDArray[Any], at: int, pitch: int, ahead: int, gap: float
) -> tuple[Vector, ...]:
    """The sums of four rows at even and odd pixels, and the second largest of each four.

    An outlier counts as its nearest neighbour in value. A sum with a NaN in it is NaN.
    """
    for row in range(GROUP if ahead else 0):
        simd.prefetch(flat, at + ahead + row * pitch)
    a, b = simd.load_pixels(flat, at), simd.load_pixels(flat, at + pitch)
    c, d = simd.load_pixels(flat, at + 2 * pitch), simd.load_pixels(flat, at + 3 * pitch)
    lows, highs = (simd.minimum(a, b), simd.minimum(c, d)), (simd.maximum(a, b), simd.maximum(c, d))
    first, second = simd.maximum(lows[0], lows[1]), simd.minimum(highs[0], highs[1])
    lower, upper = simd.minimum(first, second), simd.maximum(first, second)
    lowest, highest = simd.minimum(lows[0], lows[1]), simd.maximum(highs[0], highs[1])
    lowest = simd.where(lower - lowest > gap, lower, lowest)
    highest = simd.where(highest - upper > gap, upper, highest)
    for pixels in (a, b, c, d):
        highest = simd.where(pixels == pixels, highest, pixels)
    a, b = simd.deinterleave(lowest), simd.deinterleave(lower)
    c, d = simd.deinterleave(upper), simd.deinterleave(highest)
    return (a[0] + b[0]) + (c[0] + d[0]), (a[1] + b[1]) + (c[1] + d[1]), upper


@inline_kernel
def _root(sums: Vector, top: Vector, count: int, levels: Levels) -> Vector:
    value = simd.to_floats(sums) * (1 / count) - levels[0]
    root = simd.sqrt(simd.maximum(simd.full(0), value))
    return simd.where(simd.to_floats(top) < levels[2], root, np.nan)


@inline_kernel
def _bin_run(
    flat: NDArray[Any], at: int, pitch: int, rows: int, ahead: int, levels: Levels
) -> Vector:
    """A run of one lane of `rows`. The pixels that lie `ahead` of these are fetched meanwhile."""
    evens, odds, top = _add_four(flat, at, pitch, ahead, levels[1])
    for row in range(GROUP, rows, GROUP):
        more = _add_four(flat, at + row * pitch, pitch, ahead, levels[1])
        evens, odds, top = evens + more[0], odds + more[1], simd.maximum(top, more[2])
    tops = simd.deinterleave(top)
    return simd.interleave(_root(evens, tops[0], rows, levels), _root(odds, tops[1], rows, levels))


@lean_kernel
def bin_rows(view: Raster, edges: NDArray[np.int64], levels: Levels, strips: Floats) -> None:
    """Bin for a horizontal split. `edges[strip]` are the rows between which its lanes lie."""
    flat, pitch = view.flat, view.pitch
    for strip in range(len(edges)):
        for lane in range(strips.shape[1]):
            top, rows = edges[strip, lane] * pitch, edges[strip, lane + 1] - edges[strip, lane]
            for start in range(0, view.width, RUN):
                x = run_at(start, view.width)
                binned = _bin_run(flat, top + x, pitch, rows, rows * pitch, levels)
                simd.store(strips[strip, lane], x, binned)


@lean_kernel
def bin_columns(
    view: Raster, edges: NDArray[np.int64], levels: Levels, turned: NDArray[Any], strips: Floats
) -> None:
    """Bin for a vertical split. `turned` is flat, with room for `RUN` of the view's rows."""
    flat, pitch = view.flat, view.pitch
    begin, end = run_at(edges[0, 0], view.width), edges[-1, -1]
    for start in range(0, view.height, RUN):
        y = run_at(start, view.height)
        for column in range(begin, end, RUN):
            x = run_at(column, view.width)
            simd.transpose(flat, y * pitch + x, pitch, turned, (x - begin) * RUN)
        for strip in range(len(edges)):
            for lane in range(strips.shape[1]):
                first, last = edges[strip, lane], edges[strip, lane + 1]
                for x in range(first, last):  # a line from each of the next rows in turn
                    simd.prefetch(flat, (y + RUN + (x & RUN - 1)) * pitch + x)
                binned = _bin_run(turned, (first - begin) * RUN, RUN, last - first, 0, levels)
                simd.store(strips[strip, lane], y, binned)
