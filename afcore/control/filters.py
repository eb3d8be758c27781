"""One source's likelihood, for every timing of the lens and every position of the subject.

Given those two, a reading is linear in what else is unknown, such as the gain of phase or the
height of a contrast peak. So each pair has a Kalman filter over those unknowns, and the filter's
predictions score the pair: a Rao-Blackwellised grid filter. A source has several regimes, healthy
and at fault, with a filter for each. Errors follow Student's t, since sigmas are estimates too.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from afcore import simd
from afcore.frame import Floats
from afcore.jit import exact_kernel, lean_kernel

Terms = NDArray[np.int64]
Flags = NDArray[np.bool_]

CELLS = 128
"""Positions of the subject. The kernels' loops are quickest with a fixed length."""

SHAPES = 4
BLEND_SIGMA = 0.13  # the true share of an exposure that a move cuts off lies between those tried
_WOBBLE_DOUBT = 1.2  # and so does the true ringing
_WRONG_SIGN = 50.0  # the odds against it
_DEGREES = 7
_f = np.float32


@lean_kernel
def _mass(joint: Floats, weight: Floats) -> float:
    sums = simd.full(0.0)
    for c in range(0, CELLS, simd.WIDTH):
        sums = sums + simd.load(joint, c) * simd.load(weight, c)
    return float(simd.total(sums))


@exact_kernel
def regime_probabilities(joint: Floats, twins: Terms, live: Flags, weight: Floats) -> Floats:
    """Over all timings and cells."""
    found = np.zeros(live.shape[0])
    for k, t in np.ndindex(live.shape):
        found[k] += _mass(joint[t], weight[k, twins[t], 0]) if live[k, twins[t]] else 0.0
    found /= found.sum() + 1e-300
    return found


@lean_kernel
def _shapes(
    grid: Floats, position: float, sigma: float, wobble: float, widths: Floats, out: Floats
) -> None:
    """The shapes at each cell, with the lens there or, if `sigma` is not negative, further off.

    A `wobble` about that position lowers contrast, and leaves phase as it is.
    """
    place, square, blur = _f(position), _f(sigma * sigma), _f((wobble * widths[-1]) ** 2)
    for c in range(CELLS):
        d = grid[0, c] - place
        further = math.copysign(np.sqrt(square + grid[1, c] * grid[1, c] / _f(12)), d)
        out[SHAPES, c] = _f(widths[-1]) * (d + further if sigma >= 0 else d)
    for j in range(SHAPES - 1):
        width = _f(widths[j] ** 2)
        for c in range(CELLS):
            d = out[SHAPES, c]
            out[j + 1, c] = -(d * d + blur) / (d * d + blur + width) if width > 0 else d * abs(d)


@lean_kernel
def _design(grid: Floats, lens: Floats, share: float, widths: Floats, out: Floats) -> None:
    _shapes(grid, lens[0, 1], -1.0, lens[2, 1], widths, out[0])
    _shapes(grid, lens[0, 0], -1.0, 0.0, widths, out[1])
    _shapes(grid, lens[0, 1], lens[1, 1], _WOBBLE_DOUBT * lens[2, 1], widths, out[2])
    for term in range(1, SHAPES + 1):
        for c in range(CELLS):
            out[1, term, c] -= out[0, term, c]
            out[2, term, c] -= out[0, term, c]
            out[0, term, c] += _f(share) * out[1, term, c]


@lean_kernel
def _density(residual: Any, precision: Any, censored: bool) -> Any:
    scale = _f(2.2 if censored else 1)  # which makes the same tail serve for the distribution
    tail = _f(1) / (_f(1) + scale / _f(_DEGREES) * residual * residual * precision)
    tail = (tail * tail) * (tail * tail)
    below = _f(1) - tail / _f(2) if residual > 0 else tail / _f(2)
    return below if censored else _f(0.385) * tail * np.sqrt(precision)


