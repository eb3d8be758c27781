"""One source's likelihood, for every timing of the lens and every position of the subject.

Given those two, a reading is linear in what else is unknown, such as the gain of phase or the
height of a contrast peak. So each pair has a Kalman filter over those unknowns, and the filter's
predictions score the pair: a Rao-Blackwellised grid filter. A source has several regimes, healthy
and at fault, with a filter for each. Errors follow Student's t, since sigmas are estimates too.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from afcore.control.timing import BLEND
from afcore.frame import Floats
from afcore.jit import exact_kernel

Terms = NDArray[np.int64]
Flags = NDArray[np.bool_]

CELLS = 128
"""Positions of the subject. The kernels' loops are quickest with a fixed length."""

_SHAPES = 4
_BLEND_SIGMA = 0.13  # the true share of an exposure that a move cuts off lies between those tried
_WRONG_SIGN = 50.0  # the odds against it
_DEGREES = 7
_f = np.float32


class Regime(NamedTuple):
    """One way in which a source may behave."""

    probability: float
    terms: dict[int, tuple[float, float]]
    """The prior mean and sigma of each term's coefficient. Term 0 is a constant, 1 to 4 are shapes
    that depend on defocus, and the rest are the reading's `regressors`."""
    scale_sigma: float = 0.0
    """The doubt that all the shapes' coefficients share, as a share of their means."""
    noise: float = 0.0
    model_error: float = 0.0
    """Added to the noise in proportion to the reading's `stretch`."""
    drift: float = 0.0
    """Of the constant, from one reading to the next."""
    sign: int = 0
    """The sign that the narrowest shapes must have together, if any."""
    lobes: float = 0.0
    """Added to the noise in proportion to how far below its peak a curve is predicted to be."""


class Reading(NamedTuple):
    """One number from one frame."""

    value: float
    sigma: float
    lens: Floats
    """[position or its sigma, last frame or this, timing]."""
    stretch: float = 0.0
    drift: float = 0.0
    """How far the constant may have changed since the last reading."""
    regressors: tuple[float, ...] = ()
    censored: bool = False
    """The truth is only known to be below `value`."""

    @property
    def exposure(self) -> float:
        """The logarithm of a focus value's exposure. A band does not depend on it."""
        return self.regressors[0] if len(self.regressors) > 1 else 0.0


