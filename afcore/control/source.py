"""One source of evidence: the ways in which it may behave, its readings, and its filters."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from afcore.control.filters import CELLS, Flags, Terms, regime_probabilities, update_filters
from afcore.control.timing import BLEND
from afcore.frame import Floats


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
    wander: float = 0.0
    """The drift of the coefficients of every regressor but the first."""


class Reading(NamedTuple):
    """One number from one frame."""

    value: float
    sigma: float
    lens: Floats
    """As from `LensModel.exposure`."""
    stretch: float = 0.0
    drift: float = 0.0
    """How far the constant may have changed since the last reading."""
    regressors: tuple[float, ...] = ()
    censored: bool = False
    """The truth is only known to be below `value`."""
    junk: float = 0.0
    """The probability that it is junk, where the frame itself gives cause for doubt."""
    floor: float = -100.0
    """The value under which a reading would be censored."""
    exposure: float = 0.0
    """The logarithm of a focus value's exposure. Contrast from pixels does not depend on it."""


class Noise(NamedTuple):
    """What a source's coming readings are expected to have, as in `Reading`."""

    sigma: float = math.inf
    drift: float = 0.0
    growth: float = 0.0
    """Added to the sigma for each unit of the value."""
    floor: float = -100.0
    best: float = -100.0
    """The highest value so far."""
    sharing: float = 1.0

    def after(self, reading: Reading, *, peaked: bool) -> "Noise":
        """A peak is surest at its top, and phase in focus."""
        if not peaked:
            growth = reading.sigma / (0.6 + abs(reading.value))
            return self._replace(sigma=0.6 * growth, growth=growth)
        sigma, drift = min(reading.sigma, 1.3 * self.sigma), (self.drift + reading.drift) / 2
        return Noise(sigma, drift, 0.0, reading.floor, max(self.best, reading.value), self.sharing)


class Source:
    """The filters of one source. Its arrays are reused from search to search."""

    def __init__(self, regimes: Sequence[Regime]) -> None:
        shape, size = (len(regimes), BLEND.size), max(len(regime.terms) for regime in regimes)
        self.mean = np.zeros((*shape, size, CELLS), np.float32)
        self.covariance = np.zeros((*shape, size * (size + 1) // 2, CELLS), np.float32)
        self.weight = np.zeros((*shape, 1, CELLS), np.float32)
        """The probability of each regime, given the timing and the position."""
        self._live = np.zeros(shape, np.bool_)
        self._twins = np.zeros(BLEND.size, np.int64)
        self._terms = np.zeros((len(regimes), size), np.int64)
        self._priors = np.zeros((len(regimes), 2, size))
        self.regimes: Sequence[Regime] = ()
        self.reset(regimes, (0, 0, 0), 1)

    def reset(
        self,
        regimes: Sequence[Regime],
        widths: Sequence[float],
        spread: float,
        scale: float = 1.0,
        sharing: float = 1.0,
    ) -> None:
        """Forget all readings. Junk readings fall anywhere in a range `spread` wide.

        Shapes 1 to 3 are dips of these `widths`, or d |d| for a width of 0, and shape 4
        is d itself: the defocus times `scale`. Errors of the lens's position count `sharing` times,
        since that many sources see each of them.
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
        self.widths, self._spread = np.array([*widths, scale], float), spread
        self.noise = Noise(sharing=float(sharing))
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
        the probability that the lens has missed this frame, given each timing and cell, and is
        updated in place.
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
        self.outlier = update_filters(
            joint, floors, grid, reading.lens, BLEND, self.widths, np.array(numbers),
            reading.censored, not self.readings, self.noise.sharing, self._table, self._terms,
            self._priors, late, self._twins, self._live, self.mean, self.covariance, self.weight,
        )  # fmt: skip
        self.readings += 1
        self.last = reading
        self.noise = self.noise.after(reading, peaked=bool(self.widths[0]))

    @property
    def state(self) -> tuple[Terms, Flags, Floats, Terms, Floats, Floats, Floats]:
        """The filters, for a kernel."""
        return (
            self._twins,
            self._live,
            self._table,
            self._terms,
            self.weight,
            self.mean,
            self.covariance,
        )

    def probabilities(self, joint: Floats) -> Floats:
        """Of each regime."""
        return regime_probabilities(joint, self._twins, self._live, self.weight)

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
