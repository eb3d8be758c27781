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
from afcore.jit import inline_kernel, lean_kernel
from afcore.optics.pupil import MAX_BLUR_PX

_SIDE_PER_DIAMETER = math.sqrt(3) / 2  # a square with the disc's second moment
_LEAST_SIDE_PX = 0.01
_IN_FOCUS = np.array([1, 4, 1], np.float32) / 6

_Edge = tuple[np.uint64, tuple[float, float, float]]
"""The first of three cells, and their weights."""


def render_dense(
    light: Floats, blur_px: Floats, disparity_per_blur: float, in_focus_blur: bool = True
) -> Floats:
    """The left and right views, stacked, of `light`: (rows, columns) or with channels last."""
    if blur_px.shape != light.shape[:2]:
        raise InputError(f"the blur map is {blur_px.shape}, but the picture is {light.shape[:2]}")
    largest = check_number("blur in pixels", float(np.abs(blur_px).max()), 0, MAX_BLUR_PX)
    half_apart = _SIDE_PER_DIAMETER / 2
    own_share = (1 + check_number("disparity", disparity_per_blur, 0, half_apart) / half_apart) / 2

    rows, columns = blur_px.shape
    sides, pad = (blur_px * _SIDE_PER_DIAMETER).astype(np.float32), math.ceil(largest / 2) + 3
    sums = np.empty((2, rows + 2 * pad, columns + 2 * pad))

    def spread(plane: Floats) -> Floats:
        views = np.empty((2, rows, columns), np.float32)
        _splat(np.ascontiguousarray(plane, np.float32), sides, pad, sums)
        _integrate(sums, pad, own_share, views)
        return views

    # A plane of ones normalises the light where neighbours' blurs differ.
    total = spread(np.ones_like(sides))
    np.maximum(total, 1e-12, out=total)

    def render(plane: Floats) -> Floats:
        views = spread(plane)
        views /= total
        for view in views if in_focus_blur else ():
            cv2.sepFilter2D(view, -1, _IN_FOCUS, _IN_FOCUS, dst=view)
        return views

    if light.ndim == 2:
        return render(light)
    return np.stack([render(plane) for plane in np.moveaxis(light, -1, 0)], axis=-1)


@inline_kernel
def _edge(at: float) -> _Edge:
    """Quadratic B-spline weights: once summed, an edge that sits exactly at `at`."""
    cell = math.floor(at)
    part = at - cell
    return np.uint64(cell), (0.5 * (1 - part) ** 2, 0.5 + part * (1 - part), 0.5 * part**2)


@inline_kernel
def _add_corner(sums: Floats, down: _Edge, along: _Edge, value: float) -> None:
    for i in range(3):
        row, share = sums[down[0] + np.uint64(i)], value * down[1][i]
        for j in range(3):
            row[along[0] + np.uint64(j)] += share * along[1][j]


@lean_kernel
def _splat(plane: Floats, sides: Floats, pad: int, sums: Floats) -> None:
    """Replace `sums[half]` by the corners of every pixel's half of the aperture."""
    sums[:] = 0
    for y in range(plane.shape[0]):
        for x in range(plane.shape[1]):
            if plane[y, x] == 0:
                continue
            side = math.copysign(max(abs(np.float64(sides[y, x])), _LEAST_SIDE_PX), sides[y, x])
            value = 2 * plane[y, x] / (side * side)
            top, bottom = _edge(y + pad - side / 2), _edge(y + pad + side / 2)
            left = _edge(x + pad - side / 2)
            for half in range(2):
                right = _edge(x + pad + half * side / 2)
                _add_corner(sums[half], top, left, value)
                _add_corner(sums[half], top, right, -value)
                _add_corner(sums[half], bottom, left, -value)
                _add_corner(sums[half], bottom, right, value)
                left = right


@lean_kernel
def _integrate(sums: Floats, pad: int, own_share: float, views: Floats) -> None:
    """Sum the corners into areas, and give each view its share of both halves."""
    for y in range(1, pad + views.shape[1]):
        first = second = 0.0
        for x in range(np.uint64(sums.shape[2])):
            first, second = first + sums[0, y, x], second + sums[1, y, x]
            sums[0, y, x], sums[1, y, x] = sums[0, y - 1, x] + first, sums[1, y - 1, x] + second
        for half in range(2 if y >= pad else 0):
            own, other = sums[half, y, pad:], sums[1 - half, y, pad:]
            for x in range(views.shape[2]):
                views[half, y - pad, x] = own_share * own[x] + (1 - own_share) * other[x]
