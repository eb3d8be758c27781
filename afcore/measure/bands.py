"""The kernel behind contrast: each tile's energy in octave bands, its noise and its brightness."""

from afcore import simd
from afcore.frame import Floats
from afcore.jit import inline_kernel, lean_kernel
from afcore.measure.raster import RUN, Raster, load_row, run_at, sum_between
from afcore.simd import WIDTH, Vector

BANDS = 4
"""Band k is the Laplacian of the picture binned by 2**(k + 1)."""

# The first axis of the sums: the bands' energies, their counts of samples, then these.
FINEST, FINEST_CORNER, FINEST_COUNT = range(2 * BANDS, 2 * BANDS + 3)
CORNER, BRIGHTNESS, CLIPPED, LEVELS_COUNT, QUANTITIES = range(FINEST_COUNT + 1, FINEST_COUNT + 6)

_KEPT_ROWS = 4  # of each level: the filters are three tall
LINES = QUANTITIES + BANDS * _KEPT_ROWS
"""The rows of work: column sums for each quantity, then the latest rows of each level."""

_ENOUGH_SAMPLES = 40_000  # for any tile grid; larger windows skip rows


@inline_kernel
def _three(row: Floats, x: int) -> tuple[Vector, Vector]:
    """The samples at x + 1, and the sum of those on either side."""
    return simd.load(row, x + 1), simd.load(row, x) + simd.load(row, x + 2)


@inline_kernel
def _add(columns: Floats, x: int, values: Vector) -> None:
    simd.store(columns, x, simd.load(columns, x) + values)


