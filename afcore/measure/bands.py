"""The kernel behind contrast: each tile's energy in octave bands, its noise and its brightness."""

from typing import Any

import numpy as np

from afcore.frame import Floats
from afcore.jit import exact_kernel, kernel
from afcore.measure.raster import Raster

BANDS = 4
"""Band k is the Laplacian of the picture binned by 2**(k + 1)."""

# The first axis of the sums: the bands' energies, their counts of samples, then these.
FINEST, FINEST_CORNER, FINEST_COUNT = range(2 * BANDS, 2 * BANDS + 3)
CORNER, BRIGHTNESS, CLIPPED, LEVELS_COUNT, QUANTITIES = range(FINEST_COUNT + 1, FINEST_COUNT + 6)

_ENOUGH_SAMPLES = 40_000  # for any tile grid; larger windows skip rows


@exact_kernel
def _load_mean(first: Raster, second: Raster, paired: bool, y: int, out: Floats) -> None:
    a, b = first.flat[y * first.pitch :], second.flat[y * second.pitch :]
    if paired:
        for x in range(first.width):
            out[x] = np.float32(0.5) * (np.float32(a[x]) + np.float32(b[x]))
    else:
        for x in range(first.width):
            out[x] = a[x]


@exact_kernel
def _lower(a: Any, b: Any) -> Any:
    return a if a < b else b


@exact_kernel
def _upper(a: Any, b: Any) -> Any:
    return a if a > b else b


@kernel
def _sum(values: Floats) -> Any:
    total = np.float32(0)
    for i in range(values.size):
        total += values[i]
    return total


