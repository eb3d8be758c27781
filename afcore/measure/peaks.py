"""Third step of matching: from each tile's correlation curves to a disparity and its error.

Every level proposes its best peak, with an error worked out from the peak's height and curvature.
The surest proposal anchors the tile and the levels that agree refine it. A peak that chance could
have made, or that has a rival, proposes nothing.
"""

import math

import numpy as np

from afcore.frame import Floats
from afcore.jit import exact_kernel

_PRODUCT, _LEFT_ENERGY, _RIGHT_ENERGY, _SAMPLES = range(4)  # as in `correlation`

_INDEPENDENT_SHARE = 0.55  # of a level's samples, given the overlap of its filter
_NOISE_CURVATURE = 0.9  # of white noise's own correlation, per sample squared
_CHANCE_SIGMAS = 4.2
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


@exact_kernel
def _interpolate(curve: Floats, at: int) -> tuple[float, float, float]:
    """A peak's offset, height and curvature: a cosine through three samples, bent to meet five."""
    before, peak, after = curve[at - 1], curve[at], curve[at + 1]
    cosine = min(max((before + after) / (2 * peak), -0.95), 1 - 1e-9)
    slope = (after - before) / (2 * peak * math.sqrt(1 - cosine * cosine))
    frequency = math.acos(cosine)
    height = peak * math.sqrt(1 + slope * slope)
    offset, curvature = math.atan(slope) / frequency, height * frequency * frequency
    if 2 <= at < curve.size - 2 and abs(curve[at - 2] + curve[at + 2]) < math.inf:
        below = curve[at - 2] - height * math.cos(frequency * (2 + offset))
        above = curve[at + 2] - height * math.cos(frequency * (2 - offset))
        even, odd = (above + below) / 24, (above - below) / 12
        bend = even * (4 * offset**3 - 2 * offset) + odd * (3 * offset**2 - 1)
        height += offset * (offset**2 - 1) * (even * offset + odd)
        offset += min(max(bend / curvature, -0.1), 0.1)
    # Jagged noise can make the cosine far taller than any sample.
    return offset, min(max(height, peak), 1.4 * peak, 1.0), curvature


@exact_kernel
def _propose(sums: Floats, curve: Floats) -> tuple[int, float, float, float]:
    """One level's verdict, shift and variance in samples, and significance in sigmas."""
    shifts = curve.size
    for at in range(shifts):
        energy = max(float(sums[at, _LEFT_ENERGY]), 0.0) * np.float64(sums[at, _RIGHT_ENERGY])
        curve[at] = sums[at, _PRODUCT] / math.sqrt(energy) if energy > 0 else np.nan

    best, best_score, rival_height, trough = -1, 0.0, 0.0, 0.0
    best_height, centre, total, count = 0.0, shifts // 2, 0.0, 0
    for at in range(shifts):
        if abs(curve[at]) < math.inf:
            trough, total, count = min(trough, curve[at]), total + curve[at], count + 1
        if 0 < at < shifts - 1 and curve[at - 1] < curve[at] >= curve[at + 1] and curve[at] > 0:
            before, peak, after = curve[at - 1], curve[at], curve[at + 1]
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
    strength = math.atanh(min(height, 0.999))
    # Shading correlates at every shift. Only what stands above that says where the match is.
    pedestal = min(max(total / count, 0.0), 0.999)
    significance = (strength - math.atanh(pedestal)) * math.sqrt(independent)
    misfit = max(1 - height, 0.0)
    variance = (2 * misfit * curvature + misfit**2 * _NOISE_CURVATURE) / (
        independent * curvature**2
    )
    shift = best - centre + offset

    if significance < _CHANCE_SIGMAS:
        return _NOTHING, shift, variance, significance
    lead = (strength - math.atanh(min(rival_height, 0.999))) * math.sqrt(independent)
    if lead < _RIVAL_SIGMAS or max(rival_height, -trough * 0.93) > _RIVAL_HEIGHT * best_height:
        return _AMBIGUOUS, shift, variance, significance
    return _FOUND, shift, variance, significance


@exact_kernel
def _read_tile(sums: Floats, curve: Floats, found: Floats) -> tuple[float, float]:
    """A tile's disparity and sigma in pixels. Sigma is infinite if the disparity is a guess."""
    shifts, noise, doubt = found[0], found[1], found[2]
    guess, guess_significance, anchor, least_energy = 0.0, 0.0, -1, 0.0
    for level in range(sums.shape[0]):
        verdict, shift, variance, significance = _propose(sums[level], curve)
        scale, strong = 2 << level, significance > 2 * _CHANCE_SIGMAS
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


@exact_kernel
def read_peaks(sums: Floats, disparity: Floats, sigma: Floats) -> None:
    """Fill flat `disparity` and `sigma` from `sums[tile, level, shift, quantity]`."""
    curve, found = np.empty(sums.shape[2]), np.zeros((3, sums.shape[1]))
    for tile in range(sums.shape[0]):
        disparity[tile], sigma[tile] = _read_tile(sums[tile], curve, found)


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
