"""How a dual pixel shares a ray between its photodiodes, after He et al. 2025."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter

from afcore.checks import check_number
from afcore.frame import Floats

_STRIPS = 256
_REACH = 4.0  # no light lands further from the pixel's middle


@dataclass(frozen=True)
class Microlens:
    """A thin round lens over two photodiodes, in pixel pitches. The first four are the paper's."""

    radius: float = 0.5
    focal_length: float = 1.44
    depth: float = 0.78
    """How far below the microlens the photodiodes lie."""
    diode_width: float = 0.3
    spread: float = 0.06
    """The standard deviation by which diffraction and the diffusion of charge move the light."""

    def __post_init__(self) -> None:
        check_number("the microlens's radius", self.radius, 0.05, 0.5)
        check_number("the microlens's focal length", self.focal_length, 0.1, 100)
        check_number("the photodiodes' depth", self.depth, 0.05, 10)
        check_number("the photodiodes' width", self.diode_width, 0.05, 0.5)
        check_number("the light's spread", self.spread, 0, 1)

    def shares(self, slope: ArrayLike) -> Floats:
        """The light that each view gets, left first, from rays of that slope along the split.

        It is a share of what falls on the whole pixel. The slope is against the microlens's axis.
        The left view takes the rising rays, so that a near subject has a positive disparity.
        """
        walk = self.depth * np.asarray(slope, float)
        edges = (side * self.diode_width - walk for side in (-1, 0, 1))
        start, middle, end = (np.interp(edge, *self._light_before) for edge in edges)
        return np.stack([end - middle, middle - start])

    @cached_property
    def _light_before(self) -> tuple[Floats, Floats]:
        """Places among the photodiodes, and how much of a square-on beam lands before each."""
        # Strips of the pixel: their light under the microlens is bent, and the rest goes straight.
        borders = np.linspace(-0.5, 0.5, _STRIPS + 1)
        middles = (borders[1:] + borders[:-1]) / 2
        under = 2 * np.sqrt(np.maximum(self.radius**2 - middles**2, 0))
        squeeze = max(abs(1 - self.depth / self.focal_length), 1e-6)
        places = np.arange(-_REACH * _STRIPS, _REACH * _STRIPS + 1) / _STRIPS
        before = sum(
            np.interp(places, landings, np.cumsum([0, *light]) / _STRIPS)
            for landings, light in ((borders * squeeze, under), (borders, 1 - under))
        )
        return places, gaussian_filter(before, self.spread * _STRIPS, mode="nearest")
