"""Second step of matching: correlate the views' gradients, for every tile, scale and shift.

Level k is the gradient along the split, smoothed and sampled every 2**(k + 1) pixels. Anything
finer is mostly aliasing and fixed pattern, which look the same in both views. So does the frame's
border, and only samples that it has not touched are kept. Arrays are [lane, column].
"""

import numpy as np
from numpy.typing import NDArray

from afcore.frame import Floats
from afcore.jit import exact_kernel, kernel

Span = tuple[int, int]
Doubles = NDArray[np.float64]

# The last axis of the sums. They add up over tiles, so pooling tiles needs no second pass.
PRODUCT, LEFT_ENERGY, RIGHT_ENERGY, SAMPLES = range(4)

SPARE_COLUMNS = 64
"""Sums run past their end in whole vectors, so each row of a work array needs this much room."""

_BLOCK = 256  # columns: so many of both views stay in the first-level cache for all the shifts
_LEAST_COLUMNS = 2
_HOLE = np.float32(2.0**-40)  # as good as zero, but can be told from a flat patch
_EVEN_FLOOR = 0.5  # of the mean energy: anything weaker is left as it is
_NOISE_FLOOR = 60.0  # and of the noise: in the dark, strong edges are all there is
_WHITE_DECAY = 1 / 14  # what a halving leaves of the energy of white noise's gradient
_ALIAS_SHARE = 0.25  # a level that falls this much faster holds only what leaked from a finer one
_MOST_MASKED = 0.35  # beyond this, the holes that both views share outweigh a tile's detail


@exact_kernel
def _gradient(strip: Floats, count: int, out: Floats) -> int:
    """Write the gradient at every pixel. Returns how many of its samples are unusable."""
    masked = np.int32(0)
    for lane in range(strip.shape[0]):
        for x in range(count):
            value = (strip[lane, x + 2] + strip[lane, x + 3]) - (
                strip[lane, x] + strip[lane, x + 1]
            )
            out[lane, x] = value
            masked = np.int32(masked + (not abs(value) < np.float32(np.inf)))
    return int(masked)


@exact_kernel
def _mask(gradient: Floats, lanes: int, count: int, spare: Floats, shares: Floats) -> None:
    """Blank a view wherever it is unusable, and for one lane and four pixels around.

    `shares` receives how much of each column that is.
    """
    for lane in range(lanes):
        spare[lane, :4], spare[lane, count + 4 : count + 8] = 0, 0
        for x in range(count):
            spare[lane, x + 4] = not abs(gradient[lane, x]) < np.float32(np.inf)
    shares[:count], each = 0, np.float32(1 / lanes)
    for lane in range(lanes):
        above, own, below = spare[max(lane - 1, 0)], spare[lane], spare[min(lane + 1, lanes - 1)]
        for x in range(count):
            near = np.float32(0)
            for step in (0, 4, 8):
                at = np.uint64(x + step)
                near += above[at] + own[at] + below[at]
            gradient[lane, x] = _HOLE if near else gradient[lane, x]
            shares[x] += each if near else np.float32(0)


