"""Third step of matching: from each tile's correlation curves to a disparity and its error.

Every level proposes its best peak, with an error worked out from the peak's height and curvature.
The surest proposal anchors the tile and the levels that agree refine it. A peak that noise could
have made, or that has a rival, proposes nothing.
"""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from afcore import simd
from afcore.frame import Floats
from afcore.jit import exact_kernel, inline_kernel, lean_kernel

_PRODUCT, _LEFT_ENERGY, _RIGHT_ENERGY, _SAMPLES = range(4)  # as in `correlation`

_INDEPENDENT_SHARE = 0.55  # of a level's samples, given the overlap of its filter
_NOISE_CURVATURE = 0.9  # of white noise's own correlation, per sample squared
_SIGNIFICANT_SIGMAS = 4.2
_RIVAL_SIGMAS = 2.0
_RIVAL_HEIGHT = 0.85
_BEYOND_ALIAS = 0.12
_INTERPOLATION_ERROR = 0.012  # samples
_LEVEL_BIAS = 0.08
_FINE_LEVEL_BIAS = 0.02
_NEIGHBOUR_PX = 0.15  # how far neighbouring tiles of one surface differ
_AGREEMENT_SIGMAS = 3.0
_LEVELS_SHARE = 0.7  # levels share pixels, so averaging them removes little of the variance

_LEAN = 1.5  # a tile has errors that its sigma cannot see, such as shading across it

_NOTHING, _AMBIGUOUS, _FOUND = range(3)


@inline_kernel
def _around(curve: Floats, at: int) -> tuple[float, float, float]:
    return np.float64(curve[at - 1]), np.float64(curve[at]), np.float64(curve[at + 1])


@inline_kernel
def _fisher_z(correlation: float) -> float:
    held = min(max(correlation, 0.0), 0.999)
    return 0.5 * math.log((1 + held) / (1 - held))


@inline_kernel
def _interpolate(curve: Floats, at: int) -> tuple[float, float, float]:
    """A peak's offset, height and curvature: a cosine through three samples, bent to meet five."""
    before, peak, after = _around(curve, at)
    cosine = min(max((before + after) / (2 * peak), -0.95), 1 - 1e-9)
    sine = math.sqrt(1 - cosine * cosine)
    slope = (after - before) / (2 * peak * sine)
    frequency = math.acos(cosine)
    height = peak * math.sqrt(1 + slope * slope)
    offset, curvature = math.atan(slope) / frequency, height * frequency * frequency
    if 2 <= at < curve.size - 2 and abs(curve[at - 2] + curve[at + 2]) < math.inf:
        # What the cosine leaves two samples away, in its even and its odd part.
        below, above = np.float64(curve[at - 2]), np.float64(curve[at + 2])
        even = (above + below - 2 * peak * (cosine * cosine - sine * sine)) / 24
        odd = (above - below - 4 * peak * slope * sine * cosine) / 12
        bend = even * (4 * offset**3 - 2 * offset) + odd * (3 * offset**2 - 1)
        height += offset * (offset**2 - 1) * (even * offset + odd)
        offset += min(max(bend / curvature, -0.1), 0.1)
    # Jagged noise can make the cosine far taller than any sample.
    return offset, min(max(height, peak), 1.4 * peak, 1.0), curvature


@inline_kernel
def _propose(sums: Floats, curve: Floats) -> tuple[int, float, float, float]:
    """One level's verdict, shift and variance in samples, and significance in sigmas."""
    shifts = curve.size
    best, best_score, rival_height, best_height, centre = -1, 0.0, 0.0, 0.0, shifts // 2
    trough, total, count = 0.0, simd.full(0), simd.full(0)
    for start in range(0, shifts, simd.WIDTH):
        values = simd.load(curve, start)
        known = simd.leading(shifts - start) & (values - values == 0)
        total, count = total + simd.where(known, values, 0), simd.where(known, count + 1, count)
        trough = min(trough, -simd.largest(simd.where(known, values * -1, 0)))
        peaks = (values > simd.load(curve, start - 1)) & (values >= simd.load(curve, start + 1))
        found = simd.bits(peaks & (values > 0) & simd.leading(shifts - 1 - start))
        found &= -1 if start else -2
        while found:
            at, found = start + trailing_zeros(found), found & (found - 1)
            before, peak, after = _around(curve, at)
            height = min(peak + (after - before) ** 2 / (8 * (2 * peak - before - after)), 1.0)
            score = height * math.sqrt(sums[at, _SAMPLES])
            if score > best_score:
                best, best_score = at, score
                height, best_height = best_height, height
            rival_height = max(rival_height, height)
    if best < 0:
        return _NOTHING, 0.0, math.inf, 0.0

    offset, height, curvature = _interpolate(curve, best)
    independent = max(_INDEPENDENT_SHARE * sums[best, _SAMPLES] - 3, 0.1)
    strength = _fisher_z(height)
    # Shading correlates at every shift. Only what stands above that says where the match is.
    pedestal = simd.total(total) / simd.total(count)
    significance = (strength - _fisher_z(pedestal)) * math.sqrt(independent)
    residual = max(1 - height, 0.0)
    variance = (2 * residual * curvature + residual**2 * _NOISE_CURVATURE) / (
        independent * curvature**2
    )
    shift = best - centre + offset

    if significance < _SIGNIFICANT_SIGMAS:
        return _NOTHING, shift, variance, significance
    lead = (strength - _fisher_z(rival_height)) * math.sqrt(independent)
    if lead < _RIVAL_SIGMAS or max(rival_height, -trough * 0.93) > _RIVAL_HEIGHT * best_height:
        return _AMBIGUOUS, shift, variance, significance
    return _FOUND, shift, variance, significance


