"""Joint deconvolution of one tile's two views at one blur, by ADMM.

The prior is total variation whose weight falls where the tile is busy, so texture survives and flat
parts lose their noise. Pixels that the blur cannot explain, as across a depth edge, lose their say
instead of ringing. Spectra are in OpenCV's packed form, whose transforms are the quickest.
"""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from afcore.frame import Floats
from afcore.imaging.planes import Plane
from afcore.jit import kernel

_ROUNDS = 12
_REWEIGHTED_ROUNDS = (1, 3, 6, 9)
_VIEW_PULL = np.float32(0.25)  # ADMM's two penalties
_SLOPE_PULL_PER_SPARSITY = 0.14
_RELAXATION = np.float32(1.6)
# The prior's weights at these blurs. Small kernels pass more of the noise.
_PRIOR_BLURS_PX = (4, 10, 18)
_SPARSITIES = (0.4, 0.2, 0.09)
_CURVATURES = (0.005, 0.003, 0.001)
# In units of the noise.
_FLAT_SLOPE = 0.3
_OUTLIER = 3.0
_BUSY_COST = 0.2
_LAPLACIAN = np.array([[[0, -1, 0], [-1, 4, -1], [0, -1, 0]]], np.float32)


@dataclass(frozen=True, eq=False)
class Tile:
    """A square of the picture, in units of its noise."""

    views: Floats
    """(2, n, n)."""
    say: Plane
    """Each pixel's weight, 0 outside the picture."""
    clipped: Plane
    """1 where the true light may be more than the views show, otherwise 0."""

    def residual(self, fitted: Floats) -> Plane:
        """The mean weighted square error about each pixel."""
        errors = np.square(self.views - fitted)
        weighted = (errors[0] + errors[1]) * self.say * (1 - self.clipped) / 2
        return np.asarray(cv2.blur(weighted, (5, 5)))


