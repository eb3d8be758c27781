"""Preparing a block: clean its pixels, and find the shift that aligns its views by correlation.

The network is given this shift and the residual after it, so it need only correct a matcher.
"""

import math

import numpy as np

from afcore.frame import Floats
from afcore.jit import kernel

_MOST_SHIFT_PX = 34
_ROWS, _COLUMNS = 4, 2  # pixels to a sample
_TROUGH = 0.58  # of the peak


@kernel
def cleaned(pair: Floats, black_level: float, clip_level: float) -> tuple[Floats, float]:
    """Both views less their border, equally bright, with saturated pixels NaN; and their mean."""
    clean = np.empty((2, pair.shape[1] - 2, pair.shape[2] - 2), np.float32)
    left = _clean(pair[0], black_level, clip_level, clean[0])
    right = _clean(pair[1], black_level, clip_level, clean[1])
    if min(left, right) > 0:
        ratio = np.float32(min(max(left / right, 0.25), 4.0))
        for y in range(clean.shape[1]):
            row = clean[1, y]
            for x in range(row.size):
                row[x] *= ratio
    return clean, left


@kernel
def _clean(view: Floats, black_level: float, clip_level: float, out: Floats) -> float:
    """Also limits hot pixels, whose flat spectrum would hide that of a dark scene."""
    black, clip = np.float32(black_level), np.float32(clip_level)
    total, count = np.float32(0), np.float32(0)
    for y in range(out.shape[0]):
        above, row, below, target = view[y], view[y + 1], view[y + 2], out[y]
        for x in range(target.size):
            high = max(max(above[x + 1], below[x + 1]), max(row[x], row[x + 2]))
            low = min(min(above[x + 1], below[x + 1]), min(row[x], row[x + 2]))
            value = min(row[x + 1], high + np.float32(2) * (high - low))
            usable = (value < clip) & (value > np.float32(-np.inf))
            target[x] = value - black if usable else np.float32(np.nan)
            total += value - black if usable else np.float32(0)
            count += np.float32(usable)
    return float(total / max(count, np.float32(1)))


@kernel
def _samples(view: Floats, level: float) -> Floats:
    """A smoothed and downsampled view, less `level`, as [column, row]."""
    rows, columns = view.shape[0] // _ROWS, (view.shape[1] - 4) // _COLUMNS
    samples, line = np.empty((columns, rows), np.float32), np.empty(view.shape[1], np.float32)
    for y in range(rows):
        a, b, c, d = view[4 * y], view[4 * y + 1], view[4 * y + 2], view[4 * y + 3]
        for x in range(line.size):
            line[x] = a[x] + b[x] + c[x] + d[x] - np.float32(_ROWS * level)
        for x in range(columns):
            at = _COLUMNS * x
            near, far = line[at + 1] + line[at + 4], line[at] + line[at + 5]
            samples[x, y] = np.float32(3) * (line[at + 2] + line[at + 3]) + near + near + far
    return samples


@kernel
def correlation_sums(clean: Floats, level: float) -> Floats:
    """[shift, product or left energy or right energy], each row about its own mean."""
    left, right = _samples(clean[0], level), _samples(clean[1], level)
    columns, rows = left.shape
    reach = max(min(_MOST_SHIFT_PX // _COLUMNS, columns // 3), 1)
    sums, zero = np.zeros((2 * reach + 1, 3)), np.float32(0)
    counts, left_sums, right_sums = np.empty((3, rows), np.float32)
    for shift in range(-reach, reach + 1):
        counts[:], left_sums[:], right_sums[:] = 1e-6, 0, 0
        product = left_energy = right_energy = zero
        for x in range(max(0, -shift), min(columns, columns - shift)):
            lefts, rights = left[x], right[x + shift]
            for y in range(rows):
                usable = abs(lefts[y] + rights[y]) < np.float32(np.inf)
                a, b = lefts[y] if usable else zero, rights[y] if usable else zero
                counts[y] += np.float32(usable)
                left_sums[y] += a
                right_sums[y] += b
                product, left_energy = product + a * b, left_energy + a * a
                right_energy += b * b
        for y in range(rows):
            product -= left_sums[y] * right_sums[y] / counts[y]
            left_energy -= left_sums[y] * left_sums[y] / counts[y]
            right_energy -= right_sums[y] * right_sums[y] / counts[y]
        sums[reach + shift] = product, left_energy, right_energy
    return sums


@kernel
def _curve(sums: Floats) -> Floats:
    curve = np.zeros(len(sums))
    for at in range(len(sums)):
        if min(sums[at, 1], sums[at, 2]) > 0:
            curve[at] = sums[at, 0] / math.sqrt(sums[at, 1] * sums[at, 2])
    return curve


@kernel
def rival_correlation(sums: Floats) -> float:
    """The highest correlation beyond a trough from the highest of all, as stripes give."""
    curve = _curve(sums)
    top, rival = int(np.argmax(curve)), 0.0
    for step in (-1, 1):
        past_trough = False
        for at in range(top, len(curve) if step > 0 else -1, step):
            past_trough |= curve[at] < _TROUGH * curve[top]
            rival = max(rival, curve[at]) if past_trough else rival
    return rival


@kernel
def best_match(sums: Floats) -> tuple[float, float]:
    """The shift in pixels at the best peak, and its correlation. Without a peak, both are 0."""
    curve, reach = _curve(sums), len(sums) // 2
    shift = height = best = 0.0
    for at in range(1, len(sums) - 1):
        before, peak, after = curve[at - 1], curve[at], curve[at + 1]
        merit = peak * (1 - 0.15 * abs(at - reach) / reach)  # of equal peaks, the nearest
        if max(before, after) <= peak and min(before, after) < peak and merit > best:
            shift = at - reach + (after - before) / (2 * (2 * peak - before - after))
            height, best = min(peak, 1.0), merit
    return _COLUMNS * shift, height
