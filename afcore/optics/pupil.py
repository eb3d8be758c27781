"""The pupil as the two photodiodes of a dual pixel see it, and the kernels that follow."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Protocol, Self

import numpy as np

from afcore.checks import check_number
from afcore.errors import InputError
from afcore.frame import Floats

MAX_BLUR_PX = 1024.0
_SAMPLES = 64
_SOFTNESS_STEP = 1e-5
_SOFTNESS_RANGE = (1e-3, 1e3)


class PointSpread(Protocol):
    """How a lens spreads a point over both views, at one place in its field."""

    @property
    def disparity_per_blur(self) -> float:
        """The distance between the views' centroids, as a share of the blur diameter."""

    def kernels(self, blur_px: float, *, in_focus_blur: bool = True) -> Floats:
        """Left and right kernels, shape (2, n, n) with n odd, each summing to 1."""

    def reach_px(self, blur_px: float | Floats) -> int:
        """How far from their centre the kernels of any of these blurs reach."""


@dataclass(frozen=True, kw_only=True)
class Pupil:
    """A disc whose light is shared between the views by a soft step. Lengths are in its radii."""

    softness: float = 0.6
    """The width of the step: near 0 gives two half discs, 1 about a linear ramp."""
    dip: float = 0.0
    """How much darker the middle is than the rim, from 0 to 1."""
    split_at: float = 0.0
    """Where the step lies along the split. Off centre, the views stop mirroring each other."""
    clipped_by: tuple[float, float] = (0.0, 0.0)
    """The x, y offset between the two stops whose overlap makes a cat's eye off axis."""

    def __post_init__(self) -> None:
        check_number("softness", self.softness, *_SOFTNESS_RANGE)
        check_number("dip", self.dip, -1, 1)
        check_number("split_at", self.split_at, -2, 2)
        check_number("clipped_by", math.hypot(*self.clipped_by), 0, 1.5)

    @property
    def disparity_per_blur(self) -> float:
        """The distance between the views' centroids, as a share of the blur diameter."""
        left, right = _sampled(self, _SAMPLES).sum(axis=1) @ _positions(_SAMPLES)
        return float(right - left) / 2

    def with_disparity_per_blur(self, share: float, *, or_nearest: bool = False) -> Self:
        """This pupil with the softness that gives that `disparity_per_blur`."""

        def excess(softness: float) -> float:
            return replace(self, softness=softness).disparity_per_blur - share

        hardest, softest = _SOFTNESS_RANGE
        if not excess(softest) <= 0 <= excess(hardest):
            if or_nearest:
                return replace(self, softness=hardest if excess(hardest) < 0 else softest)
            raise InputError(
                f"no pupil split gives a disparity of {share:.3g} of the blur diameter; "
                f"the most is {excess(hardest) + share:.3g}"
            )
        # By bisection, since SciPy's solvers would add 30 MB to an emulated board.
        steps = range(math.ceil((softest - hardest) / _SOFTNESS_STEP))
        found = bisect_left(steps, 0.0, key=lambda n: -excess(hardest + n * _SOFTNESS_STEP))
        return replace(self, softness=min(hardest + found * _SOFTNESS_STEP, softest))

    def at(self, x: float, y: float, aspect: float, split_drift: float, cats_eye: float) -> Self:
        """This central pupil as seen from x, y, which run from -1 to 1 over the frame.

        `aspect` is height over width. The split moves by `split_drift` at the side of the frame,
        and the stops part by `cats_eye` in its corners.
        """
        clip = cats_eye / math.hypot(1, aspect)
        return replace(self, split_at=split_drift * x, clipped_by=(clip * x, clip * aspect * y))

    def kernels(self, blur_px: float, *, in_focus_blur: bool = True) -> Floats:
        """Left and right kernels, shape (2, n, n) with n odd, each summing to 1.

        Each ray lands as a B-spline, which keeps centroids exact however small the blur. The cubic
        one stands for the pixel and the lens in focus (sigma 0.58 px). Without `in_focus_blur` it
        is linear, and no blur leaves a picture as it was.
        """
        check_number("blur in pixels", blur_px, -MAX_BLUR_PX, MAX_BLUR_PX)
        samples = _SAMPLES * max(1, math.ceil(abs(blur_px) / _SAMPLES))
        radius = kernel_radius(blur_px)
        landings = _positions(samples) * np.float32(blur_px / 2)
        distance = np.abs(np.arange(-radius, radius + 1, dtype=np.float32)[:, None] - landings)
        spread = np.maximum(1 - distance, 0)
        if in_focus_blur:
            outer = np.maximum(2 - distance, 0)
            spread = (outer * outer * outer - 4 * spread * spread * spread) / 6
        kernels: Floats = spread @ _sampled(self, samples) @ spread.T
        return kernels

    def reach_px(self, blur_px: float | Floats) -> int:
        """How far from their centre the kernels of any of these blurs reach."""
        return kernel_radius(float(np.max(np.abs(blur_px))))


def kernel_radius(blur_px: float) -> int:
    """How many pixels a kernel reaches from its centre."""
    return math.ceil(abs(blur_px) / 2) + 1


def _positions(samples: int) -> Floats:
    return (2 * np.arange(samples, dtype=np.float32) + 1) / samples - 1


@lru_cache(maxsize=64)
def _sampled(pupil: Pupil, samples: int) -> Floats:
    """Each view's share of the light at each point, shape (2, samples, samples)."""
    u = _positions(samples)
    v = u[:, None]
    half_x, half_y = pupil.clipped_by[0] / 2, pupil.clipped_by[1] / 2
    reach = np.maximum(np.hypot(u - half_x, v - half_y), np.hypot(u + half_x, v + half_y))
    light = np.clip((1 - reach) * samples / 2 + 0.5, 0, 1) * (1 - pupil.dip * (1 - reach**2))
    step = np.tanh((u - pupil.split_at) / pupil.softness) * np.float32(0.9999)
    views = np.stack([light * (1 - step), light * (1 + step)])
    shares: Floats = (views / views.sum(axis=(1, 2), keepdims=True)).astype(np.float32)
    return shares
