"""How a dual pixel shares a ray between its photodiodes, after He et al. 2025."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from afcore.checks import check_number
from afcore.frame import Floats

_PLACES = 512


@dataclass(frozen=True)
class Microlens:
    """A thin round lens over two photodiodes, in pixel pitches. The defaults are the paper's."""

    radius: float = 0.5
    focal_length: float = 1.44
    depth: float = 0.78
    """How far below the microlens the photodiodes lie."""
    diode_width: float = 0.3

    def __post_init__(self) -> None:
        check_number("the microlens's radius", self.radius, 0.05, 0.5)
        check_number("the microlens's focal length", self.focal_length, 0.1, 100)
        check_number("the photodiodes' depth", self.depth, 0.05, 10)
        check_number("the photodiodes' width", self.diode_width, 0.05, 0.5)

    def shares(self, slope: ArrayLike) -> Floats:
        """The light that each view gets, left first, from rays of that slope along the split.

        It is a share of what falls on the whole pixel. The slope is against the microlens's axis.
        The left view takes the rising rays, so that a near subject has a positive disparity.
        """
        # Strips of the pixel: their light under the microlens is bent, and the rest goes straight.
        place = (np.arange(_PLACES) + 0.5) / _PLACES - 0.5
        under = 2 * np.sqrt(np.maximum(self.radius**2 - place**2, 0))
        squeeze = max(abs(1 - self.depth / self.focal_length), 1e-6)

        def light_before(edge: Floats) -> Floats:
            ends = place + 0.5 / _PLACES
            bent = np.interp(edge, ends * squeeze, np.cumsum(under), left=0)
            return np.asarray(bent + np.interp(edge, ends, np.cumsum(1 - under), left=0)) / _PLACES

        walk = self.depth * np.asarray(slope, float)
        start, middle, end = (light_before(side * self.diode_width - walk) for side in (-1, 0, 1))
        return np.stack([end - middle, middle - start])
