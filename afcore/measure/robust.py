"""Statistics that outliers do not disturb."""

import numpy as np
from numpy.typing import ArrayLike

MAD_TO_SIGMA = 1.4826
"""A normal distribution's standard deviation over its median absolute deviation (MAD)."""


def robust_sigma(residuals: ArrayLike) -> float:
    """The standard deviation of residuals about zero, from their median size."""
    return MAD_TO_SIGMA * float(np.median(np.abs(residuals)))
