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
from afcore.jit import exact_kernel, kernel

Terms = NDArray[np.int64]
Flags = NDArray[np.bool_]

CELLS = 128
"""Positions of the subject. The kernels' loops are quickest with a fixed length."""

_SHAPES = 4
_NEGLIGIBLE = 1e-7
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
        self.weight = np.zeros((*shape, CELLS), _f)
        """The probability of each regime, given the timing and the position."""
        self._live = np.zeros(shape, np.bool_)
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
            self._table = np.array([(regime[0], *regime[2:]) for regime in regimes], float)
            self.traits = np.array(
                [(_scatter(r), r.sign < 1 or r.lobes > 0, r.sign) for r in regimes]
            )
            """[regime]: its scatter, whether it is not one plain peak, and its sign."""
        self._widths, self._spread = np.array([*widths, scale], float), spread
        self.readings, self.outlier, self.late = 0, 0.0, 0.0

    def update(
        self, joint: Floats, grid: Floats, reading: Reading, outlier: float, late: float
    ) -> None:
        """Multiply `joint[timing, cell]` by the reading's likelihood, and normalise it.

        `grid` holds the cells' positions and widths. The last two are prior probabilities, and
        the attributes of those names become the posterior ones.
        """
        if not self.readings:
            self._live[:] = self._table[:, :1] > 0
        junk = max(outlier, 1e-9) * (1 if reading.censored else 1 / self._spread)
        numbers = (
            reading.value,
            reading.sigma,
            reading.stretch,
            reading.drift,
            junk,
            late,
            *reading.regressors,
        )
        self.outlier, self.late = _update(
            joint, grid, reading.lens, BLEND, self._widths, np.array(numbers), reading.censored,
            not self.readings, self._table, self._terms, self._priors,
            self._live, self.mean, self.covariance, self.weight,
        )  # fmt: skip
        self.readings += 1

    def probabilities(self, joint: Floats) -> Floats:
        """Of each regime."""
        return _regime_probabilities(joint, self._live, self.weight)

    def coefficients(self, joint: Floats, regime: int) -> tuple[Floats, Floats]:
        """The posterior mean and sigma of one regime's coefficients."""
        rows, terms = self._live[regime], np.arange(len(self.regimes[regime].terms))
        weights = (joint[rows] * self.weight[regime, rows]).astype(float)[:, None]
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


@kernel
def _mass(joint: Floats, weight: Floats, regime: int, timing: int) -> float:
    total = _f(0)
    for c in range(CELLS):
        total += joint[timing, c] * weight[regime, timing, c]
    return float(total)


@exact_kernel
def _regime_probabilities(joint: Floats, live: Flags, weight: Floats) -> Floats:
    found = np.zeros(live.shape[0])
    for k, t in np.ndindex(live.shape):
        found[k] += _mass(joint, weight, k, t) if live[k, t] else 0.0
    found /= found.sum()
    return found