def deconvolved(tile: Tile, kernels: Floats, blur_px: float) -> tuple[Plane, Plane]:
    """The sharp scene, and what it costs at each pixel in residual and in prior."""
    views, size = tile.views.copy(), len(tile.say)
    blurs = _spectra(kernels, size)
    sparsity, curvature = (
        float(np.interp(abs(blur_px), _PRIOR_BLURS_PX, weights))
        for weights in (_SPARSITIES, _CURVATURES)
    )
    to_scene = _inverse_filters(blurs, _SLOPE_PULL_PER_SPARSITY * sparsity, curvature)
    # The rim saw scene beyond the tile, which the transform would take from the other side.
    rim = min(math.ceil(0.6 * abs(blur_px)) + 1, size // 8)
    tile = Tile(views, np.pad(tile.say[rim:-rim, rim:-rim], rim), tile.clipped)

    scene = (views[0] + views[1]) / 2
    fitted = _blurred(cv2.dft(scene), blurs)
    targets = fitted + (views - fitted) * np.minimum(tile.say, 1)
    view_duals, slopes = np.zeros_like(views), np.zeros((4, size, size), np.float32)
    weights, limits, pushes = tile.say, np.zeros_like(scene), np.zeros_like(scene)
    for turn in range(_ROUNDS):
        if turn in _REWEIGHTED_ROUNDS:
            limits = 1 / (_SLOPE_PULL_PER_SPARSITY * (_busyness(scene) + _FLAT_SLOPE))
            _rebalance(tile, fitted)
            if turn > 1:
                weights = tile.say / (1 + tile.residual(fitted) / _OUTLIER**2)
        if turn:  # the first is a Wiener filter
            _pull_views(views, fitted, weights, tile.clipped, targets, view_duals)
            _shrink_slopes(scene, limits, slopes, pushes)
        wishes = zip((*(targets - view_duals), pushes), to_scene, strict=True)
        spectrum = sum(cv2.mulSpectrums(cv2.dft(wish), gain, 0) for wish, gain in wishes)
        scene, fitted = _plane(spectrum), _blurred(spectrum, blurs)
    residual = _OUTLIER**2 * np.log1p(tile.residual(fitted) / _OUTLIER**2)
    return scene, residual + _BUSY_COST * np.log1p(_busyness(scene) / _FLAT_SLOPE)


def _rebalance(tile: Tile, fitted: Floats) -> None:
    """Even out the broad difference between the views that the blur does not explain."""
    (left, right), window = tile.views - fitted, (len(tile.say) // 4,) * 2
    excess = cv2.blur((left - right) * tile.say, window) / (2 * cv2.blur(tile.say, window) + 1e-3)
    tile.views[0] -= excess
    tile.views[1] += excess


def _plane(spectrum: Any) -> Plane:
    return np.asarray(cv2.idft(spectrum, flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE))


def _blurred(spectrum: Any, blurs: list[Plane]) -> Floats:
    return np.array([_plane(cv2.mulSpectrums(spectrum, blur, 0)) for blur in blurs])


def _spectra(kernels: Floats, size: int) -> list[Plane]:
    steps = (np.arange(kernels.shape[1]) - kernels.shape[1] // 2) % size
    wrapped = np.zeros((len(kernels), size, size), np.float32)
    wrapped[:, steps[:, None], steps] = kernels
    return [np.asarray(cv2.dft(plane)) for plane in wrapped]


def _inverse_filters(blurs: list[Plane], slope_pull: float, curvature: float) -> list[Any]:
    """From what each view and the slopes wish for, to the scene that suits them best."""
    size = len(blurs[0])
    (one,), (laplacian,) = _spectra(np.ones((1, 1, 1)), size), _spectra(_LAPLACIAN, size)
    total = slope_pull * laplacian + curvature * laplacian**2
    for blur in blurs:
        total += _VIEW_PULL * cv2.mulSpectrums(blur, blur, 0, conjB=True)
    inverse = np.divide(1, total, out=np.zeros_like(one), where=one > 0.5)  # the real parts
    views = [cv2.mulSpectrums(_VIEW_PULL * inverse, blur, 0, conjB=True) for blur in blurs]
    return [*views, slope_pull * inverse]


def _busyness(scene: Plane) -> Plane:
    along, down = (cv2.Sobel(scene, -1, x, 1 - x, ksize=1, scale=0.5) for x in (1, 0))
    return np.asarray(cv2.blur(cv2.magnitude(along, down), (7, 7)))


@kernel
def _pull_views(
    views: Floats, fitted: Floats, weights: Plane, clipped: Plane, targets: Floats, duals: Floats
) -> None:
    """Move the blurred scene towards the views, each pixel as far as its weight says."""
    for side in range(2):
        for y in range(views.shape[1]):
            for x in range(views.shape[2]):
                last, seen = targets[side, y, x], views[side, y, x]
                guess = last + _RELAXATION * (fitted[side, y, x] - last) + duals[side, y, x]
                weight = weights[y, x] - weights[y, x] * clipped[y, x] * np.float32(guess > seen)
                step = (guess - seen) * weight / (weight + _VIEW_PULL)
                targets[side, y, x], duals[side, y, x] = guess - step, step


@kernel
def _shrink_slopes(scene: Plane, limits: Plane, slopes: Floats, pushes: Plane) -> None:
    """Update the sparse slopes along and down, then their duals, and find how they push."""
    size = len(scene)
    for y in range(size - 1):
        for x in range(size - 1):
            along, down = slopes[0, y, x], slopes[1, y, x]
            along += _RELAXATION * (scene[y, x + 1] - scene[y, x] - along) + slopes[2, y, x]
            down += _RELAXATION * (scene[y + 1, x] - scene[y, x] - down) + slopes[3, y, x]
            lost = limits[y, x] / max(math.sqrt(along * along + down * down), limits[y, x])
            slopes[0, y, x], slopes[2, y, x] = along - along * lost, along * lost
            slopes[1, y, x], slopes[3, y, x] = down - down * lost, down * lost
    for y in range(size):
        for x in range(size):
            pushes[y, x] = slopes[2, y, x] + slopes[3, y, x] - slopes[0, y, x] - slopes[1, y, x]
            pushes[y, x] += slopes[1, y - 1, x] - slopes[3, y - 1, x]
        for x in range(size - 1):
            pushes[y, x + 1] += slopes[0, y, x] - slopes[2, y, x]
