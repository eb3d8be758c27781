"""Small operations on float32 planes, each one or two calls to OpenCV."""

import math
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Plane = NDArray[np.floating[Any]]
"""In float32."""
Pixels = NDArray[Any]
Matrix = NDArray[np.floating[Any]]
"""3x3, acting on (x, y, 1)."""

_STRIP_ROWS, _BAND_COLUMNS = 128, 512
_DEPTHS = {"uint8": cv2.CV_8U, "uint16": cv2.CV_16U, "int16": cv2.CV_16S}


def strips(
    rows: int, margin: int, height: int = _STRIP_ROWS
) -> Iterator[tuple[slice, slice, slice]]:
    """Bands that fit the cache: their rows, those with a margin, and the one within the other."""
    for top in range(0, rows, height):
        bottom, start = min(top + height, rows), max(top - margin, 0)
        padded = slice(start, min(bottom + margin, rows))
        yield slice(top, bottom), padded, slice(top - start, bottom - start)


def in_type(values: Pixels, kind: np.dtype[Any]) -> Pixels:
    """Float32 values rounded and clipped to a pixel type."""
    if kind.kind == "f":
        return values
    return cv2.addWeighted(values, 1, values, 0, 0, dtype=_DEPTHS[kind.name])


def shrunk(plane: Pixels, factor: int) -> Pixels:
    """The mean of each whole block of `factor` squared pixels. `factor` is a power of two."""
    while factor > 1:  # halving is OpenCV's quick case
        rows, columns = (n // 2 for n in plane.shape[:2])
        whole = plane[: 2 * rows, : 2 * columns]
        plane, factor = (
            cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA),
            factor // 2,
        )
    return plane


def enlarged_in_bands(coarse: Plane, shape: tuple[int, ...]) -> Iterator[tuple[slice, Plane]]:
    """A smooth field at that shape, some columns at a time, so that it is never all in memory."""
    rows, columns = shape[:2]
    wide = cv2.resize(coarse, (columns, len(coarse)))
    for band, _, _ in strips(columns, 0, _BAND_COLUMNS):
        yield band, np.asarray(cv2.resize(wide[:, band], (band.stop - band.start, rows)))


def move_along_rows(plane: Plane, shifts_px: Plane) -> None:
    """Move each pixel by a coarse field of shifts, in place. The edges repeat."""
    rows, columns = plane.shape[:2]
    tall = cv2.resize(shifts_px, (shifts_px.shape[1], rows))
    for band, _, _ in strips(rows, 0):
        shifts = cv2.resize(tall[band], (columns, band.stop - band.start))
        y, x = np.meshgrid(*(np.arange(n, dtype=np.float32) for n in shifts.shape), indexing="ij")
        x -= shifts
        plane[band] = cv2.remap(plane[band], x, y, cv2.INTER_LANCZOS4, None, cv2.BORDER_REPLICATE)


def block_to_pixel(factor: float) -> Matrix:
    """From the coordinates of a `shrunk` plane to those of the original."""
    return np.array([[factor, 0, (factor - 1) / 2], [0, factor, (factor - 1) / 2], [0, 0, 1]])


def warped(
    plane: Pixels, to_plane: Matrix, shape: tuple[int, ...], how: int = cv2.INTER_LINEAR
) -> Pixels:
    """The plane sampled where `to_plane` sends each pixel of `shape`. Its edges repeat."""
    flags = how | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(plane, to_plane[:2], shape[1::-1], None, flags, cv2.BORDER_REPLICATE)


def shifted(matrix: Matrix, x: int, y: int) -> Matrix:
    """The same mapping, for a part of the picture that starts at x, y."""
    moved = matrix.copy()
    moved[:, 2] = matrix @ (x, y, 1)
    return moved


def covered(to_plane: Matrix, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Which pixels `to_plane` sends inside a plane of the same shape, to within one."""
    outline = corners((shape[0] + 1, shape[1] + 1)) - [[0.5], [0.5], [0]]
    points = np.rint(16 * (np.linalg.inv(to_plane) @ outline)[:2].T).astype(np.int32)
    inside = np.zeros(shape[:2], np.uint8)
    cv2.fillConvexPoly(inside, points, 1, cv2.LINE_8, 4)
    return inside.view(np.bool_)


def corners(shape: tuple[int, ...]) -> NDArray[np.float64]:
    """The four corner pixels, as columns of (x, y, 1)."""
    right, bottom = shape[1] - 1, shape[0] - 1
    return np.array([[0, right, right, 0], [0, 0, bottom, bottom], [1, 1, 1, 1]], np.float64)


def corner_shift(matrix: Matrix, shape: tuple[int, ...]) -> float:
    """The furthest that the matrix moves any pixel."""
    return float(np.hypot(*((matrix - np.eye(3)) @ corners(shape))[:2]).max())


def smoothed(plane: Plane, sigma: float) -> Plane:
    """Nearly a Gaussian blur, in time that does not grow with `sigma`."""
    if sigma < 3 or min(plane.shape) < 4:
        reach = 2 * math.ceil(2.5 * min(sigma, 3)) + 1
        return np.asarray(cv2.GaussianBlur(plane, (reach, reach), sigma))
    small = smoothed(np.asarray(cv2.pyrDown(plane)), math.sqrt(sigma**2 - 2) / 2)
    return np.asarray(cv2.pyrUp(small, dstsize=plane.shape[::-1]))


def ring(radius: int) -> Pixels:
    """A structuring element: the outline of a circle."""
    outline = np.zeros((2 * radius + 1,) * 2, np.uint8)
    cv2.circle(outline, (radius, radius), radius, 1)
    return outline


def filled(plane: Plane, trust: Plane) -> Plane:
    """The plane where `trust` is 1, and a smooth interpolation of that where it is 0."""
    if max(plane.shape) <= 2:
        around = np.full_like(plane, np.average(plane, weights=trust + 1e-12))
    else:
        support = np.asarray(cv2.pyrDown(trust))
        coarse = filled(cv2.pyrDown(plane * trust) / (support + 1e-12), np.minimum(4 * support, 1))
        around = np.asarray(cv2.pyrUp(coarse, dstsize=plane.shape[::-1]))
    return around + trust * (plane - around)


class GuidedFilter:
    """Smoothing that stops at the edges of a guide (He, Sun and Tang 2010)."""

    def __init__(self, guide: Plane, radius: int, least_step: float) -> None:
        self._box = (2 * radius + 1,) * 2
        self._guide, self._mean = guide, self._blurred(guide)
        variance = self._blurred(guide * guide) - self._mean * self._mean
        self._per_variance = 1 / (variance + least_step**2)

    def __call__(self, plane: Plane) -> Plane:
        mean = self._blurred(plane)
        slope = (self._blurred(plane * self._guide) - mean * self._mean) * self._per_variance
        return self._blurred(slope) * self._guide + self._blurred(mean - slope * self._mean)

    def _blurred(self, plane: Plane) -> Plane:
        return np.asarray(cv2.blur(plane, self._box))