@exact_kernel
def _flush(columns: Floats, width: int, out: Floats) -> None:
    """Add a row of column sums to the tiles that they lie in, and clear it."""
    for tile in range(out.size):
        part = columns[tile * width // out.size : (tile + 1) * width // out.size]
        out[tile] += _sum(part)
    columns[:width] = 0


@exact_kernel
def _count(rows: int, width: int, out: Floats) -> None:
    """Count the samples of `rows` rows, less the first and last column, in each tile."""
    for tile in range(out.size):
        first, last = tile * width // out.size, (tile + 1) * width // out.size
        out[tile] += rows * max(min(last, width - 1) - max(first, 1), 0)


@exact_kernel
def _inner_rows(tile_row: int, tile_rows: int, height: int, step: int) -> range:
    """A tile's rows, less the picture's first and last."""
    top = max(tile_row * height // tile_rows, 1)
    return range(top, min((tile_row + 1) * height // tile_rows, height - 1), step)


@exact_kernel
def _finest(first: Raster, second: Raster, paired: bool, lines: Floats, sums: Floats) -> None:
    """Full-resolution curvature along the axes, and across corners, where there is only noise.

    The two filters pass white noise and hot pixels equally, so their difference has neither.
    """
    height, width, tile_rows = first.height, first.width, sums.shape[1]
    a, b, c, axes, corners = lines[0], lines[1], lines[2], lines[3], lines[4]
    two, half = np.float32(2), np.float32(0.5)
    for tile_row in range(tile_rows):
        rows = _inner_rows(tile_row, tile_rows, height, height * width // _ENOUGH_SAMPLES + 1)
        for y in rows:
            _load_mean(first, second, paired, y - 1, a)
            _load_mean(first, second, paired, y, b)
            _load_mean(first, second, paired, y + 1, c)
            for x in range(width):
                outer, inner = a[x] + c[x], two * b[x]
                a[x], c[x] = outer + inner, outer - inner
            for x in range(width - 2):
                along = a[x] + a[x + 2] - two * a[x + 1]
                down = c[x] + c[x + 2] + two * c[x + 1]
                corner = c[x] + c[x + 2] - two * c[x + 1]
                axes[x + 1] += half * (along * along + down * down)
                corners[x + 1] += corner * corner
        _flush(axes, width, sums[FINEST, tile_row])
        _flush(corners, width, sums[FINEST_CORNER, tile_row])
        _count(len(rows), width, sums[FINEST_COUNT, tile_row])


@exact_kernel
def _middle_two(a: Any, b: Any, c: Any, d: Any) -> Any:
    return _upper(_lower(a, b), _lower(c, d)) + _lower(_upper(a, b), _upper(c, d))


@exact_kernel
def _first_level(first: Raster, second: Raster, paired: bool, level: Floats) -> None:
    """Bin by the mean of the middle two of each four pixels, which drops hot and dead ones."""
    width, single = first.width // 2, np.float32
    for y in range(first.height // 2):
        a, b = first.flat[2 * y * first.pitch :], first.flat[(2 * y + 1) * first.pitch :]
        c, d = second.flat[2 * y * second.pitch :], second.flat[(2 * y + 1) * second.pitch :]
        out = level[y * width :]
        if paired:
            for x in range(width):
                i, j = 2 * x, 2 * x + 1
                out[x] = single(0.25) * _middle_two(
                    single(a[i]) + single(c[i]),
                    single(a[j]) + single(c[j]),
                    single(b[i]) + single(d[i]),
                    single(b[j]) + single(d[j]),
                )
        else:
            for x in range(width):
                i, j = 2 * x, 2 * x + 1
                middle = _middle_two(single(a[i]), single(a[j]), single(b[i]), single(b[j]))
                out[x] = single(0.5) * middle


@exact_kernel
def _band(level: Floats, height: int, width: int, band: int, energy: Floats, sums: Floats) -> None:
    tile_rows, four = sums.shape[1], np.float32(4)
    # The filter is three rows tall, so even on every other row it misses no edge.
    row_step = 2 if height * width > 2 * _ENOUGH_SAMPLES else 1
    for tile_row in range(tile_rows):
        rows = _inner_rows(tile_row, tile_rows, height, row_step)
        for y in rows:
            a, b, c = level[(y - 1) * width :], level[y * width :], level[(y + 1) * width :]
            for x in range(width - 2):
                laplacian = a[x + 1] + c[x + 1] + b[x] + b[x + 2] - four * b[x + 1]
                energy[x + 1] += laplacian * laplacian
        _flush(energy, width, sums[band, tile_row])
        _count(len(rows), width, sums[BANDS + band, tile_row])


@exact_kernel
def _levels(
    level: Floats, height: int, width: int, white: float, lines: Floats, sums: Floats
) -> None:
    """Noise, brightness and clipping, from the first level."""
    tile_rows = sums.shape[1]
    corners, brightness, clipped = lines[4], lines[5], lines[6]
    two, four, limit = np.float32(2), np.float32(4), np.float32(white)
    for tile_row in range(tile_rows):
        rows = _inner_rows(tile_row, tile_rows, height, height * width // _ENOUGH_SAMPLES + 1)
        for y in rows:
            a, b, c = level[(y - 1) * width :], level[y * width :], level[(y + 1) * width :]
            for x in range(width - 2):
                cross = a[x + 1] + c[x + 1] + b[x] + b[x + 2]
                corner = a[x] + a[x + 2] + c[x] + c[x + 2] - two * cross + four * b[x + 1]
                corners[x + 1] += corner * corner
            for x in range(width - 2):
                brightness[x + 1] += b[x + 1]
                clipped[x + 1] += np.float32(b[x + 1] >= limit)
        _flush(corners, width, sums[CORNER, tile_row])
        _flush(brightness, width, sums[BRIGHTNESS, tile_row])
        _flush(clipped, width, sums[CLIPPED, tile_row])
        _count(len(rows), width, sums[LEVELS_COUNT, tile_row])


@exact_kernel
def sum_bands(
    first: Raster,
    second: Raster,
    paired: bool,
    white_level: float,
    lines: Floats,
    level: Floats,
    spare: Floats,
    sums: Floats,
) -> None:
    """Fill `sums[quantity, row, column]` for a picture, or for the mean of two views if `paired`.

    `lines` is seven rows of the picture; `level` and `spare` each hold a quarter of it.
    """
    sums[:] = 0
    lines[:] = 0
    _finest(first, second, paired, lines, sums)
    _first_level(first, second, paired, level)
    height, width = first.height // 2, first.width // 2
    _levels(level, height, width, white_level, lines, sums)
    for band in range(BANDS):
        _band(level, height, width, band, lines[3], sums)
        for y in range(height // 2):
            a, b = level[2 * y * width :], level[(2 * y + 1) * width :]
            out = spare[y * (width // 2) :]
            for x in range(width // 2):
                out[x] = np.float32(0.25) * (a[2 * x] + a[2 * x + 1] + b[2 * x] + b[2 * x + 1])
        level, spare, height, width = spare, level, height // 2, width // 2