@inline_kernel
def _read_tile(sums: Floats, curves: Floats, found: Floats) -> tuple[float, float]:
    """A tile's disparity and sigma in pixels. Sigma is infinite if the disparity is a guess."""
    shifts, noise, doubt = found[0], found[1], found[2]
    guess, guess_significance, anchor, least_energy = 0.0, 0.0, -1, 0.0
    for level in range(sums.shape[0]):
        verdict, shift, variance, significance = _propose(sums[level], curves[level])
        scale, strong = 2 << level, significance > 2 * _SIGNIFICANT_SIGMAS
        doubt[level] = math.inf
        unshifted = sums[level, sums.shape[1] // 2]
        energy = unshifted[_LEFT_ENERGY] / max(unshifted[_SAMPLES], 1)
        if energy < least_energy:
            continue
        if significance > guess_significance:
            guess, guess_significance = shift * scale, significance
        if verdict == _AMBIGUOUS and strong:
            # Finer levels cannot have told the repeats apart. A coarser one may, if it holds more
            # than their alias.
            anchor, least_energy = -1, _BEYOND_ALIAS * energy
        if verdict == _FOUND:
            # The views differ in kernel, not by a shift: detail finer than the blur misleads.
            bias = abs(shift) * (_LEVEL_BIAS + _FINE_LEVEL_BIAS * abs(shift))
            shifts[level] = shift * scale
            noise[level] = (variance + _INTERPOLATION_ERROR**2) * scale**2
            doubt[level] = noise[level] + (bias * scale) ** 2
            apart = abs(shifts[level] - shifts[anchor])
            if anchor < 0 or doubt[level] < doubt[anchor] or (strong and apart > scale):
                anchor = level
    if anchor < 0:
        return guess, math.inf

    weights, total, squares, spread = 0.0, 0.0, 0.0, 0.0
    for level in range(sums.shape[0]):
        apart = shifts[level] - shifts[anchor]
        if apart * apart < _AGREEMENT_SIGMAS**2 * (doubt[level] + doubt[anchor]) < math.inf:
            weight = 1 / doubt[level]
            weights += weight
            total += weight * apart
            squares += weight * apart * apart
            spread += weight * math.sqrt(noise[level])
    mean = total / weights
    variance = max(_LEVELS_SHARE * (spread / weights) ** 2, squares / weights - mean * mean)
    return shifts[anchor] + mean, math.sqrt(variance)


@inline_kernel
def _normalise(sums: Floats, curves: Floats) -> None:
    """Correlations from the sums. They are NaN where a view has no energy."""
    whole = curves.size - curves.size % simd.WIDTH
    for at in range(0, whole, simd.WIDTH):
        product, left, right, _ = simd.load_fours(sums, 4 * at)
        norm = simd.sqrt(left) * simd.sqrt(right)
        simd.store(curves, at, simd.where(norm > 0, product / norm, np.nan))
    for at in range(whole, curves.size):
        norm = np.sqrt(sums.flat[4 * at + _LEFT_ENERGY]) * np.sqrt(
            sums.flat[4 * at + _RIGHT_ENERGY]
        )
        curves.flat[at] = sums.flat[4 * at + _PRODUCT] / norm if norm > 0 else np.nan


@lean_kernel
def _read_tiles(sums: Floats, curves: Floats, found: Floats, out: Floats) -> None:
    _normalise(sums, curves)
    for tile in range(len(sums)):
        out[0, tile], out[1, tile] = _read_tile(sums[tile], curves[tile], found)


def read_disparity(sums: Floats) -> tuple[Floats, Floats]:
    """Disparity and sigma in pixels, for sums whose last axes are level, shift and quantity."""
    tiles = np.ascontiguousarray(sums, np.float32).reshape(-1, *sums.shape[-3:])
    room = np.empty(tiles.size // 4 + 2 * simd.WIDTH, np.float32)  # vectors overhang both ends
    curves = room[simd.WIDTH : -simd.WIDTH].reshape(tiles.shape[:-1])
    out = np.empty((2, len(tiles)))
    _read_tiles(tiles, curves, np.zeros((3, tiles.shape[1])), out)
    return out[0].reshape(sums.shape[:-3]), out[1].reshape(sums.shape[:-3])


@exact_kernel
def lean_on_neighbours(disparity: Floats, sigma: Floats) -> Floats:
    """Draw each tile of a grid toward its neighbours, as far as it is unsure and they agree."""
    rows, columns = disparity.shape
    result = disparity.copy()
    for row in range(rows):
        for column in range(columns):
            weights, total, squares = 0.0, 0.0, 0.0
            for y in range(max(row - 1, 0), min(row + 2, rows)):
                for x in range(max(column - 1, 0), min(column + 2, columns)):
                    if y != row or x != column:
                        weight = 1 / (sigma[y, x] ** 2 + _NEIGHBOUR_PX**2)
                        weights += weight
                        total += weight * disparity[y, x]
                        squares += weight * disparity[y, x] ** 2
            if weights > 0:
                mean = total / weights
                variance = max(squares / weights - mean * mean, 0.0) + 1 / weights
                trust = variance / (variance + (_LEAN * sigma[row, column]) ** 2)
                result[row, column] = mean + trust * (disparity[row, column] - mean)
    return result