@exact_kernel
def _shapes(grid: Floats, position: float, sigma: float, widths: Floats, out: Floats) -> None:
    """The shapes at each cell, with the lens there or, if `sigma` is not negative, further off."""
    place, square = _f(position), _f(sigma * sigma)
    for c in range(CELLS):
        d = grid[0, c] - place
        further = math.copysign(np.sqrt(square + grid[1, c] * grid[1, c] / _f(8)), d)
        out[_SHAPES, c] = _f(widths[-1]) * (d + further if sigma >= 0 else d)
    for j in range(_SHAPES - 1):
        width = _f(widths[j] ** 2)
        for c in range(CELLS):
            d = out[_SHAPES, c]
            out[j + 1, c] = -d * d / (d * d + width) if width > 0 else d * abs(d)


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
            shared = 0 < terms[i] <= _SHAPES and 0 < terms[j] <= _SHAPES
            value = (
                shared * scale_sigma**2 * prior[0, i] * prior[0, j] + (i == j) * prior[1, i] ** 2
            )
            cov[i * (i + 1) // 2 + j] = value


@exact_kernel
def _predict(design: Floats, terms: Terms, mean: Floats, cov: Floats, out: Floats) -> None:
    """Rows of `out`: the prediction by each design, the first's variance, and its covariances."""
    out[: 4 + terms.size] = 0
    for i in range(terms.size):
        term = terms[i]
        for kind in range(3 if 0 < term <= _SHAPES else 1):
            for c in range(CELLS):
                out[kind, c] += design[kind, term, c] * mean[i, c]
        for j in range(terms.size):
            entry, other = max(i, j) * (max(i, j) + 1) // 2 + min(i, j), terms[j]
            for c in range(CELLS):
                out[4 + i, c] += cov[entry, c] * design[0, other, c]
        for c in range(CELLS):
            out[3, c] += design[0, term, c] * out[4 + i, c]


@exact_kernel
def _correct(size: int, work: Floats, mean: Floats, cov: Floats) -> None:
    """The Kalman update, given residuals in row 0 of `work` and their precisions in row 3."""
    for i in range(size):
        for c in range(CELLS):
            work[1, c] = work[4 + i, c] * work[3, c]
        for c in range(CELLS):
            mean[i, c] += work[1, c] * work[0, c]
        for j in range(i + 1):
            entry = i * (i + 1) // 2 + j
            for c in range(CELLS):
                cov[entry, c] -= work[1, c] * work[4 + j, c]


@exact_kernel
def _hold_sign(sign: float, factor: float, mean: Floats, weight: Floats) -> None:
    """Scale the weight wherever the curve is no peak: a valley, or a hump too broad for focus."""
    for c in range(CELLS):
        narrow = _f(sign) * (mean[1, c] + _f(0.13) * mean[2, c])
        wrong = narrow < _f(0.03) * (_f(0.7) + abs(mean[2, c]) + abs(mean[3, c]))
        weight[c] *= _f(factor) if wrong else _f(1)


@exact_kernel
def _update(
    joint: Floats, grid: Floats, lens: Floats, blend: Floats, widths: Floats, numbers: Floats,
    censored: bool, first: bool, table: Floats, terms: Terms, priors: Floats,
    live: Flags, means: Floats, covariances: Floats, weights: Floats,
) -> tuple[float, float]:  # fmt: skip
    """See `Source.update`."""
    value, sigma, stretch, shift, junk, late = numbers[:6].astype(_f)
    # The terms' values; their change had the lens not moved; and their change if it is a sigma off.
    design = np.ones((3, numbers.size - 2, CELLS), _f)
    for term in range(_SHAPES + 1, numbers.size - 2):
        design[0, term] = numbers[term + 2]
    work, tally = np.empty((4 + terms.shape[1], CELLS), _f), np.zeros((3, CELLS), _f)
    sums = np.empty((3, CELLS), _f)
    for t in range(joint.shape[0]):
        for k in range(table.shape[0]):
            if live[k, t] and first:
                weights[k, t] = table[k, 0]
            live[k, t] = live[k, t] and _mass(joint, weights, k, t) > _NEGLIGIBLE
        if not live[:, t].any():
            joint[t] = 0
            continue
        share = _f(blend[t])
        _shapes(grid, lens[0, 1, t], -1.0, widths, design[0])
        _shapes(grid, lens[0, 0, t], -1.0, widths, design[1])
        _shapes(grid, lens[0, 1, t], lens[1, 1, t], widths, design[2])
        for term in range(1, _SHAPES + 1):
            for c in range(CELLS):
                design[1, term, c] -= design[0, term, c]
                design[2, term, c] -= design[0, term, c]
                design[0, term, c] += share * design[1, term, c]
        share_sigma, sharper = _f(0.13 if share else 0), _f(share * (1 - share) * (widths[0] > 0))

        sums[:] = 0
        for k in range(table.shape[0]):
            if not live[k, t]:
                continue
            _, scale_sigma, noise, model_error, drift, sign, lobes = table[k]
            used = terms[k, : np.count_nonzero(terms[k] + 1)]
            mean, cov, weight = means[k, t], covariances[k, t], weights[k, t]
            if first:
                _start(priors[k], used, scale_sigma, mean, cov)
                mean[0] += value if widths[0] else 0
            if sign:
                _hold_sign(sign, 50.0, mean, weight)
            cov[0] += _f(drift**2 + shift**2)
            for i in range(used.size):
                cov[i * (i + 3) // 2] += _f(drift**2 * (used[i] > _SHAPES + 1))
            _predict(design, used, mean, cov, work)
            least = _f(sigma**2 + noise**2 + (model_error * stretch) ** 2)
            for c in range(CELLS):
                change, slip = work[1, c], work[2, c]
                # Of two positions in one exposure, the sharper gives most of the contrast.
                residual = value - work[0, c] - sharper * change * change / (_f(4) + abs(change))
                lobe = _f(lobes) * max(mean[0, c] - work[0, c] - _f(1), _f(0))
                blurred = share_sigma * change
                variance = least + slip * slip + blurred * blurred + lobe * lobe
                known = max(work[3, c], _f(0))
                precision = _f(1) / (known + variance)
                timely = (_f(1) - late) * _density(residual, precision, censored)
                tardy = late * _density(residual - (_f(1) - share) * change, precision, censored)
                sums[1, c] += weight[c] * junk
                sums[2, c] += weight[c] * (tardy if tardy < _f(1e9) else _f(0))
                likelihood = timely + tardy + junk
                likelihood = likelihood if likelihood < _f(1e9) else junk  # absurd input overflows
                weight[c] *= likelihood
                # A reading moves the filter less the further out it lies, and the likelier a fault.
                wider = (_f(_DEGREES) + residual * residual * precision) / _f(_DEGREES + 1)
                trust = min(max(_f(2) * timely / likelihood - _f(0.3), _f(0)), _f(1))
                trust = _f(0) if censored and residual > 0 else trust
                work[0, c] = residual
                work[3, c] = trust / (known + variance * max(wider, _f(1)))
            _correct(used.size, work, mean, cov)
            if sign:
                _hold_sign(sign, 1 / 50.0, mean, weight)
            for c in range(CELLS):
                sums[0, c] += weight[c]

        for k in range(table.shape[0]):
            for c in range(CELLS * live[k, t]):
                weights[k, t, c] = max(weights[k, t, c] / sums[0, c], _f(1e-12))
        for row in range(3):
            for c in range(CELLS):
                tally[row, c] += joint[t, c] * sums[row, c]
        for c in range(CELLS):
            joint[t, c] = max(joint[t, c] * sums[0, c], _f(1e-20))
    total = tally[0].sum()
    joint *= _f(1) / total
    return min(tally[1].sum() / total, 1.0), min(tally[2].sum() / total, 1.0)
