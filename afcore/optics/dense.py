"""Rendering a different blur at every pixel, in time that does not depend on its size.

After Pan et al. 2021: each half of a square aperture is splatted as its four corners, and a
summed-area table fills it in. Occlusion is not modelled here; `render_layers` does that.
"""

import math

import cv2
import numpy as np

from afcore.checks import check_number
from afcore.errors import InputError
from afcore.frame import Floats
from afcore.jit import kernel
from afcore.optics.pupil import MAX_BLUR_PX

_SIDE_PER_DIAMETER = math.sqrt(3) / 2  # a square with the disc's second moment
_LEAST_SIDE_PX = 0.01
_IN_FOCUS = np.array([1, 4, 1], np.float32) / 6


def render_dense(
    light: Floats, blur_px: Floats, disparity_per_blur: float, in_focus_blur: bool = True
) -> Floats:
    """The left and right views, stacked, of `light`: (rows, columns) or with channels last."""
    if blur_px.shape != light.shape[:2]:
        raise InputError(f"the blur map is {blur_px.shape}, but the picture is {light.shape[:2]}")
    largest = check_number("blur in pixels", float(np.abs(blur_px).max()), 0, MAX_BLUR_PX)
    half_apart = _SIDE_PER_DIAMETER / 2
    own_share = (1 + check_number("disparity", disparity_per_blur, 0, half_apart) / half_apart) / 2

    # Render a plane of ones too, to normalise the light where neighbours' blurs differ.
    planes = np.dstack([light, np.ones(blur_px.shape, np.float32)]).astype(np.float32, copy=False)
    pad = math.ceil(largest / 2) + 3
    sums = np.zeros((2, planes.shape[0] + 2 * pad, planes.shape[1] + 2 * pad, planes.shape[2]))
    _splat(planes, (blur_px * _SIDE_PER_DIAMETER).astype(np.float32), pad, sums)
    del planes  # these arrays set an emulated board's peak memory
    views = sums[:, pad:-pad, pad:-pad].astype(np.float32)
    del sums
    crosstalk = (1 - own_share) * views[::-1]
    views *= own_share
    views += crosstalk
    views = (views[..., :-1] / np.maximum(views[..., -1:], 1e-12)).reshape(2, *light.shape)
    if in_focus_blur:
        views = np.stack([cv2.sepFilter2D(view, -1, _IN_FOCUS, _IN_FOCUS) for view in views])
    result: Floats = views
    return result


@kernel
def _corner(at: float) -> tuple[int, tuple[float, float, float]]:
    """Quadratic B-spline weights: once summed, an edge that sits exactly at `at`."""
    cell = math.floor(at)
    part = at - cell
    return cell, (0.5 * (1 - part) ** 2, 0.5 + part * (1 - part), 0.5 * part**2)


@kernel
def _splat(planes: Floats, sides: Floats, pad: int, sums: Floats) -> None:
    rows, columns, channels = planes.shape
    for y in range(rows):
        for x in range(columns):
            side = math.copysign(max(abs(float(sides[y, x])), _LEAST_SIDE_PX), sides[y, x])
            density = 2 / (side * side)
            for half in range(2):
                for corner in range(4):
                    below, after = corner // 2, corner % 2
                    top, down = _corner(y + pad + (below - 0.5) * side)
                    left, along = _corner(x + pad + (half + after - 1) * side / 2)
                    signed = density if below == after else -density
                    for channel in range(channels):
                        value = signed * planes[y, x, channel]
                        for i in range(3):
                            for j in range(3):
                                sums[half, top + i, left + j, channel] += value * down[i] * along[j]
    for half in range(2):
        for y in range(1, sums.shape[1]):
            for x in range(1, sums.shape[2]):
                for channel in range(channels):
                    sums[half, y, x, channel] += sums[half, y, x - 1, channel]
            sums[half, y] += sums[half, y - 1]
