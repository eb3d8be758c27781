"""The kernels of a camera at any blur and any place in its field."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import cv2
import numpy as np

from afcore.frame import Floats
from afcore.optics import Pupil, kernel_margin, point_spread
from afcore.profile import CameraProfile

KernelsByBlur = Callable[[float], Floats]
"""From a signed blur diameter in pixels to left and right kernels, (2, n, n) with n odd."""

_DRAWN_BLUR_PX = 36.0


class KernelField(Protocol):
    """x and y run from -1 to 1 over the turned frame, whose split lies along its rows."""

    def at(self, x: float, y: float) -> KernelsByBlur:
        """The kernels at one place."""


@dataclass(frozen=True, eq=False)
class KernelGrid:
    """Kernels of one blur, (rows, columns, 2, n, n), blended over the field and scaled."""

    pairs: Floats
    blur_px: float
    coverage: float = 1.0
    """The share of the frame's width and height that the grid covers."""

    def at(self, x: float, y: float) -> KernelsByBlur:
        """The kernels at one place. Beyond the grid they are those of its edge."""
        pair = self.pairs
        for place in (y, x):
            cells = len(pair)
            cell = min(max((place / self.coverage + 1) * cells / 2 - 0.5, 0), cells - 1)
            first, share = int(cell), np.float32(cell % 1)
            pair = (1 - share) * pair[first] + share * pair[min(first + 1, cells - 1)]
        return partial(_scaled, pair, self.blur_px)


@dataclass(frozen=True)
class ProfileKernels:
    """Those that a profile traces, or that follow from its optics and gain."""

    profile: CameraProfile

    def at(self, x: float, y: float) -> KernelsByBlur:
        """The kernels at one place."""
        return partial(point_spread(self.profile, x, y).kernels, in_focus_blur=False)


@dataclass(frozen=True)
class PupilModel:
    """A lens of which nothing was measured, in few enough numbers to fit to one picture."""

    aspect: float
    """The frame's height over its width."""
    softness: float = 0.9
    split_drift: float = 0.0
    radial_stretch: float = 0.0
    """In the corners, the logarithm of the blur's length along the radius over its width."""
    split_at: float = 0.0
    """Where the split lies in the middle of the frame."""
    dip: float = 0.0

    def at(self, x: float, y: float) -> KernelsByBlur:
        """The kernels at one place."""
        pupil = Pupil(softness=self.softness, dip=self.dip)
        pupil = pupil.at(x, y, self.aspect, self.split_drift, cats_eye=0)
        pupil = replace(pupil, split_at=min(max(pupil.split_at + self.split_at, -2), 2))
        pair = pupil.kernels(_DRAWN_BLUR_PX, in_focus_blur=False)
        outward = np.array([x, y * self.aspect]) / math.hypot(1, self.aspect)
        radius = max(math.hypot(*outward), 1e-6)
        stretch = math.expm1(self.radial_stretch * radius)
        linear = np.eye(2) + stretch * np.outer(outward, outward) / radius**2
        side = 2 * kernel_margin(_DRAWN_BLUR_PX * max(1 + stretch, 1)) + 1
        # A split off the middle would move the picture, which no pair can show.
        centre = [pair.sum(axis=(0, axis)) @ np.arange(pair.shape[1]) / 2 for axis in (1, 2)]
        matrix = np.column_stack([linear, side // 2 - linear @ centre])
        pair = np.stack([cv2.warpAffine(view, matrix, (side, side)) for view in pair])
        return partial(_scaled, pair / pair.sum(axis=(1, 2), keepdims=True), _DRAWN_BLUR_PX)


def _scaled(pair: Floats, own_blur_px: float, blur_px: float) -> Floats:
    """Each pixel's light lands as a tent, which keeps centroids in place and leaves no gaps."""
    scale = float(blur_px / own_blur_px)
    landings = (np.arange(pair.shape[1], dtype=np.float32) - pair.shape[1] // 2) * scale
    radius = math.ceil(abs(landings[0])) + 1
    distance = np.abs(np.arange(-radius, radius + 1, dtype=np.float32)[:, None] - landings)
    spread = np.maximum(max(abs(scale), 1) - distance, 0)
    spread /= spread.sum(axis=0)
    kernels: Floats = spread @ pair @ spread.T
    return kernels