@inline_kernel
def _place(y: int, height: int, step: int, tile_rows: int) -> tuple[int, int, bool]:
    """Row y's row of tiles, the rows sampled there if y is the last, and whether y is sampled.

    The picture's first and last rows belong to no tile.
    """
    tile_row = ((y + 1) * tile_rows - 1) // height
    offset = y - max(tile_row * height // tile_rows, 1)
    is_last = y + 1 == min((tile_row + 1) * height // tile_rows, height - 1)
    return tile_row, offset // step + 1 if is_last else 0, offset % step == 0


@lean_kernel
def _flush(columns: Floats, rows: int, width: int, out: Floats, counts: Floats) -> None:
    """Move column sums [quantity, x - 1] of `rows` rows to their tiles, and count the samples."""
    for tile in range(counts.size):
        first = max(tile * width // counts.size, 1) - 1
        last = max(min((tile + 1) * width // counts.size, width - 1) - 1, first)
        counts[tile] = rows * (last - first)
        for quantity in range(len(columns)):
            out[quantity, tile] = sum_between(columns[quantity], first, last)
    for quantity in range(len(columns)):
        for x in range(0, width, WIDTH):
            simd.store(columns[quantity], x, simd.full(0))


@lean_kernel
def _finest(view: Raster, lines: Floats, sums: Floats) -> None:
    """Full-resolution curvature along the axes, and across corners, where there is only noise.

    The two filters pass white noise and hot pixels equally, so their difference has neither.
    """
    height, width, tile_rows = view.height, view.width, sums.shape[1]
    rows, step = lines[QUANTITIES:], height * width // _ENOUGH_SAMPLES + 1
    for tile_row in range(tile_rows):
        top = max(tile_row * height // tile_rows, 1)
        sampled = range(top, min((tile_row + 1) * height // tile_rows, height - 1), step)
        for y in sampled:
            for n in range(3):
                load_row(view, y + n - 1, rows[n])
            for x in range(0, width - 2, WIDTH):
                a, b, c = _three(rows[0], x), _three(rows[1], x), _three(rows[2], x)
                middle, sides = (a[0] + c[0]) * 2, a[1] + c[1]
                along = (sides + b[1] * 2) - (middle + b[0] * 4)
                sides, middle = sides - b[1] * 2, middle - b[0] * 4
                down, corner = sides + middle, sides - middle
                _add(lines[FINEST], x, (along * along + down * down) * 0.5)
                _add(lines[FINEST_CORNER], x, corner * corner)
        out, counts = sums[FINEST:FINEST_COUNT, tile_row], sums[FINEST_COUNT, tile_row]
        _flush(lines[FINEST:FINEST_COUNT], len(sampled), width, out, counts)


@inline_kernel
def _bin_pixels(view: Raster, y: int, out: Floats) -> None:
    """Bin by the mean of the middle two of each four pixels, which drops hot and dead ones."""
    for start in range(0, view.width - 1, RUN):
        x = run_at(start, view.width & -2)
        at = 2 * y * view.pitch + x
        above, below = simd.load_pixels(view.flat, at), simd.load_pixels(view.flat, at + view.pitch)
        a, b = simd.deinterleave(above)
        c, d = simd.deinterleave(below)
        middle = simd.maximum(simd.minimum(a, b), simd.minimum(c, d)) + simd.minimum(
            simd.maximum(a, b), simd.maximum(c, d)
        )
        simd.store(out, x // 2, simd.to_floats(middle) * 0.5)


@inline_kernel
def _halve(above: Floats, below: Floats, width: int, out: Floats) -> None:
    for x in range(0, width // 2, WIDTH):
        a, b = simd.deinterleave(simd.load_pixels(above, 2 * x) + simd.load_pixels(below, 2 * x))
        simd.store(out, x, (a + b) * 0.25)


@inline_kernel
def _add_laplacian(above: Floats, row: Floats, below: Floats, width: int, energy: Floats) -> None:
    for x in range(0, width - 2, WIDTH):
        middle, sides = _three(row, x)
        laplacian = simd.load(above, x + 1) + simd.load(below, x + 1) + sides - middle * 4
        _add(energy, x, laplacian * laplacian)


@inline_kernel
def _add_levels(
    above: Floats, row: Floats, below: Floats, width: int, white: float, lines: Floats
) -> None:
    """Noise, brightness and clipping."""
    for x in range(0, width - 2, WIDTH):
        a, b, c = _three(above, x), _three(row, x), _three(below, x)
        corner = a[1] + c[1] - (a[0] + c[0] + b[1]) * 2 + b[0] * 4
        _add(lines[CORNER], x, corner * corner)
        _add(lines[BRIGHTNESS], x, b[0])
        _add(lines[CLIPPED], x, simd.where(b[0] >= white, simd.full(1), 0))


@lean_kernel
def _take_row(
    band: int, y: int, height: int, width: int, white: float, lines: Floats, sums: Floats
) -> None:
    """Measure an inner row of a band's level, once the row below it is there."""
    rows, tile_rows = lines[QUANTITIES + band * _KEPT_ROWS :], sums.shape[1]
    a, b, c = rows[(y - 1) % _KEPT_ROWS], rows[y % _KEPT_ROWS], rows[(y + 1) % _KEPT_ROWS]
    # The filter is three rows tall, so even on every other row it misses no edge.
    step = 2 if height * width > 2 * _ENOUGH_SAMPLES else 1
    tile_row, sampled_rows, sampled = _place(y, height, step, tile_rows)
    if sampled:
        _add_laplacian(a, b, c, width, lines[band])
    if sampled_rows:
        out, counts = sums[band : band + 1, tile_row], sums[BANDS + band, tile_row]
        _flush(lines[band : band + 1], sampled_rows, width, out, counts)
    if band == 0:
        step = height * width // _ENOUGH_SAMPLES + 1
        tile_row, sampled_rows, sampled = _place(y, height, step, tile_rows)
        if sampled:
            _add_levels(a, b, c, width, white, lines)
        if sampled_rows:
            out, counts = sums[CORNER:LEVELS_COUNT, tile_row], sums[LEVELS_COUNT, tile_row]
            _flush(lines[CORNER:LEVELS_COUNT], sampled_rows, width, out, counts)


@lean_kernel
def sum_bands(view: Raster, white_level: float, lines: Floats, sums: Floats) -> None:
    """Fill `sums[quantity, row, column]`, which starts as zeros, in one pass down the picture.

    `lines` is `LINES` rows, each two runs longer than the picture's.
    """
    for quantity in range(QUANTITIES):
        for x in range(0, view.width, WIDTH):
            simd.store(lines[quantity], x, simd.full(0))
    _finest(view, lines, sums)
    for first_y in range(view.height // 2):
        _bin_pixels(view, first_y, lines[QUANTITIES + first_y % _KEPT_ROWS])
        for band in range(BANDS):
            y, height, width = first_y >> band, view.height >> band + 1, view.width >> band + 1
            if y >= 2:
                _take_row(band, y - 1, height, width, white_level, lines, sums)
            if y % 2 == 0 or band == BANDS - 1:
                break
            rows = lines[QUANTITIES + band * _KEPT_ROWS :]
            out = rows[_KEPT_ROWS + y // 2 % _KEPT_ROWS]
            _halve(rows[(y - 1) % _KEPT_ROWS], rows[y % _KEPT_ROWS], width, out)
