"""Second step of matching: correlate the views' gradients, for every tile, scale and shift.

Level k is the gradient along the split, smoothed and sampled every 2**(k + 1) pixels. Anything
finer is mostly aliasing and fixed pattern, which look the same in both views. So does the frame's
border, and only samples that it has not touched are kept. Arrays are [lane, column].
"""

import numpy as np
from numpy.typing import NDArray

from afcore import simd
from afcore.frame import Floats
from afcore.jit import inline_kernel, lean_kernel
from afcore.measure.raster import sum_between
from afcore.simd import WIDTH, Vector

Span = tuple[int, int]
Doubles = NDArray[np.float64]
Room = tuple[Floats, Floats, Doubles, Doubles]
"""Work arrays: two strips, a lane for each shift and `SPARE_LINES`, [position, 4], and [tile]."""

# The last axis of the sums. They add up over tiles, so pooling tiles needs no second pass.
PRODUCT, LEFT_ENERGY, RIGHT_ENERGY, SAMPLES = range(4)

SPARE_LINES = 9
SPARE_COLUMNS = 96
"""Loops run past their end in whole vectors, so each row of a work array needs this much room."""

_LEAST_COLUMNS = 2
_HOLE = np.float32(2.0**-40)  # as good as zero, but can be told from a flat patch
_EVEN_FLOOR = 0.5  # of the mean energy: anything weaker is left as it is
_NOISE_FLOOR = 60.0  # and of the noise: in the dark, strong edges are all there is
_WHITE_DECAY = 1 / 14  # what a halving leaves of the energy of white noise's gradient
_ALIAS_SHARE = 0.25  # a level that falls this much faster holds only what leaked from a finer one
_MOST_MASKED = 0.35  # beyond this, the holes that both views share outweigh a tile's detail


@inline_kernel
def _gradient(lane: Floats, x: int) -> Vector:
    ahead = simd.load(lane, x + 2) + simd.load(lane, x + 3)
    return ahead - (simd.load(lane, x) + simd.load(lane, x + 1))


@inline_kernel
def _compare(left: Floats, right: Floats, count: int, differentiate: bool, energy: Floats) -> float:
    """Half the mean energy of the gradients' difference: noise, or somewhat more out of focus.

    `energy` receives the left gradient's in each column. Strips are first made gradients if asked.
    """
    mismatch = simd.full(0)
    for x in range(0, count, WIDTH):
        squares = apart = simd.full(0)
        for lane in range(len(left)):
            a, b = simd.load(left[lane], x), simd.load(right[lane], x)
            if differentiate:
                a, b = _gradient(left[lane], x), _gradient(right[lane], x)
                simd.store(left[lane], x, a)
                simd.store(right[lane], x, b)
            squares = simd.multiply_add(a, a, squares)
            apart = simd.multiply_add(a - b, a - b, apart)
        simd.store(energy, x, squares)
        mismatch = mismatch + simd.where(simd.leading(count - x), apart, 0)
    return float(simd.total(mismatch)) / (2 * len(left) * count)


@inline_kernel
def _unusable(lane: Floats, x: int, count: int) -> Vector:
    """1 where a sample is not finite, and 0 elsewhere."""
    value = simd.load(lane, x)
    flags = simd.where(value - value == 0, simd.full(0), 1)
    return simd.where(simd.leading(count - x), flags, 0)


@lean_kernel
def _mask(gradient: Floats, count: int, near: Floats, shares: Floats) -> int:
    """Blank a view wherever it is unusable, and for one lane and four pixels around.

    `shares` receives how much of each column that is. Returns how many samples were unusable.
    """
    lanes, unusable = len(gradient), simd.full(0)
    for lane in range(lanes):
        before, now = simd.full(0), _unusable(gradient[lane], 0, count)
        for x in range(0, count, WIDTH):
            after = _unusable(gradient[lane], x + WIDTH, count)
            simd.store(near[lane], x, simd.slide(before, now, 12) + now + simd.slide(now, after, 4))
            before, now, unusable = now, after, unusable + now
    for x in range(0, count, WIDTH):
        above = own = simd.load(near[0], x)
        blanked = simd.full(0)
        for lane in range(lanes):
            below = simd.load(near[min(lane + 1, lanes - 1)], x)
            clear = above + own + below == 0
            simd.store(gradient[lane], x, simd.where(clear, simd.load(gradient[lane], x), _HOLE))
            above, own, blanked = own, below, simd.where(clear, blanked, blanked + 1 / lanes)
        simd.store(shares, x, blanked)
    return int(simd.total(unusable))


@inline_kernel
def _smooth(before: Vector, middle: Vector, after: Vector) -> Vector:
    return (before + after) + (middle + middle)