class Source:
    """The filters of one source. Its arrays are reused from search to search."""

    def __init__(self, regimes: Sequence[Regime]) -> None:
        shape, size = (len(regimes), BLEND.size), max(len(regime.terms) for regime in regimes)
        self.mean = np.zeros((*shape, size, CELLS), _f)
        self.covariance = np.zeros((*shape, size * (size + 1) // 2, CELLS), _f)
        self.weight = np.zeros((*shape, 1, CELLS), _f)
        """The probability of each regime, given the timing and the position."""
        self._live = np.zeros(shape, np.bool_)
        self._twins = np.zeros(BLEND.size, np.int64)
        self._terms = np.zeros((len(regimes), size), np.int64)
        self._priors = np.zeros((len(regimes), 2, size))
        self.regimes: Sequence[Regime] = ()
        self.reset(regimes, (0, 0, 0), 1)

    def reset(
        self, regimes: Sequence[Regime], widths: Sequence[float], spread: float, scale: float = 1.0
    ) -> None:
        """Forget all readings. Junk readings fall anywhere in a range `spread` wide.

        Shapes 1 to 3 are dips of these `widths`, or d |d| for a width of 0, and shape 4
        is d itself: the defocus times `scale`.
        """
        if regimes is not self.regimes:
            self.regimes, self._terms[:] = regimes, -1
            for k, regime in enumerate(regimes):
                self._terms[k, : len(regime.terms)] = list(regime.terms)
                self._priors[k, :, : len(regime.terms)] = list(
                    zip(*regime.terms.values(), strict=True)
                )
            self._table = np.array([(r[0], *r[2:], len(r.terms)) for r in regimes], float)
            self.traits = np.array(
                [(_scatter(r), r.sign < 1 or r.lobes > 0.2, r.sign) for r in regimes]
            )
            """[regime]: its scatter, whether it is not one plain peak, and its sign."""
        self._widths, self._spread = np.array([*widths, scale], float), spread
        self.readings, self.outlier = 0, 0.0

    def update(
        self,
        joint: Floats,
        floors: Floats,
        grid: Floats,
        reading: Reading,
        outlier: float,
        late: Floats,
    ) -> None:
        """Multiply `joint[timing, cell]` by the reading's likelihood, and normalise it.

        `grid` holds the cells' positions and widths. A filter is dropped once its probability is
        under its timing's one of `floors`, times its regime's prior. `outlier` is the prior
        probability of junk, and the attribute of that name becomes the posterior one. `late` is
        each timing's probability that the lens has missed this frame, and is updated in place.
        """
        if not self.readings:
            self._live[:], self._twins[:] = self._table[:, :1] > 0, 0
        junk = max(outlier, 1e-9) * (1 if reading.censored else 1 / self._spread)
        numbers = (
            reading.value,
            reading.sigma,
            reading.stretch,
            reading.drift,
            junk,
            *reading.regressors,
        )
        self.outlier = _update(
            joint, floors, grid, reading.lens, BLEND, self._widths, np.array(numbers),
            reading.censored, not self.readings, self._table, self._terms, self._priors,
            late, self._twins, self._live, self.mean, self.covariance, self.weight,
        )  # fmt: skip
        self.readings += 1

    def probabilities(self, joint: Floats) -> Floats:
        """Of each regime."""
        return _regime_probabilities(joint, self._twins, self._live, self.weight)

    def coefficients(self, joint: Floats, regime: int) -> tuple[Floats, Floats]:
        """The posterior mean and sigma of one regime's coefficients."""
        terms, alive = np.arange(len(self.regimes[regime].terms)), self._live[regime, self._twins]
        rows = self._twins[alive]
        weights = (joint[alive, None] * self.weight[regime, rows]).astype(float)
        weights /= weights.sum()
        means = self.mean[regime, rows][:, terms]
        mean = (weights * means).sum(axis=(0, 2))
        variances = self.covariance[regime, rows][:, terms * (terms + 3) // 2]
        variance = (weights * (variances + (means - mean[:, None]) ** 2)).sum(axis=(0, 2))
        return mean, np.sqrt(np.maximum(variance, 0))


def _scatter(regime: Regime) -> float:
    """How far readings stray from frame to frame with the lens at rest. Later terms are flicker."""
    return math.hypot(
        regime.noise, *(sigma for term, (_, sigma) in regime.terms.items() if term > 5)
    )


@exact_kernel
def _mass(joint: Floats, weight: Floats) -> float:
    total = _f(0)
    for c in range(CELLS):
        total += joint[c] * weight[c]
    return float(total)


@exact_kernel
def _regime_probabilities(joint: Floats, twins: Terms, live: Flags, weight: Floats) -> Floats:
    found = np.zeros(live.shape[0])
    for k, t in np.ndindex(live.shape):
        found[k] += _mass(joint[t], weight[k, twins[t], 0]) if live[k, twins[t]] else 0.0
    found /= found.sum() + 1e-300
    return found


@exact_kernel
def _shapes(grid: Floats, position: float, sigma: float, widths: Floats, out: Floats) -> None:
    """The shapes at each cell, with the lens there or, if `sigma` is not negative, further off."""
    place, square = _f(position), _f(sigma * sigma)
    for c in range(CELLS):
        d = grid[0, c] - place
        further = math.copysign(np.sqrt(square + grid[1, c] * grid[1, c] / _f(12)), d)
        out[_SHAPES, c] = _f(widths[-1]) * (d + further if sigma >= 0 else d)
    for j in range(_SHAPES - 1):
        width = _f(widths[j] ** 2)
        for c in range(CELLS):
            d = out[_SHAPES, c]
            out[j + 1, c] = -d * d / (d * d + width) if width > 0 else d * abs(d)


@exact_kernel
def _design(grid: Floats, lens: Floats, share: float, widths: Floats, out: Floats) -> None:
    _shapes(grid, lens[0, 1], -1.0, widths, out[0])
    _shapes(grid, lens[0, 0], -1.0, widths, out[1])
    _shapes(grid, lens[0, 1], lens[1, 1], widths, out[2])
    for term in range(1, _SHAPES + 1):
        for c in range(CELLS):
            out[1, term, c] -= out[0, term, c]
            out[2, term, c] -= out[0, term, c]
            out[0, term, c] += _f(share) * out[1, term, c]


@exact_kernel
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
            shared = (0 < terms[i] <= _SHAPES and 0 < terms[j] <= _SHAPES) * scale_sigma**2
            own = (i == j) * prior[1, i] ** 2
            cov[i * (i + 1) // 2 + j] = shared * prior[0, i] * prior[0, j] + own


@exact_kernel
def _predict(design: Floats, terms: Terms, mean: Floats, cov: Floats, out: Floats) -> None:
    """Rows of `out`: the prediction by each design, the first's variance, and its covariances."""
    for c in range(CELLS):
        out[0, c], out[1, c], out[2, c], out[4, c] = mean[0, c], _f(0), _f(0), cov[0, c]
    for i in range(1, terms.size):
        term, row = terms[i], i * (i + 1) // 2
        for c in range(CELLS):
            out[0, c] += design[0, term, c] * mean[i, c]
            out[4 + i, c] = cov[row, c] + cov[row + i, c] * design[0, term, c]
        for c in range(CELLS * (term <= _SHAPES)):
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


@exact_kernel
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


@exact_kernel
def _hold_sign(sign: float, factor: float, mean: Floats, weight: Floats) -> None:
    """Scale the weight wherever the curve is no peak: a valley, or a hump too broad for focus."""
    for c in range(CELLS * (sign != 0)):
        narrow = _f(sign) * (mean[1, c] + _f(0.13) * mean[2, c])
        wrong = narrow < _f(0.03) * (_f(0.7) + abs(mean[2, c]) + abs(mean[3, c]))
        weight[c] *= _f(factor) if wrong else _f(1)


@exact_kernel
def _score(numbers: Any, censored: bool, level: Floats, work: Floats, weight: Floats) -> None:
    """Multiply `weight` by the likelihood, and leave in `work` what `_correct` needs.

    Row 2 of `work` becomes the part of `weight` for which the lens was late.
    """
    value, least, lobes, share, mixed, junk, late = numbers
    rows = work.reshape(-1)  # at fixed offsets, the compiler knows that they do not overlap
    for c in range(CELLS):
        change, slip = rows[CELLS + c], rows[2 * CELLS + c]
        # Of two positions in one exposure, the sharper gives most of the contrast.
        residual = value - rows[c] - mixed * change * change / (_f(4) + abs(change))
        lobe = lobes * max(level[c] - rows[c] - _f(1), _f(0))
        blurred = _f(_BLEND_SIGMA) * change if share else _f(0)
        known = max(rows[3 * CELLS + c], _f(0))
        variance = least + slip * slip + blurred * blurred + lobe * lobe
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


@exact_kernel
def _part(
    lens: Floats, blend: Floats, twins: Terms, live: Flags,
    means: Floats, covs: Floats, weights: Floats,
) -> None:  # fmt: skip
    """Timings share one set of filters for as long as they have put the lens in the same places."""
    before = twins.copy()
    for t in range(twins.size):
        for u in range(before[t], t + 1):
            same = before[u] == before[t] and np.abs(lens[:, :, u] - lens[:, :, t]).max() < 1e-9
            if same and (blend[u] == blend[t] or abs(lens[0, 0, t] - lens[0, 1, t]) < 1e-9):
                twins[t] = u
                break
        old = before[t]
        for k in range(live.shape[0] * (twins[t] == t != old)):
            live[k, t] = live[k, old]
            for array in (means, covs, weights):
                source, copy = array[k, old].ravel(), array[k, t].ravel()
                for i in range(source.size * live[k, t]):
                    copy[i] = source[i]


@exact_kernel
def _update(
    joint: Floats, floors: Floats, grid: Floats, lens: Floats, blend: Floats, widths: Floats,
    numbers: Floats, censored: bool, first: bool, table: Floats, terms: Terms, priors: Floats,
    late: Floats, twins: Terms, live: Flags, means: Floats, covs: Floats, weights: Floats,
) -> float:  # fmt: skip
    """See `Source.update`."""
    value, sigma, stretch, shift, junk = numbers[:5]
    # The terms' values; their change had the lens not moved; and their change if it is a sigma off.
    design = np.empty((3, numbers.size, CELLS), _f)
    for term in range(_SHAPES + 1, numbers.size):
        design[0, term] = numbers[term]
    work = np.empty((4 + terms.shape[1], CELLS), _f)
    sums, tally = np.zeros((twins.size, 2, CELLS), _f), np.zeros(CELLS, _f)
    _part(lens, blend, twins, live, means, covs, weights)
    for t in np.flatnonzero(twins == np.arange(twins.size)):
        share, ready = blend[t], False
        alone = not first and np.count_nonzero(twins == t) == 1
        for k in range(table.shape[0]):
            probability, scale_sigma, noise, model_error, drift, sign, lobes, size = table[k]
            mean, cov, weight = means[k, t], covs[k, t], weights[k, t, 0]
            used = terms[k, : int(size)]
            live[k, t] &= not alone or _mass(joint[t], weight) > floors[t] * probability
            if not live[k, t]:
                continue
            if not ready:
                _design(grid, lens[:, :, t], share, widths, design)
                ready = True
            if first:
                _start(priors[k], used, scale_sigma, mean, cov)
                mean[0] += value if widths[0] else 0
                weight[:] = probability
            for i in range(used.size):
                spread = _f(drift**2 * (i == 0 or used[i] > _SHAPES + 1) + shift**2 * (i == 0))
                for c in range(CELLS * (spread > 0)):
                    cov[i * (i + 3) // 2, c] += spread
            _hold_sign(sign, _WRONG_SIGN, mean, weight)
            _predict(design, used, mean, cov, work)
            least, mixed = sigma**2 + noise**2 + (model_error * stretch) ** 2, share * (1 - share)
            scalars = _f(value), _f(least), _f(lobes), _f(share), _f(mixed * (widths[0] > 0))
            _score((*scalars, _f(junk), _f(late[t])), censored, mean[0], work, weight)
            _correct(used.size, work, mean, cov)
            _hold_sign(sign, 1 / _WRONG_SIGN, mean, weight)
            for c in range(CELLS):
                sums[t, 0, c] += weight[c]
                sums[t, 1, c] += work[2, c]
        for k in range(table.shape[0]):
            for c in range(CELLS * live[k, t]):
                weights[k, t, 0, c] = max(weights[k, t, 0, c] / sums[t, 0, c], _f(1e-12))

    for each, twin in enumerate(twins):
        late[each] = min(
            _mass(joint[each], sums[twin, 1]) / (_mass(joint[each], sums[twin, 0]) + 1e-300), 0.98
        )
        for c in range(CELLS):
            joint[each, c] = max(joint[each, c] * sums[twin, 0, c], _f(1e-20))
            tally[c] += joint[each, c]
    total = tally.sum()
    joint *= _f(1) / total
    return float(min(junk / total, 1.0))
