"""The views' mean and difference, balanced more finely than other imaging needs.

An imbalance of a thousandth looks like a slope of the reflection, and adds up across the frame.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.polynomial.legendre import legvander2d

from afcore.frame import Floats
from afcore.imaging.planes import Plane, smoothed
from afcore.imaging.reflections.bands import in_cells, slope

_CELLS_A_SIDE = 24
_LEAST_CELL_PX = 8
_DEGREES = (0, 1, 2, 3, 4, 6, 8)
_COST_PER_TERM = 12.0
_LEAST_ERROR = 3e-4
_LIKELY_DISPARITY_PX = 1.5


@dataclass(frozen=True, eq=False)
class Views:
    """Of one channel."""

    both: Plane
    """The mean."""
    difference: Plane
    """Left minus right, less the imbalance."""
    imbalance_terms: int
    """How many numbers the imbalance took. Each may have swallowed some of the reflection."""

    @staticmethod
    def of(left: Plane, right: Plane) -> "Views":
        """The imbalance is the simplest polynomial that suits the parts where both are plain."""
        both, difference = (left + right) / 2, left - right
        side = max(math.isqrt(both.size) // _CELLS_A_SIDE, _LEAST_CELL_PX)
        light, excess = smoothed(both, 4), smoothed(difference, 4)
        floor = 1e-3 * max(float(light.mean()), 1e-6)
        detail = excess - light * smoothed(excess, side) / np.maximum(smoothed(light, side), floor)
        level = np.maximum(in_cells(light, side), floor)
        doubt = in_cells(detail**2, side) - in_cells(detail, side) ** 2
        doubt += (_LIKELY_DISPARITY_PX * in_cells(slope(light), side)) ** 2
        ratio, variance = in_cells(excess, side) / level, np.abs(doubt) / level**2 + _LEAST_ERROR**2
        fits = (_robust_fit(ratio, variance, degree) for degree in _DEGREES)
        _, terms, imbalance = min(fits, key=lambda fit: fit[0])
        difference -= both * cv2.resize(imbalance, both.shape[::-1])
        return Views(both, difference, terms)


def _robust_fit(values: Floats, variances: Floats, degree: int) -> tuple[float, int, Plane]:
    """The cost, number of terms and values of a polynomial, under Student's errors."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in values.shape), indexing="ij")
    degrees = np.add.outer(*[np.arange(degree + 1)] * 2).ravel()
    terms = legvander2d(y.ravel(), x.ravel(), (degree, degree))[:, degrees <= degree]
    count, scales = terms.shape[1], 2 * variances.ravel()
    errors = np.full(values.size, 1e-4)
    for _ in range(12):
        weighted = terms.T / (scales + errors)
        fitted = terms @ np.linalg.solve(
            weighted @ terms + np.eye(count), weighted @ values.ravel()
        )
        errors = (values.ravel() - fitted) ** 2
    cost = 1.5 * np.log1p(errors / scales).sum() + _COST_PER_TERM * count
    return float(cost), count, fitted.reshape(values.shape).astype(np.float32)
