"""Second step of matching: correlate the views' gradients, for every tile, scale and shift.

Level k is the gradient along the split, smoothed and sampled every 2**(k + 1) pixels. Anything
finer is mostly aliasing and fixed pattern, which look the same in both views. So does the frame's
border, and only samples that it has not touched are kept.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from afcore.frame import Floats
from afcore.jit import exact_kernel, kernel

Span = tuple[int, int]

# The last axis of the sums. They add up over tiles, so pooling tiles needs no second pass.
PRODUCT, LEFT_ENERGY, RIGHT_ENERGY, SAMPLES = range(4)

_LEAST_COLUMNS = 2
_HOLE = np.float32(2.0**-40)  # as good as zero, but can be told from a flat patch
_EVEN_FLOOR = 0.5  # of the mean energy: anything weaker is left as it is
_NOISE_FLOOR = 60.0  # and of the noise: in the dark, strong edges are all there is
_WHITE_DECAY = 1 / 14  # what a halving leaves of the energy of white noise's gradient
_ALIAS_SHARE = 0.25  # a level that falls this much faster holds only what leaked from a finer one
_MOST_MASKED = 0.35  # beyond this, the holes that both views share outweigh a tile's detail


@exact_kernel
def _gradient(strip: Floats, length: int, lanes: int, out: Floats) -> int:
    """Write the gradient at every pixel. Returns how many of its samples are unusable."""
    size = (length - 3) * lanes
    a, b, c, d = strip, strip[lanes:], strip[2 * lanes :], strip[3 * lanes :]
    masked = np.int32(0)
    for i in range(size):
        value = (c[i] + d[i]) - (a[i] + b[i])
        out[i] = value
        masked += np.int32(not abs(value) < np.float32(np.inf))
    return int(masked)


@exact_kernel
def _mask(gradient: Floats, size: int, lanes: int, spare: Floats) -> None:
    """Blank a view wherever it is unusable, and for one lane and four pixels around."""
    for i in range(size):
        spare[i] = not abs(gradient[i]) < np.float32(np.inf)
    for step in range(9):
        offset = (step // 3 - 1) * 4 * lanes + step % 3 - 1
        first = max(0, -offset)
        flags, values = spare[first + offset :], gradient[first:]
        for i in range(size - abs(offset)):
            values[i] = _HOLE if flags[i] else values[i]


@exact_kernel
def _smooth(source: Floats, length: int, lanes: int, out: Floats) -> None:
    a, b, c = source, source[lanes:], source[2 * lanes :]
    for i in range((length - 2) * lanes):
        out[i] = np.float32(0.25) * (a[i] + c[i]) + np.float32(0.5) * b[i]


@exact_kernel
def _halve(level: Floats, length: int, lanes: int, new_lanes: int, spare: Floats) -> None:
    """Replace a level by the next, which is half as long, and has its lanes paired if fewer."""
    _smooth(level, length, lanes, spare)
    kept = (length - 1) // 2
    halved = spare[length * lanes :]
    for x in range(kept):
        source, target = 2 * x * lanes, x * new_lanes
        if new_lanes == lanes:
            for lane in range(lanes):
                halved[np.uint64(target + lane)] = spare[np.uint64(source + lane)]
        else:
            for lane in range(new_lanes):
                first = spare[np.uint64(source + 2 * lane)]
                second = spare[np.uint64(source + min(2 * lane + 1, lanes - 1))]
                halved[np.uint64(target + lane)] = np.float32(0.5) * (first + second)
    _smooth(halved, kept, new_lanes, level)


@kernel
def _dot(a: Floats, a_start: int, b: Floats, b_start: int, size: int) -> Any:
    total = np.float32(0)
    for i in range(size):
        total += a[np.uint64(a_start + i)] * b[np.uint64(b_start + i)]
    return total


@kernel
def _moments(values: Floats, start: int, stop: int) -> tuple[float, float]:
    total, squares = np.float32(0), np.float32(0)
    for i in range(stop - start):
        value = values[np.uint64(start + i)]
        total += value
        squares += value * value
    return float(total), float(squares)


@exact_kernel
def _slide(
    values: Floats, window: tuple[int, int, float, float], first: int, last: int
) -> tuple[int, int, float, float]:
    """Move a window, with its sum and its sum of squares, by looking only at what changes."""
    old_first, old_last, total, squares = window
    for old, new in ((old_last, last), (first, old_first)):
        if old != new:
            change, squares_change = _moments(values, min(old, new), max(old, new))
            sign = 1.0 if new > old else -1.0
            total, squares = total + sign * change, squares + sign * squares_change
    return first, last, total, squares


@exact_kernel
def _correlate_tile(
    left: Floats, right: Floats, length: int, lanes: int, start: int, stop: int, out: Floats
) -> None:
    """Zero-mean sums for columns `start:stop`, at each shift from -reach to reach of `out`.

    The two windows move apart by half the shift each. That keeps the curve symmetric about its
    peak whatever lies at the tile's edges, so three samples locate it without bias.
    """
    reach = out.shape[0] // 2
    least = max(_LEAST_COLUMNS, (stop - start) // 3)
    left_window = right_window = (0, 0, 0.0, 0.0)
    for shift in range(-reach, reach + 1):
        first = max(start - ((shift + 1) >> 1), 0, -shift) * lanes
        last = min(stop - (shift >> 1), length, length - shift) * lanes
        count, offset = last - first, shift * lanes
        if count < least * lanes:
            continue
        if left_window[1] == 0:
            left_window = (first, first, 0.0, 0.0)
            right_window = (first + offset, first + offset, 0.0, 0.0)
        left_window = _slide(left, left_window, first, last)
        right_window = _slide(right, right_window, first + offset, last + offset)
        left_sum, right_sum, share = left_window[2], right_window[2], 1 / count
        product = _dot(left, first, right, first + offset, count)
        out[reach + shift, PRODUCT] = product - left_sum * right_sum * share
        out[reach + shift, LEFT_ENERGY] = left_window[3] - left_sum * left_sum * share
        out[reach + shift, RIGHT_ENERGY] = right_window[3] - right_sum * right_sum * share
        out[reach + shift, SAMPLES] = count


@exact_kernel
def _even_out(
    level: Floats, length: int, lanes: int, noise: float, spare: Floats, out: Floats
) -> None:
    """Weigh down strong detail, so that no one edge or highlight outvotes the rest of a tile."""
    size, margin = length * lanes, 2 * lanes
    energy = spare[margin:]
    total = _dot(level, 0, level, 0, size)
    for i in range(size):
        energy[i] = level[i] * level[i]
    spare[:margin] = energy[:margin]
    energy[size : size + margin] = energy[size - margin : size]
    floor = np.float32(9 * (_EVEN_FLOOR * total / size + _NOISE_FLOOR * noise) + 1e-30)
    a, b, d, e = spare, spare[lanes:], spare[3 * lanes :], spare[4 * lanes :]
    two, three = np.float32(2), np.float32(3)
    for i in range(size):
        local = a[i] + e[i] + two * (b[i] + d[i]) + three * energy[i]
        out[i] = level[i] * np.sqrt(floor / (local + floor))


@exact_kernel
def _columns(tile: int, tiles: int, length: int, origin: int, halvings: int, count: int) -> Span:
    """A tile's columns in a level of `count`, whose first lies at pixel `origin`."""
    first = -((origin - tile * length // tiles) >> halvings)
    last = -((origin - (tile + 1) * length // tiles) >> halvings)
    return min(max(first, 0), count), min(max(last, 0), count)


@exact_kernel
def _energy(level: Floats, lanes: int, columns: Span) -> float:
    start, size = columns[0] * lanes, (columns[1] - columns[0]) * lanes
    return float(_dot(level, start, level, start, size)) / max(size, 1)


@kernel
def _mismatch(left: Floats, right: Floats, size: int) -> float:
    """Half the energy of the views' difference: their noise, or somewhat more out of focus."""
    total = np.float32(0)
    for i in range(size):
        total += (left[i] - right[i]) ** 2
    return float(total) / (2 * size)


@exact_kernel
def _masked_share(level: Floats, lanes: int, columns: Span) -> float:
    a = level[columns[0] * lanes : columns[1] * lanes]
    zeros = np.int32(0)
    for i in range(a.size):
        zeros += np.int32(a[i] == _HOLE)
    return float(zeros) / max(a.size, 1)


@exact_kernel
def correlate_strips(
    left_strips: Floats,
    right_strips: Floats,
    length: int,
    lanes: int,
    reaches: NDArray[np.int64],
    work: Floats,
    sums: Floats,
) -> int:
    """Fill `sums[strip, tile, level, shift, quantity]`. Returns the count of unusable samples.

    Level k is searched `reaches[k]` samples either way, with no shift in the middle of that axis.
    `work` holds six strips and a number for each tile.
    """
    strips, tiles, levels = sums.shape[:3]
    size = length * lanes
    left, right, spare = work[:size], work[size : 2 * size], work[4 * size :]
    even_left, even_right = work[2 * size : 3 * size], work[3 * size : 4 * size]
    centre = sums.shape[3] // 2
    finer_energy = work[6 * size :]
    sums[:] = 0
    all_masked = 0
    for strip in range(strips):
        masked = _gradient(left_strips[strip * size :], length, lanes, left)
        masked += _gradient(right_strips[strip * size :], length, lanes, right)
        count, width, origin = length - 3, lanes, 2
        if masked:
            _mask(left, count * lanes, lanes, spare)
            _mask(right, count * lanes, lanes, spare)
            all_masked += masked
        for tile in range(tiles):
            columns = _columns(tile, tiles, length, origin, 0, count)
            usable = (
                not masked
                or max(_masked_share(left, width, columns), _masked_share(right, width, columns))
                <= _MOST_MASKED
            )
            finer_energy[tile] = _energy(left, width, columns) if usable else np.inf
        noise = _mismatch(left, right, count * lanes)
        for level in range(levels):
            noise *= _WHITE_DECAY
            new_width = (width + 1) // 2 if level else width
            _halve(left, count, width, new_width, spare)
            _halve(right, count, width, new_width, spare)
            count, width, origin = (count - 1) // 2 - 2, new_width, origin + (3 << level)
            _even_out(left, count, width, noise, spare, even_left)
            _even_out(right, count, width, noise, spare, even_right)
            shifts = slice(centre - reaches[level], centre + reaches[level] + 1)
            for tile in range(tiles):
                first, last = _columns(tile, tiles, length, origin, level + 1, count)
                energy = _energy(left, width, (first, last))
                finer_energy[tile] *= _WHITE_DECAY
                if energy > _ALIAS_SHARE * finer_energy[tile]:
                    finer_energy[tile] = max(finer_energy[tile], energy)
                    out = sums[strip, tile, level, shifts]
                    _correlate_tile(even_left, even_right, count, width, first, last, out)
    return all_masked
