"""Robust least squares with Cauchy weights, and smooth surfaces over the frame."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from afcore.calibration.results import Estimate, UnsupportedError
from afcore.frame import Floats
from afcore.measure.robust import MAD_TO_SIGMA
from afcore.profile.keys import FieldMap

_CAUCHY_SIGMAS = 2.4  # 95% efficient on Gaussian noise
_ROUNDS = 8
_TILES_PER_TERM = 3
# Powers of x and y. Gain is mostly even about the middle, and the views' imbalance odd.
_PLANE = ((0, 0), (1, 0), (0, 1))
_BOWL = (*_PLANE, (2, 0), (0, 2), (1, 1))
_SURFACES = (
    _PLANE[:1],
    _PLANE,
    _BOWL,
    (*_BOWL, (3, 0), (1, 2), (2, 1), (0, 3), (4, 0), (0, 4), (2, 2)),
)


class Solution(NamedTuple):
    """A linear fit."""

    coefficients: Floats
    covariance: Floats
    scatter: float
    """The robust size of a residual whose weight is 1."""

    def estimate(self, term: int) -> Estimate:
        """One coefficient."""
        return Estimate(float(self.coefficients[term]), float(np.sqrt(self.covariance[term, term])))


class Surface(NamedTuple):
    """A smooth field, at each tile and in the middle of the frame."""

    values: Floats
    centre: Estimate


def robust_scatter(residuals: Floats) -> float:
    """The standard deviation that the median residual implies."""
    return MAD_TO_SIGMA * float(np.median(np.abs(residuals))) + 1e-12


def outlier_weights(residuals: Floats, scatter: float) -> Floats:
    """Cauchy weights: near 1 for ordinary residuals, and near 0 for outliers."""
    return np.asarray(1 / (1 + (residuals / (_CAUCHY_SIGMAS * scatter)) ** 2))


def solve(design: Floats, values: Floats, weights: ArrayLike = 1.0) -> Solution:
    """Fit `design @ coefficients` to `values`. The covariance comes from the residuals."""
    root = np.sqrt(np.broadcast_to(np.asarray(weights, float), values.shape))
    design, values = design * root[:, None], values * root
    count, terms = design.shape
    trust = np.ones(count)
    for _ in range(_ROUNDS):
        inverse = np.linalg.pinv(design.T @ (design * trust[:, None]))
        coefficients = inverse @ (design.T @ (trust * values))
        residuals = values - design @ coefficients
        scatter = robust_scatter(residuals) * np.sqrt(count / max(count - terms, 1))
        trust = outlier_weights(residuals, scatter) if count > terms + 2 else trust
    return Solution(coefficients, inverse * scatter**2, float(scatter))


def mean_of(values: ArrayLike, sigmas: ArrayLike) -> Estimate:
    """The mean of repeats, with the larger of the errors that they claim and that they show."""
    repeats = np.asarray(values, float)
    shown = repeats.var(ddof=1) if repeats.size > 1 else 0.0
    variance = max(shown, np.mean(np.square(sigmas))) / repeats.size
    return Estimate(float(repeats.mean()), float(np.sqrt(variance)))


def fit_plane(values: Floats) -> Solution:
    """The middle's value, and the rise from there to the right edge and to the bottom edge."""
    known = np.isfinite(values)
    design = _design(values.shape, _PLANE)[known]
    if known.sum() < 2 * len(_PLANE) or np.linalg.matrix_rank(design) < len(_PLANE):
        raise UnsupportedError("too few parts of the frame show detail")
    return solve(design, values[known])


def fit_surface(values: Floats, weights: Floats) -> Surface:
    """Fit a polynomial of the degree that the tiles support. Tiles of no weight are filled in."""
    known = np.isfinite(values) & (weights > 0)
    count = int(known.sum())
    if count < min(values.size, _TILES_PER_TERM):
        raise UnsupportedError("too few parts of the frame show detail")
    candidates = []
    for powers in _SURFACES:
        design = _design(values.shape, powers)
        if len(powers) == 1 or (
            count >= _TILES_PER_TERM * len(powers)
            and np.linalg.matrix_rank(design[known]) == len(powers)
        ):
            candidates.append((design, solve(design[known], values[known], weights[known])))

    def information_criterion(candidate: tuple[Floats, Solution]) -> float:
        design, solution = candidate
        residuals = (values - design @ solution.coefficients)[known] * np.sqrt(weights[known])
        trust = outlier_weights(residuals, candidates[-1][1].scatter)
        return float(-(_CAUCHY_SIGMAS**2) * np.log(trust).sum() + design.shape[-1] * np.log(count))

    # Too low a degree would bias the middle, so choose between the two highest.
    design, solution = min(candidates[-2:], key=information_criterion)
    # A polynomial extrapolates badly, so clamp it to the range of the tiles.
    smooth = np.clip(design @ solution.coefficients, values[known].min(), values[known].max())
    return Surface(smooth, solution.estimate(0))


def as_field_map(values: Floats) -> FieldMap:
    """Rounded, for a profile."""
    return tuple(tuple(round(float(cell), 4) for cell in row) for row in values)


def _design(shape: tuple[int, ...], powers: tuple[tuple[int, int], ...]) -> Floats:
    y, x = np.meshgrid(*((np.arange(n) + 0.5) * 2 / n - 1 for n in shape), indexing="ij")
    return np.stack([x**across * y**down for across, down in powers], axis=-1)