@inline_kernel
def _evens_and_odds(first: Floats, second: Floats, x: int) -> tuple[Vector, Vector]:
    halves: tuple[Vector, Vector] = simd.deinterleave(
        simd.load_pixels(first, 2 * x) + simd.load_pixels(second, 2 * x)
    )
    return halves


@lean_kernel
def _halve(level: Floats, count: int, pair_lanes: bool, energy: Floats) -> None:
    """Replace a level by the next, which has `count` columns, and may have half the lanes.

    It is smoothed by (1, 2, 1) before the halving and after. `energy` receives each column's.
    """
    lanes = len(level)
    for lane in range((lanes + 1) // 2 if pair_lanes else lanes):
        first = level[2 * lane if pair_lanes else lane]
        second = level[min(2 * lane + 1, lanes - 1) if pair_lanes else lane]
        now, after = _evens_and_odds(first, second, 0), _evens_and_odds(first, second, WIDTH)
        halved = _smooth(now[0], now[1], simd.slide(now[0], after[0], 1))
        for x in range(0, count, WIDTH):
            now, after = after, _evens_and_odds(first, second, x + 2 * WIDTH)
            ahead = _smooth(now[0], now[1], simd.slide(now[0], after[0], 1))
            value = _smooth(halved, simd.slide(halved, ahead, 1), simd.slide(halved, ahead, 2))
            value, halved = value * (1 / 32), ahead
            simd.store(level[lane], x, value)
            so_far = simd.load(energy, x) if lane else simd.full(0)
            simd.store(energy, x, simd.multiply_add(value, value, so_far))


@lean_kernel
def _mean(values: Floats, columns: Span) -> float:
    return sum_between(values, columns[0], columns[1]) / max(columns[1] - columns[0], 1)


@inline_kernel
def _inverse_root(value: Vector) -> Vector:
    """To five digits, by Newton's method, which is several times quicker than a division."""
    root, half = simd.rough_inverse_root(value), value * -0.5
    for _ in range(2):
        root = root * simd.multiply_add(half * root, root, simd.full(1.5))
    return root


@lean_kernel
def _even_out(level: Floats, count: int, noise: float, lines: Floats, out: Floats) -> None:
    """Weigh down strong detail, so that no one edge or highlight outvotes the rest of a tile.

    `lines` holds each column's energy, and then receives the result's sums and sums of squares.
    """
    energy, sums, squares = lines[0], lines[1], lines[2]
    mean = _mean(energy, (0, count)) / len(level)
    floor = 9 * (_EVEN_FLOOR * mean + _NOISE_FLOOR * noise) + 1e-30
    scale, zero = np.sqrt(floor), simd.full(0)
    for lane in range(len(level)):
        row = level[lane]
        row[count], row[count + 1] = row[max(count - 2, 0)], row[count - 1]
        value = simd.load(row, 0)
        now = value * value
        before = simd.slide(zero, now, 2)  # each end repeats its own two samples
        for x in range(0, count, WIDTH):
            next_value = simd.load(row, x + WIDTH)
            after = next_value * next_value
            inner = simd.slide(before, now, 15) + simd.slide(now, after, 1)
            near = simd.slide(before, now, 14) + simd.slide(now, after, 2) + floor
            near = simd.multiply_add(
                inner, simd.full(2), simd.multiply_add(now, simd.full(3), near)
            )
            even = value * scale * _inverse_root(near)
            simd.store(out[lane], x, even)
            simd.store(sums, x, even + (simd.load(sums, x) if lane else zero))
            so_far = simd.load(squares, x) if lane else zero
            simd.store(squares, x, simd.multiply_add(even, even, so_far))
            before, now, value = now, after, next_value


@lean_kernel
def _accumulate(left: Floats, right: Floats, count: int, running: Doubles) -> None:
    """Each view's sum and sum of squares up to each column, from the lines of `_even_out`."""
    a = b = c = d = 0.0
    for x in range(np.uint64(count + 1)):
        running[x, 0], running[x, 1], running[x, 2], running[x, 3] = a, b, c, d
        a, b, c, d = a + left[1, x], b + left[2, x], c + right[1, x], d + right[2, x]


@lean_kernel
def _products(a: Floats, b: Floats, count: int, reach: int, out: Floats) -> None:
    """`out[reach + shift, x]` is the sum over lanes of `a` at x times `b` at x + shift.

    Four shifts are taken at once. Columns whose partner lies outside `b` receive nothing of use.
    """
    for x in range(0, count, WIDTH):
        for row in range(0, 2 * reach + 1, 4):
            p = q = r = s = simd.full(0)
            for lane in range(len(a)):
                own, other, at = simd.load(a[lane], x), b[lane], x + row - reach
                p = simd.multiply_add(own, simd.load(other, at), p)
                q = simd.multiply_add(own, simd.load(other, at + 1), q)
                r = simd.multiply_add(own, simd.load(other, at + 2), r)
                s = simd.multiply_add(own, simd.load(other, at + 3), s)
            simd.store(out[row], x, p)
            simd.store(out[row + 1], x, q)
            simd.store(out[row + 2], x, r)
            simd.store(out[row + 3], x, s)


@lean_kernel
def _columns(edges: NDArray[np.int64], tile: int, origin: int, halvings: int, count: int) -> Span:
    """A tile's columns in a level of `count`, whose first lies at pixel `origin`."""
    first, last = -((origin - edges[tile]) >> halvings), -((origin - edges[tile + 1]) >> halvings)
    return min(max(first, 0), count), min(max(last, 0), count)


@lean_kernel
def _correlate_tile(
    products: Floats, running: Doubles, lanes: int, count: int, tile: Span, reach: int, out: Floats
) -> None:
    """Zero-mean sums for a tile's columns, at each shift that leaves enough of them.

    The two windows move apart by half the shift each. That keeps the curve symmetric about its
    peak whatever lies at the tile's edges, so three samples locate it without bias.
    """
    least, at = max(_LEAST_COLUMNS, (tile[1] - tile[0]) // 3), np.uint64
    for shift in range(-reach, reach + 1):
        first = max(tile[0] - ((shift + 1) >> 1), 0, -shift)
        last = min(tile[1] - (shift >> 1), count, count - shift)
        if last - first >= least:
            samples, found = (last - first) * lanes, out[at(len(out) // 2 + shift)]
            start, stop = running[at(first)], running[at(last)]
            left, left_squares = stop[0] - start[0], stop[1] - start[1]
            start, stop = running[at(first + shift)], running[at(last + shift)]
            right, right_squares = stop[2] - start[2], stop[3] - start[3]
            share = 1 / samples
            found[PRODUCT] = (
                sum_between(products[at(reach + shift)], first, last) - left * right * share
            )
            found[LEFT_ENERGY] = left_squares - left * left * share
            found[RIGHT_ENERGY] = right_squares - right * right * share
            found[SAMPLES] = samples


@lean_kernel
def correlate_strip(
    left: Floats,
    right: Floats,
    edges: NDArray[np.int64],
    reaches: NDArray[np.int64],
    room: Room,
    sums: Floats,
) -> int:
    """Fill `sums[tile, level, shift, quantity]`. Returns the count of unusable samples.

    The views' strips are used up. `edges` are the tiles', in pixels. Level k is searched
    `reaches[k]` samples either way, with no shift in the middle of that axis.
    """
    evened, lines, running, finer_energy = room
    even_left, even_right = evened[0], evened[1]
    left_lines, right_lines, products = lines[:3], lines[3:6], lines[6:]
    energies, unusable = left_lines[0], 0
    count, lanes, origin = edges[-1] - 3, len(left), 2
    noise = _compare(left, right, count, True, energies)
    finer_energy[:] = 0
    if not noise < np.inf:
        unusable += _mask(left, count, even_left, lines[1])
        unusable += _mask(right, count, even_left, lines[2])
        noise = _compare(left, right, count, False, energies)
        for tile in range(finer_energy.size):
            columns = _columns(edges, tile, origin, 0, count)
            if max(_mean(lines[1], columns), _mean(lines[2], columns)) > _MOST_MASKED:
                finer_energy[tile] = np.inf
    for tile in range(finer_energy.size):
        finer_energy[tile] += _mean(energies, _columns(edges, tile, origin, 0, count)) / lanes
    for level in range(reaches.size):
        noise *= _WHITE_DECAY
        count, origin = (count - 1) // 2 - 2, origin + (3 << level)
        _halve(left[:lanes], count, level > 0, left_lines[0])
        _halve(right[:lanes], count, level > 0, right_lines[0])
        lanes = (lanes + 1) // 2 if level else lanes
        _even_out(left[:lanes], count, noise, left_lines, even_left)
        _even_out(right[:lanes], count, noise, right_lines, even_right)
        _accumulate(left_lines, right_lines, count, running)
        reach = min(reaches[level], count - 1)
        _products(even_left[:lanes], even_right, count, reach, products)
        for tile in range(finer_energy.size):
            columns = _columns(edges, tile, origin, level + 1, count)
            energy, finer = _mean(energies, columns) / lanes, finer_energy[tile] * _WHITE_DECAY
            finer_energy[tile] = max(finer, energy)
            if energy > _ALIAS_SHARE * finer:
                found = sums[tile, level]
                _correlate_tile(products, running, lanes, count, columns, reach, found)
    return unusable
