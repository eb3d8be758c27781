"""Dual-pixel kernels from a profile's ray table, at any place in the field and any defocus."""

import copy
import math
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from afcore.checks import check_number
from afcore.errors import InputError
from afcore.frame import Floats
from afcore.jit import kernel
from afcore.optics.pupil import MAX_BLUR_PX
from afcore.profile import CameraProfile
from afcore.profile.ray_table import RESPONSE_SLOPE, RayTable

Points = NDArray[np.complex128]
"""x + iy."""

AIRY_SIGMA = 0.42  # of the Gaussian nearest to an Airy disc, in wavelengths times F-number
_RAY_SPACING_PX = 0.45
_LEAST_SHARE = 1e-4  # stray light, so that no view is ever quite dark


class TracedSpread:
    """The traced lens at x, y, which run from -1 to 1 over the frame with its split along x.

    Blur is `defocus * profile.blur_px_per_dioptre`, from the best focus on axis. At no blur the
    kernels still hold diffraction and the lens's aberrations, field curvature among them.
    """

    def __init__(self, profile: CameraProfile, x: float = 0.0, y: float = 0.0) -> None:
        if profile.traced is None or profile.pixel_pitch_um is None:
            raise InputError("the profile has no traced lens; make one with `afcore lens export`")
        table, pitch_mm = profile.traced, profile.pixel_pitch_um / 1000
        along, across = table.sensor_mm[:: -1 if profile.split == "vertical" else 1]
        place = complex(check_number("x", x, -1, 1) * along, check_number("y", y, -1, 1) * across)
        landings, slopes, lean = _beam(table, place / math.hypot(along, across))

        tilt, known = slopes.real - lean, np.linspace(-1, 1, len(table.response)) * RESPONSE_SLOPE
        shares = [np.interp(side * tilt, known, table.response) for side in (1, -1)]
        self._shares = np.maximum(shares, _LEAST_SHARE)
        self._areas = _solid_angles(slopes) * np.array(table.wavelength_weights)[:, None, None]
        light = _cell_means(self._shares) * self._areas
        self.light: Floats = light.sum(axis=(1, 2, 3))
        """What each view gets of an even scene, in a unit that is the same all over the field."""

        def centroids(values: Points) -> Points:
            return np.asarray((_cell_means(values) * light).sum(axis=(1, 2, 3)) / self.light)

        # The image of a nearer subject lies behind the sensor, so its rays land short.
        self._landings_px = landings / pitch_mm
        self._per_blur = (
            -slopes * table.depth_mm_per_dioptre / profile.blur_px_per_dioptre / pitch_mm
        )
        in_focus, moving = centroids(self._landings_px), centroids(self._per_blur)
        self._landings_px -= in_focus.mean()
        self._per_blur -= moving.mean()
        self.disparity_per_blur = float((moving[1] - moving[0]).real)
        """How fast the views' centroids part, as a share of the blur diameter."""
        self.offset_px = float((in_focus[1] - in_focus[0]).real)
        """Their distance at no blur."""

        wavelength_um = np.average(table.wavelengths_um, weights=table.wavelength_weights)
        self._airy = _taps(AIRY_SIGMA * wavelength_um * table.f_number / profile.pixel_pitch_um)

    def refocused(self) -> Self:
        """The same, with blur counted from where the views agree here."""
        moved = copy.copy(self)
        blur_px = -self.offset_px / max(self.disparity_per_blur, 0.01)
        moved._landings_px = self._landings_px + blur_px * self._per_blur
        moved.offset_px += blur_px * self.disparity_per_blur
        return moved

    def reach_px(self, blur_px: float | Floats) -> int:
        """How far from their centre the kernels of any of these blurs reach."""
        ends = {float(np.min(blur_px)), float(np.max(blur_px))}
        reach = max(
            np.abs((self._landings_px + end * self._per_blur).view(float)).max() for end in ends
        )
        width = check_number("the traced blur in pixels", 2 * float(reach), 0, MAX_BLUR_PX)
        return math.ceil(width / 2 + 0.5) + len(self._airy) // 2

    def kernels(self, blur_px: float, *, in_focus_blur: bool = True) -> Floats:
        """Left and right kernels, shape (2, n, n) with n odd, each summing to 1.

        `in_focus_blur` adds the pixel's own (sigma 0.5 px).
        """
        reach = self.reach_px(blur_px)
        sums = np.zeros((2 * reach + 1, 2 * reach + 1, 2), np.float32)
        points = self._landings_px + blur_px * self._per_blur + complex(reach, reach)
        _splat(points, self._shares, self._areas, in_focus_blur, sums)
        spread = cv2.sepFilter2D(sums, -1, self._airy, self._airy, borderType=cv2.BORDER_CONSTANT)
        views = np.ascontiguousarray(spread.transpose(2, 0, 1))
        return np.asarray(views / views.sum(axis=(1, 2), keepdims=True))


