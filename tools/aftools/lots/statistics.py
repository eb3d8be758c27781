"""Process capability and drift of one measurement."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from afcore.frame import Floats

_Z_95 = 1.959964
_LEAST_FOR_DRIFT = 5


class Capability(NamedTuple):
    """From the sample's mean and standard deviation. Each is None where it has no meaning."""

    mean: float
    sigma: float | None = None
    cp: float | None = None
    cpk: float | None = None
    cpk_interval: tuple[float, float] | None = None
    """95%, by Bissell's approximation."""


class Drift(NamedTuple):
    """A straight line through the readings, in the order of testing."""

    change: float
    """From the first unit to the last."""
    p_value: float


def capability(values: Floats, low: float | None, high: float | None) -> Capability:
    """Cpk is the distance from the mean to the nearer limit, over three standard deviations."""
    mean = float(values.mean())
    if values.size < 2:
        return Capability(mean)
    sigma = float(values.std(ddof=1)) if np.ptp(values) else 0.0
    margins = [side * (limit - mean) for side, limit in ((-1, low), (1, high)) if limit is not None]
    if not (sigma and margins):
        return Capability(mean, sigma)
    cpk = min(margins) / (3 * sigma)
    cp = sum(margins) / (6 * sigma) if len(margins) == 2 else None
    reach = _Z_95 * math.sqrt(1 / (9 * values.size) + cpk**2 / (2 * (values.size - 1)))
    return Capability(mean, sigma, cp, cpk, (cpk - reach, cpk + reach))


def drift(values: Floats) -> Drift | None:
    """The least-squares trend, and the two-sided t test of its slope."""
    if values.size < _LEAST_FOR_DRIFT or not np.ptp(values):
        return None
    x, y = np.linspace(-0.5, 0.5, values.size), values - values.mean()
    change, freedom = float(x @ y / (x @ x)), values.size - 2
    error = math.sqrt(np.sum((y - change * x) ** 2) / freedom / (x @ x))
    return Drift(change, 2 * float(stdtr(freedom, -abs(change) / error)) if error else 0.0)
