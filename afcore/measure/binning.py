"""First step of matching: shrink a view across the split, where resolution buys nothing.

Each row of tiles becomes a strip of a few lanes, laid out as [position along the split][lane]. Every
later filter, and every trial shift, is then one long contiguous loop. A lane averages the middle two
of each four pixels, which removes hot and dead ones, and takes the square root, which evens out shot
noise and turns a gain into a factor that correlation ignores. Clipped lanes become NaN.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from afcore.frame import Floats
from afcore.jit import kernel
from afcore.measure.raster import Raster

GROUP = 4
_SAMPLES_EACH_WAY = 48
_PEDESTAL = 0.25  # of the mean signal: keeps read noise in the shadows from being magnified


@kernel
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


@kernel
def _floor(view: Raster, black_level: float) -> float:
    """The level that square roots are measured from: a little below black."""
    low, total, count = black_level, 0.0, 0
    for y in range(0, view.height, view.height // _SAMPLES_EACH_WAY + 1):
        for x in range(0, view.width, view.width // _SAMPLES_EACH_WAY + 1):
            value = float(view.flat[y * view.pitch + x])
            if abs(value) < math.inf:
                low, total, count = min(low, value), total + value, count + 1
    return low - _PEDESTAL * (total / max(count, 1) - low)


@kernel
def _middle_two(a: Any, b: Any, c: Any, d: Any, white: Any) -> Any:
    """The sum of the middle two of four pixels, or NaN if they are clipped or not numbers."""
    first = np.float32(max(min(a, b), min(c, d)))
    second = np.float32(min(max(a, b), max(c, d)))
    unusable = (first >= white) | (second >= white) | (a != a) | (b != b) | (c != c) | (d != d)
    return np.float32(np.nan) if unusable else first + second


@kernel
def _take_roots(sums: Floats, count: int, floor: float) -> None:
    scale, base = np.float32(1 / count), np.float32(floor)
    for i in range(sums.size):
        value = sums[i] * scale - base
        sums[i] = np.sqrt(np.float32(0) if value < 0 else value)


@kernel
def bin_rows(
    view: Raster,
    starts: NDArray[np.int64],
    lanes: int,
    groups: int,
    black_level: float,
    white_level: float,
    line: Floats,
    strips: Floats,
) -> None:
    """Bin for a horizontal split. Strip s starts at row `starts[s]`; a lane is `groups` fours."""
    width, pitch, flat = view.width, view.pitch, view.flat
    floor, white = _floor(view, black_level), np.float32(white_level)
    line = line[:width]
    for strip in range(starts.size):
        for lane in range(lanes):
            line[:] = 0
            for group in range(groups):
                top = (starts[strip] + (lane * groups + group) * GROUP) * pitch
                a, b = flat[top:], flat[top + pitch :]
                c, d = flat[top + 2 * pitch :], flat[top + 3 * pitch :]
                for x in range(width):
                    line[x] += _middle_two(a[x], b[x], c[x], d[x], white)
            _take_roots(line, 2 * groups, floor)
            out = strips[strip * width * lanes + lane :]
            for x in range(width):
                out[np.uint64(x * lanes)] = line[x]


@kernel
def bin_columns(
    view: Raster,
    starts: NDArray[np.int64],
    lanes: int,
    groups: int,
    black_level: float,
    white_level: float,
    line: Floats,
    strips: Floats,
) -> None:
    """Bin for a vertical split. Strip s starts at column `starts[s]`, a multiple of four."""
    white = np.float32(white_level)
    for y in range(view.height):
        row = view.flat[y * view.pitch :]
        for i in range(view.width // GROUP):
            x = GROUP * i
            line[i] = _middle_two(row[x], row[x + 1], row[x + 2], row[x + 3], white)
        for strip in range(starts.size):
            source, target = starts[strip] // GROUP, (strip * view.height + y) * lanes
            for lane in range(lanes):
                strips[np.uint64(target + lane)] = line[np.uint64(source + lane * groups)]
            for group in range(1, groups):
                for lane in range(lanes):
                    at = np.uint64(source + lane * groups + group)
                    strips[np.uint64(target + lane)] += line[at]
    _take_roots(strips, 2 * groups, _floor(view, black_level))