def _beam(table: RayTable, place: complex) -> tuple[Points, Points, float]:
    """Landings and slopes as x + iy all round the pupil, and the microlens's slope along x."""
    node = abs(place) * (len(table.lean) - 1)
    weights = np.maximum(1 - np.abs(np.arange(len(table.lean)) - node), 0)
    mesh = np.tensordot(weights, table.mesh, 1)
    half = mesh[:, 1::2] + 1j * mesh[:, 0::2]  # outward is real
    outward = place / abs(place) if place else 1
    whole = np.concatenate([half, half[..., -2::-1].conj()], axis=-1) * outward
    return whole[:, 0].copy(), whole[:, 1].copy(), float(weights @ table.lean) * outward.real


def _solid_angles(slopes: Points) -> Floats:
    """The projected solid angle of each cell of the mesh, which is proportional to its light."""
    cosines = slopes / np.hypot(1, np.abs(slopes))
    first, second = (
        cosines[:, 1:, 1:] - cosines[:, :-1, :-1],
        cosines[:, 1:, :-1] - cosines[:, :-1, 1:],
    )
    return np.asarray(np.abs((first.conj() * second).imag) / 2)


def _cell_means(values: NDArray[Any]) -> NDArray[Any]:
    """Over each cell of the mesh, whose outer part is the wider."""
    between = (values[..., 1:] + values[..., :-1]) / 2
    ring = np.arange(values.shape[-2] - 1)[:, None]
    outer = (3 * ring + 2) / (6 * ring + 3)
    return np.asarray(between[..., :-1, :] * (1 - outer) + between[..., 1:, :] * outer)


def _taps(sigma_px: float) -> Floats:
    """A filter of exactly that spread, however much finer than a pixel it is."""
    check_number("diffraction in pixels", sigma_px, 0, 10)
    passes, taps = math.ceil(3 * sigma_px**2), np.ones(1)
    for _ in range(passes):
        side = sigma_px**2 / passes / 2
        taps = np.convolve(taps, [side, 1 - 2 * side, side])
    return taps[taps > 1e-6].astype(np.float32)


@kernel
def _spline(at: float, quadratic: bool) -> tuple[int, tuple[float, float, float]]:
    """The first of three pixels that a ray lands on, and their weights."""
    nearest = math.floor(at + 0.5)
    past = at - nearest
    if quadratic:
        return nearest - 1, (0.5 * (0.5 - past) ** 2, 0.75 - past**2, 0.5 * (0.5 + past) ** 2)
    return nearest - 1, (max(-past, 0.0), 1 - abs(past), max(past, 0.0))


@kernel
def _splat(points: Points, shares: Floats, areas: Floats, quadratic: bool, sums: Floats) -> None:
    """Fill each cell of the mesh with as many rays as its size on the sensor needs."""
    last = sums.shape[0] - 3
    for colour, ring, spoke in np.ndindex(areas.shape):
        cell = points[colour, ring : ring + 2, spoke : spoke + 2]
        outward = math.ceil(abs(cell[1, 0] - cell[0, 0]) / _RAY_SPACING_PX + 1e-9)
        around = math.ceil(abs(cell[1, 1] - cell[1, 0]) / _RAY_SPACING_PX + 1e-9)
        each = areas[colour, ring, spoke] / (outward * around * (ring + 0.5))
        for step in range(outward):
            # Each strip's rays lie at its centre of area, which keeps centroids exact.
            radius = ring + (step + 0.5) / outward
            u = radius - ring + 1 / (12 * outward**2 * radius)
            for turn in range(around):
                v = (turn + 0.5) / around
                blend = ((1 - u) * (1 - v), (1 - u) * v, u * (1 - v), u * v)
                point, left, right = 0j, 0.0, 0.0
                for corner in range(4):
                    i, j = corner // 2, corner % 2
                    point += blend[corner] * cell[i, j]
                    left += blend[corner] * shares[0, colour, ring + i, spoke + j]
                    right += blend[corner] * shares[1, colour, ring + i, spoke + j]
                top, down = _spline(point.imag, quadratic)
                start, along = _spline(point.real, quadratic)
                top, start = min(max(top, 0), last), min(max(start, 0), last)
                for i in range(3):
                    for j in range(3):
                        weight = each * radius * down[i] * along[j]
                        sums[top + i, start + j, 0] += weight * left
                        sums[top + i, start + j, 1] += weight * right
