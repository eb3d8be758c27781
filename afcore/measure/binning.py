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

from afcore.frame import Floats
from afcore.jit import exact_kernel
from afcore.measure.raster import Raster

GROUP = 4
ROWS_AT_ONCE = 16
"""A vertical split is turned on its side a cache line at a time."""
_SAMPLES_EACH_WAY = 32
_OUTLIER_STEPS = 3.0  # times the mean difference between neighbouring pixels
_PEDESTAL = 0.25  # of the mean signal: keeps read noise in the shadows from being magnified


@exact_kernel
def brightest(view: Raster) -> float:
    """The largest value on every fourth row, which is the clip level if anything is clipped."""
    top = -math.inf
    for y in range(0, view.height, GROUP):
        row = view.flat[y * view.pitch : y * view.pitch + view.width]
        row_top = row[0]
        for x in range(view.width):
            row_top = max(row_top, row[x])
        if row_top > top:
            top = row_top
    return top


@exact_kernel
def _survey(view: Raster, black_level: float) -> tuple[float, float]:
    """The level that square roots start from, and the gap that makes a pixel an outlier."""
    low, total, steps, count = black_level, 0.0, 0.0, 0
    for y in range(0, view.height - 1, view.height // _SAMPLES_EACH_WAY + 1):
        for x in range(0, view.width - 1, view.width // _SAMPLES_EACH_WAY + 1):
            at = y * view.pitch + x
            value = float(view.flat[at])
            step = abs(value - float(view.flat[at + view.pitch + 1]))
            if step < math.inf:
                low, total, steps, count = min(low, value), total + value, steps + step, count + 1
    count = max(count, 1)
    return low - _PEDESTAL * (total / count - low), _OUTLIER_STEPS * steps / count


@exact_kernel
def _sum_of_four(a: Any, b: Any, c: Any, d: Any, gap: Any, white: Any) -> Any:
    """An outlier counts as its nearest neighbour in value. NaN if clipped or not numbers."""
    first, second = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
    lower, upper = np.float32(min(first, second)), np.float32(max(first, second))
    lowest, highest = np.float32(min(min(a, b), min(c, d))), np.float32(max(max(a, b), max(c, d)))
    lowest = lower if lower - lowest > gap else lowest
    highest = upper if highest - upper > gap else highest
    unusable = (upper >= white) | (a != a) | (b != b) | (c != c) | (d != d)
    return np.float32(np.nan) if unusable else (lowest + lower) + (upper + highest)


@exact_kernel
def _take_roots(sums: Floats, count: int, floor: float) -> None:
    scale, base = np.float32(1 / count), np.float32(floor)
    for i in range(sums.size):
        value = sums[i] * scale - base
        sums[i] = np.sqrt(np.float32(0) if value < 0 else value)


@exact_kernel
def bin_rows(
    view: Raster,
    starts: NDArray[np.int64],
    groups: int,
    black_level: float,
    white_level: float,
    strips: Floats,
) -> None:
    """Bin for a horizontal split. Strip s starts at row `starts[s]`; a lane is `groups` fours."""
    width, pitch, flat, lanes = view.width, view.pitch, view.flat, strips.shape[1]
    floor, outlier = _survey(view, black_level)
    gap, white = np.float32(outlier), np.float32(white_level)
    for strip in range(starts.size):
        for lane in range(lanes):
            line = strips[strip, lane, :width]
            for group in range(groups):
                top = (starts[strip] + (lane * groups + group) * GROUP) * pitch
                a, b = flat[top:], flat[top + pitch :]
                c, d = flat[top + 2 * pitch :], flat[top + 3 * pitch :]
                for x in range(width):
                    four = _sum_of_four(a[x], b[x], c[x], d[x], gap, white)
                    line[x] = line[x] + four if group else four
            _take_roots(line, GROUP * groups, floor)


@exact_kernel
def bin_columns(
    view: Raster,
    starts: NDArray[np.int64],
    groups: int,
    black_level: float,
    white_level: float,
    lines: Floats,
    strips: Floats,
) -> None:
    """Bin for a vertical split. Strip s starts at column `starts[s]`, a multiple of four."""
    floor, outlier = _survey(view, black_level)
    gap, white = np.float32(outlier), np.float32(white_level)
    lanes = strips.shape[1]
    for top in range(0, view.height, ROWS_AT_ONCE):
        rows = min(ROWS_AT_ONCE, view.height - top)
        for y in range(rows):
            row, line = view.flat[(top + y) * view.pitch :], lines[y]
            for i in range(view.width // GROUP):
                x = GROUP * i
                line[i] = _sum_of_four(row[x], row[x + 1], row[x + 2], row[x + 3], gap, white)
        for strip in range(starts.size):
            for lane in range(lanes):
                at = np.uint64(starts[strip] // GROUP + lane * groups)
                for y in range(rows):
                    total = lines[y, at]
                    for group in range(1, groups):
                        total += lines[y, at + np.uint64(group)]
                    strips[strip, lane, np.uint64(top + y)] = total
    for strip in range(starts.size):
        for lane in range(lanes):
            _take_roots(strips[strip, lane, : view.height], GROUP * groups, floor)