@exact_kernel
def _halve(level: Floats, lanes: int, count: int, pair_lanes: bool, lines: Floats) -> None:
    """Replace a level by the next, which is half as long, and may have half the lanes."""
    kept = (count - 1) // 2
    evens, odds = lines[0], lines[1]
    for lane in range((lanes + 1) // 2 if pair_lanes else lanes):
        first = level[2 * lane if pair_lanes else lane]
        second = level[min(2 * lane + 1, lanes - 1) if pair_lanes else lane]
        for x in range(kept + 1):
            even, odd = np.uint64(2 * x), np.uint64(2 * x + 1)
            evens[x], odds[x] = first[even] + second[even], first[odd] + second[odd]
        row = level[lane]
        for x in range(kept - 2):
            # Both (1, 2, 1) smoothings at once, one before the halving and one after.
            outer = (evens[x] + evens[x + 3]) + np.float32(2) * (odds[x] + odds[x + 2])
            inner = np.float32(3) * (evens[x + 1] + evens[x + 2]) + np.float32(4) * odds[x + 1]
            row[x] = np.float32(1 / 32) * (outer + inner)


@kernel
def _sum(values: Floats, start: int, stop: int) -> float:
    """Whole vectors with the excess left out are far quicker than a remainder taken singly."""
    total, size = np.float32(0), np.int32(stop - start)
    for i in range((stop - start + SPARE_COLUMNS - 1) & -SPARE_COLUMNS):
        value = values[np.uint64(start + i)]
        total += value if np.int32(i) < size else np.float32(0)
    return float(total)


@exact_kernel
def _mean(values: Floats, columns: Span) -> float:
    return _sum(values, *columns) / max(columns[1] - columns[0], 1)


@exact_kernel
def _products(a: Floats, b: Floats, lanes: int, count: int, reach: int, out: Floats) -> None:
    """`out[reach + shift, x]` is the sum over lanes of `a` at x times `b` at x + shift."""
    for block in range(0, count, _BLOCK):
        for shift in range(-reach, reach + 1):
            start, row = max(block, -shift), reach + shift
            size = min(block + _BLOCK, count, count - shift) - start
            for lane in range(0, lanes - 2, 3):
                for i in range(size):
                    x, y = np.uint64(start + i), np.uint64(start + shift + i)
                    pair = a[lane, x] * b[lane, y] + a[lane + 1, x] * b[lane + 1, y]
                    triple = pair + a[lane + 2, x] * b[lane + 2, y]
                    out[row, x] = out[row, x] + triple if lane else triple
            for lane in range(lanes - lanes % 3, lanes):
                for i in range(size):
                    x, y = np.uint64(start + i), np.uint64(start + shift + i)
                    product = a[lane, x] * b[lane, y]
                    out[row, x] = out[row, x] + product if lane else product


@kernel
def _mismatch(left: Floats, right: Floats, lanes: int, count: int) -> float:
    """Half the energy of the views' difference: their noise, or somewhat more out of focus."""
    total = np.float32(0)
    for lane in range(lanes):
        for x in range(count):
            difference = left[lane, x] - right[lane, x]
            total += difference * difference
    return float(total) / (2 * lanes * count)


@exact_kernel
def _even_out(
    level: Floats,
    lanes: int,
    count: int,
    noise: float,
    lines: Floats,
    out: Floats,
    running: Doubles,
) -> None:
    """Weigh down strong detail, so that no one edge or highlight outvotes the rest of a tile.

    `lines[0]` receives the level's energy in each column, and `running` the result's sums and sums
    of squares up to each column.
    """
    energies, energy, sums, squares = lines[0], lines[1], lines[2], lines[3]
    _products(level, level, lanes, count, 0, lines)
    mean = _mean(energies, (0, count)) / lanes
    floor = np.float32(9 * (_EVEN_FLOOR * mean + _NOISE_FLOOR * noise) + 1e-30)
    two, three = np.float32(2), np.float32(3)
    sums[:count], squares[:count] = 0, 0
    for lane in range(lanes):
        for x in range(count):
            energy[x + 2] = level[lane, x] * level[lane, x]
        energy[0], energy[1] = energy[2], energy[3]
        energy[count + 2], energy[count + 3] = energy[count], energy[count + 1]
        for x in range(count):
            near = two * (energy[x + 1] + energy[x + 3]) + three * energy[x + 2]
            value = level[lane, x] * np.sqrt(floor / (energy[x] + energy[x + 4] + near + floor))
            out[lane, x] = value
            sums[x] += value
            squares[x] += value * value
    total = total_squares = 0.0
    for x in range(count + 1):
        running[x, 0], running[x, 1] = total, total_squares
        total, total_squares = total + sums[x], total_squares + squares[x]


@exact_kernel
def _columns(tile: int, tiles: int, length: int, origin: int, halvings: int, count: int) -> Span:
    """A tile's columns in a level of `count`, whose first lies at pixel `origin`."""
    first = -((origin - tile * length // tiles) >> halvings)
    last = -((origin - (tile + 1) * length // tiles) >> halvings)
    return min(max(first, 0), count), min(max(last, 0), count)


@exact_kernel
def _correlate_tile(
    products: Floats, running: Doubles, lanes: int, count: int, tile: Span, shift: int
) -> tuple[float, float, float, float]:
    """Zero-mean sums for a tile's columns, or zeros if the shift leaves too few of them.

    The two windows move apart by half the shift each. That keeps the curve symmetric about its
    peak whatever lies at the tile's edges, so three samples locate it without bias.
    """
    first = max(tile[0] - ((shift + 1) >> 1), 0, -shift)
    last = min(tile[1] - (shift >> 1), count, count - shift)
    if last - first < max(_LEAST_COLUMNS, (tile[1] - tile[0]) // 3):
        return 0.0, 0.0, 0.0, 0.0
    samples = float((last - first) * lanes)
    left = running[0, last, 0] - running[0, first, 0]
    right = running[1, last + shift, 0] - running[1, first + shift, 0]
    share = 1 / samples
    return (
        _sum(products, first, last) - left * right * share,
        running[0, last, 1] - running[0, first, 1] - left * left * share,
        running[1, last + shift, 1] - running[1, first + shift, 1] - right * right * share,
        samples,
    )


@exact_kernel
def correlate_strips(
    strips: Floats,
    length: int,
    reaches: NDArray[np.int64],
    work: Floats,
    lines: Floats,
    running: Doubles,
    sums: Floats,
) -> int:
    """Fill `sums[strip, tile, level, shift, quantity]`. Returns the count of unusable samples.

    `strips` is [view, strip, lane, position]. Level k is searched `reaches[k]` samples either way,
    with no shift in the middle of that axis. `work` holds four strips, `lines` a lane for
    each shift and at least four, and `running` is [view, position, 2].
    """
    tiles, levels, centre = sums.shape[1], sums.shape[2], sums.shape[3] // 2
    left, right, even_left, even_right = work[0], work[1], work[2], work[3]
    line, other_line = lines[0], lines[1]
    finer_energy, spans = np.empty(tiles), np.empty((tiles, 2), np.int64)
    sums[:] = 0
    all_masked = 0
    for strip in range(strips.shape[1]):
        count, lanes, origin = length - 3, strips.shape[2], 2
        masked = _gradient(strips[0, strip], count, left) + _gradient(
            strips[1, strip], count, right
        )
        finer_energy[:] = 0
        if masked:
            all_masked += masked
            _mask(left, lanes, count, even_left, line)
            _mask(right, lanes, count, even_left, other_line)
            for tile in range(tiles):
                columns = _columns(tile, tiles, length, origin, 0, count)
                if max(_mean(line, columns), _mean(other_line, columns)) > _MOST_MASKED:
                    finer_energy[tile] = np.inf
        _products(left, left, lanes, count, 0, lines)
        for tile in range(tiles):
            finer_energy[tile] += (
                _mean(line, _columns(tile, tiles, length, origin, 0, count)) / lanes
            )
        noise = _mismatch(left, right, lanes, count)
        for level in range(levels):
            noise *= _WHITE_DECAY
            _halve(left, lanes, count, level > 0, lines)
            _halve(right, lanes, count, level > 0, lines)
            lanes = (lanes + 1) // 2 if level else lanes
            count, origin = (count - 1) // 2 - 2, origin + (3 << level)
            _even_out(right, lanes, count, noise, lines, even_right, running[1])
            _even_out(left, lanes, count, noise, lines, even_left, running[0])
            for tile in range(tiles):
                columns = _columns(tile, tiles, length, origin, level + 1, count)
                energy = _mean(line, columns) / lanes
                finer_energy[tile] *= _WHITE_DECAY
                detailed = energy > _ALIAS_SHARE * finer_energy[tile]
                finer_energy[tile] = max(finer_energy[tile], energy)
                spans[tile, 0], spans[tile, 1] = columns if detailed else (0, 0)
            reach = min(reaches[level], count - 1)
            _products(even_left, even_right, lanes, count, reach, lines)
            for shift in range(-reach, reach + 1):
                products = lines[reach + shift]
                for tile in range(tiles):
                    columns = spans[tile, 0], spans[tile, 1]
                    found = _correlate_tile(products, running, lanes, count, columns, shift)
                    for quantity in range(4):
                        sums[strip, tile, level, centre + shift, quantity] = found[quantity]
    return all_masked