@exact_kernel
def _start(prior: Floats, terms: Terms, scale_sigma: float, mean: Floats, cov: Floats) -> None:
    for i in range(terms.size):
        mean[i] = prior[0, i]
        for j in range(i + 1):
            shared = (0 < terms[i] <= SHAPES and 0 < terms[j] <= SHAPES) * scale_sigma**2
            own = (i == j) * prior[1, i] ** 2
            cov[i * (i + 1) // 2 + j] = shared * prior[0, i] * prior[0, j] + own


@lean_kernel
def _predict(design: Floats, terms: Terms, mean: Floats, cov: Floats, out: Floats) -> None:
    """Rows of `out`: the prediction by each design, the first's variance, and its covariances."""
    for c in range(CELLS):
        out[0, c], out[1, c], out[2, c], out[4, c] = mean[0, c], _f(0), _f(0), cov[0, c]
    for i in range(1, terms.size):
        term, row = terms[i], i * (i + 1) // 2
        for c in range(CELLS):
            out[0, c] += design[0, term, c] * mean[i, c]
            out[4 + i, c] = cov[row, c] + cov[row + i, c] * design[0, term, c]
        for c in range(CELLS * (term <= SHAPES)):
            out[1, c] += design[1, term, c] * mean[i, c]
            out[2, c] += design[2, term, c] * mean[i, c]
        for c in range(CELLS):
            out[4, c] += cov[row, c] * design[0, term, c]
        for j in range(1, i):
            other = terms[j]
            for c in range(CELLS):
                out[4 + i, c] += cov[row + j, c] * design[0, other, c]
                out[4 + j, c] += cov[row + j, c] * design[0, term, c]
    for c in range(CELLS):
        out[3, c] = out[4, c]
    for i in range(1, terms.size):
        term = terms[i]
        for c in range(CELLS):
            out[3, c] += design[0, term, c] * out[4 + i, c]


@lean_kernel
def _correct(size: int, work: Floats, mean: Floats, cov: Floats) -> None:
    """The Kalman update, given residuals in row 0 of `work` and their precisions in row 3."""
    for i in range(size):
        for c in range(CELLS):
            work[1, c] = work[4 + i, c] * work[3, c]
            mean[i, c] += work[1, c] * work[0, c]
        for j in range(i + 1):
            entry = i * (i + 1) // 2 + j
            for c in range(CELLS):
                cov[entry, c] -= work[1, c] * work[4 + j, c]


@lean_kernel
def _hold_sign(sign: float, factor: float, mean: Floats, weight: Floats) -> None:
    """Scale the weight wherever the curve is no peak: a valley, or a hump too broad for focus."""
    for c in range(CELLS * (sign != 0)):
        narrow = _f(sign) * (mean[1, c] + _f(0.13) * mean[2, c])
        wrong = narrow < _f(0.03) * (_f(0.7) + abs(mean[2, c]) + abs(mean[3, c]))
        weight[c] *= _f(factor) if wrong else _f(1)


@lean_kernel
def _score(
    numbers: Any, censored: bool, level: Floats, lates: Floats, work: Floats, weight: Floats
) -> None:
    """Multiply `weight` by the likelihood, and leave in `work` what `_correct` needs.

    Row 2 of `work` becomes the part of `weight` for which the lens was late.
    """
    value, least, lobes, share, mixed, junk, shared = numbers
    rows = work.reshape(-1)  # at fixed offsets, the compiler knows that they do not overlap
    for c in range(CELLS):
        change, slip, late = rows[CELLS + c], rows[2 * CELLS + c], lates[c]
        # Of two positions in one exposure, the sharper gives most of the contrast.
        residual = value - rows[c] - mixed * change * change / (_f(4) + abs(change))
        lobe = lobes * max(level[c] - rows[c] - _f(1), _f(0))
        blurred = _f(BLEND_SIGMA) * change if share else _f(0)
        known = max(rows[3 * CELLS + c], _f(0))
        variance = least + shared * (slip * slip + blurred * blurred) + lobe * lobe
        precision = _f(1) / (known + variance)
        timely = (_f(1) - late) * _density(residual, precision, censored)
        tardy = late * _density(residual - (_f(1) - share) * change, precision, censored)
        finite = timely + tardy < _f(1e9)  # absurd input overflows
        likelihood = timely + tardy + junk if finite else junk
        rows[2 * CELLS + c] = weight[c] * tardy if finite else _f(0)
        weight[c] *= likelihood
        # A reading moves the filter less the further out it lies, and the likelier a fault.
        wider = (_f(_DEGREES) + residual * residual * precision) / _f(_DEGREES + 1)
        trust = min(max(_f(2) * timely / likelihood - _f(0.3), _f(0)), _f(1))
        trust = _f(0) if censored and residual > 0 else trust
        rows[c], rows[3 * CELLS + c] = residual, trust / (known + variance * max(wider, _f(1)))


@lean_kernel
def _alike(lens: Floats, blend: Floats, one: int, other: int) -> bool:
    """Whether two timings give this exposure the same positions."""
    for row in range(len(lens)):
        for frame in range(2):
            if abs(lens[row, frame, one] - lens[row, frame, other]) > 1e-9:
                return False
    return bool(blend[one] == blend[other] or abs(lens[0, 0, one] - lens[0, 1, one]) < 1e-9)


@lean_kernel
def _copy(rows: int, source: Floats, copy: Floats) -> None:
    for at in range(0, rows * CELLS, simd.WIDTH):
        simd.store(copy, at, simd.load(source, at))


@lean_kernel
def _part(
    lens: Floats, blend: Floats, table: Floats, before: Terms, twins: Terms, live: Flags,
    means: Floats, covs: Floats, weights: Floats,
) -> None:  # fmt: skip
    """Timings share one set of filters for as long as they have put the lens in the same places."""
    for t, old in enumerate(before):
        twin = old
        while before[twin] != old or not _alike(lens, blend, twin, t):
            twin += 1
        twins[t] = twin
        for k in range(live.shape[0] * (twin == t != old)):
            live[k, t] = live[k, old]
            size = int(table[k, -1]) * live[k, t]
            _copy(size, means[k, old], means[k, t])
            _copy(size * (size + 1) // 2, covs[k, old], covs[k, t])
            _copy(min(size, 1), weights[k, old], weights[k, t])


@lean_kernel
def _filter(
    reading: Any, regime: Floats, terms: Terms, design: Floats, late: Floats, work: Floats,
    mean: Floats, cov: Floats, weight: Floats,
) -> None:  # fmt: skip
    """Take a reading into one regime's filters, at one timing."""
    value, sigma, stretch, shift, junk, shared, share, mixed, censored = reading
    _, _, noise, model_error, drift, sign, lobes, wander, _ = regime
    for i in range(terms.size):
        spread = _f(wander**2 * (terms[i] > SHAPES + 1) if i else drift**2 + shift**2)
        for c in range(CELLS * (spread > 0)):
            cov[i * (i + 3) // 2, c] += spread
    _hold_sign(sign, _WRONG_SIGN, mean, weight)
    _predict(design, terms, mean, cov, work)
    least = sigma**2 + noise**2 + (model_error * stretch) ** 2
    numbers = _f(value), _f(least), _f(lobes), _f(share), _f(mixed), _f(junk), _f(shared)
    _score(numbers, censored, mean[0], late, work, weight)
    _correct(terms.size, work, mean, cov)
    _hold_sign(sign, 1 / _WRONG_SIGN, mean, weight)


@exact_kernel
def update_filters(
    joint: Floats, floors: Floats, grid: Floats, lens: Floats, blend: Floats, widths: Floats,
    numbers: Floats, censored: bool, first: bool, shared: float, table: Floats, terms: Terms,
    priors: Floats, late: Floats, twins: Terms, live: Flags, means: Floats, covs: Floats,
    weights: Floats,
) -> float:  # fmt: skip
    """See `Source.update`."""
    value, sigma, stretch, shift, junk = numbers[:5]
    # The terms' values; their change had the lens not moved; and their change if it is a sigma off.
    design = np.empty((3, numbers.size, CELLS), _f)
    for term in range(SHAPES + 1, numbers.size):
        design[0, term] = numbers[term]
    work = np.empty((4 + terms.shape[1], CELLS), _f)
    sums, tally = np.zeros((twins.size, 2, CELLS), _f), np.zeros(CELLS, _f)
    _part(lens, blend, table, twins.copy(), twins, live, means, covs, weights)
    sharers = np.bincount(twins)
    for t in range(sharers.size):
        if not sharers[t]:
            continue
        for k in range(len(table) * (sharers[t] == 1 and not first)):
            live[k, t] = live[k, t] and _mass(joint[t], weights[k, t]) > floors[t] * table[k, 0]
        share, alive = blend[t], [k for k in range(len(table)) if live[k, t]]
        mixed = share * (1 - share) * (widths[0] > 0)
        reading = value, sigma, stretch, shift, junk, shared, share, mixed, censored
        if alive:
            _design(grid, lens[:, :, t], share, widths, design)
        for k in alive:
            mean, cov, weight = means[k, t], covs[k, t], weights[k, t, 0]
            used = terms[k, : int(table[k, -1])]
            if first:
                _start(priors[k], used, table[k, 1], mean, cov)
                mean[0] += value if widths[0] else 0
                weight[:] = table[k, 0]
            _filter(reading, table[k], used, design, late[t], work, mean, cov, weight)
            for c in range(CELLS):
                sums[t, 0, c] += weight[c]
                sums[t, 1, c] += work[2, c]
        for k in alive:
            for c in range(CELLS):
                weights[k, t, 0, c] = max(weights[k, t, 0, c] / sums[t, 0, c], _f(1e-12))

    for each, twin in enumerate(twins):
        for c in range(CELLS):
            joint[each, c] = max(joint[each, c] * sums[twin, 0, c], _f(1e-20))
            late[each, c] = min(sums[twin, 1, c] / (sums[twin, 0, c] + _f(1e-30)), _f(0.98))
            tally[c] += joint[each, c]
    total = tally.sum()
    joint *= _f(1) / total
    return float(min(junk / total, 1.0))
