"""Kernels that a user has measured, checked and made ready to scale."""

import math
from functools import partial
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from afcore.errors import InputError
from afcore.frame import Floats
from afcore.imaging.deblurring.kernels import KernelGrid
from afcore.io.atomic import PathLike
from afcore.io.kernels import read_kernels

MAX_KERNEL_SIDE_PX = 255
MAX_KERNELS = 1024
_LEAST_DIAMETER_PX = 3.0
_FLOOR_SHARE = 0.03  # of a kernel's peak: what is under it may be only noise
_SHARPENING_ROUNDS = 20
# Shares of the diameter.
_LEAST_DISPARITY = 0.01
_REACH = 0.8
_SMOOTHING = 0.055


class MeasuredKernels:
    """Each view's kernels, measured at one defocus on a grid centred on the upright frame.

    The arrays are (rows, columns, n, n), or (rows * columns, n, n) row by row, or one (n, n).
    """

    def __init__(self, left: ArrayLike, right: ArrayLike) -> None:
        views = _checked(left, "left"), _checked(right, "right")
        if views[0].shape != views[1].shape:
            shapes = f"have shape {views[0].shape}, but the right {views[1].shape}"
            raise InputError(f"the left kernels {shapes}")
        self._grid = views[0].shape[:-2]
        pairs = np.stack(views, axis=-3).reshape(-1, 2, *views[0].shape[-2:])
        centres, diameters = zip(*(_disc(pair.sum(axis=0)) for pair in pairs), strict=True)
        self.blur_px = float(np.median(diameters))
        """The diameter of the blur at which they were measured."""
        if self.blur_px < _LEAST_DIAMETER_PX:
            raise InputError("the kernels are in focus; measure them at a blur of several pixels")
        self._pairs = np.stack(list(map(self._cleaned, pairs, centres)))

    @classmethod
    def load(cls, left: PathLike, right: PathLike) -> Self:
        """From two .npy files."""
        return cls(read_kernels(left), read_kernels(right))

    def field(self, shape: tuple[int, ...], is_vertical: bool) -> KernelGrid:
        """The kernels for a frame of that turned shape."""
        aspect = shape[1] / shape[0] if is_vertical else shape[0] / shape[1]
        grid = self._grid if len(self._grid) == 2 else _squarest_grid(len(self._pairs), aspect)
        pairs = self._pairs.reshape(*grid, *self._pairs.shape[1:])
        if is_vertical:
            pairs = pairs.transpose(1, 0, 2, 4, 3)
        left, right = (ndimage.center_of_mass(view) for view in pairs.sum(axis=(0, 1)))
        down, along = np.abs(np.subtract(right, left))
        if along < max(down, _LEAST_DISPARITY * self.blur_px):
            split = "vertical" if is_vertical else "horizontal"
            raise InputError(f"the left and right kernels do not differ along a {split} split")
        return KernelGrid(pairs, self.blur_px)

    def _cleaned(self, pair: Floats, centre: Floats) -> Floats:
        """Centred, so that nothing moves, and trimmed.

        Measuring rounds a kernel's rim off, and Richardson-Lucy puts it back.
        """
        reach = math.ceil(_REACH * self.blur_px)
        matrix = np.column_stack([np.eye(2), reach - centre[::-1]])
        views = np.ascontiguousarray(pair.transpose(1, 2, 0))
        moved = cv2.warpAffine(views, matrix, (2 * reach + 1,) * 2, flags=cv2.INTER_CUBIC)
        smooth = partial(cv2.GaussianBlur, ksize=(0, 0), sigmaX=_SMOOTHING * self.blur_px)
        sharp = measured = np.maximum(moved, 1e-12)
        for _ in range(_SHARPENING_ROUNDS):
            sharp = np.maximum(sharp * smooth(measured / smooth(sharp)), 1e-12)
        return np.asarray(sharp / sharp.sum(axis=(0, 1))).transpose(2, 0, 1)


def _checked(values: ArrayLike, side: str) -> Floats:
    kernels: Any = np.asarray(values)
    name = f"the {side} kernels"
    if kernels.dtype.kind not in "uif":
        raise InputError(f"{name} must be real numbers, not {kernels.dtype}")
    if not 2 <= kernels.ndim <= 4 or kernels.shape[-1] != kernels.shape[-2] or not kernels.size:
        shapes = "(n, n), (count, n, n) or (rows, columns, n, n)"
        raise InputError(f"{name} must have shape {shapes}, not {kernels.shape}")
    if kernels.shape[-1] > MAX_KERNEL_SIDE_PX or math.prod(kernels.shape[:-2]) > MAX_KERNELS:
        limit = f"{MAX_KERNELS} of {MAX_KERNEL_SIDE_PX} pixels a side"
        raise InputError(f"{name} have shape {kernels.shape}, and the most is {limit}")
    if not np.isfinite(kernels).all():
        raise InputError(f"{name} hold values that are not finite")
    totals = kernels.sum(axis=(-2, -1), keepdims=True, dtype=float)
    if totals.min() <= 0:
        raise InputError(f"one of {name} holds no light")
    return np.asarray(kernels / totals, np.float32)


def _disc(kernel: Floats) -> tuple[Floats, float]:
    """The centroid as row and column, and the diameter of a disc with the same mean radius."""
    light = np.where(kernel > _FLOOR_SHARE * kernel.max(), kernel, 0)
    centre = np.array(ndimage.center_of_mass(light))
    radii = np.hypot(*(np.indices(light.shape) - centre[:, None, None]))
    return centre, float(3 * np.average(radii, weights=light))


def _squarest_grid(count: int, aspect: float) -> tuple[int, int]:
    """The rows and columns whose cells come nearest to square."""
    grids = [(rows, count // rows) for rows in range(1, count + 1) if count % rows == 0]
    return min(grids, key=lambda grid: abs(math.log(grid[0] / grid[1] / aspect)))
