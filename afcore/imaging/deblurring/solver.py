"""Joint deconvolution of one tile's two views at one blur, by ADMM.

The prior is total variation whose weight falls where the tile is busy, so texture survives and flat
parts lose their noise. Pixels that the blur cannot explain, as across a depth edge, lose weight
instead of ringing. Spectra are in OpenCV's packed form, whose transforms are the quickest.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from afcore.frame import Floats
from afcore.imaging.planes import Plane
from afcore.jit import kernel

_ROUNDS = 12
_WARM_ROUNDS = (9, 4)  # for one pair, and for two: a frame must not cost more than a still
_REWEIGHTED_ROUNDS = (1, 3, 6, 9)
_VIEW_PULL = np.float32(0.25)  # ADMM's two penalties
_SLOPE_PULL_PER_SPARSITY = 0.14
_RELAXATION = np.float32(1.6)
# The prior's weights at these blurs. Small kernels pass more of the noise.
_PRIOR_BLURS_PX = (4, 10, 18)
_SPARSITIES = (0.4, 0.2, 0.09)
_CURVATURES = (0.005, 0.003, 0.001)
# In a clip. Each `_FALL` is a power, and the energy is in units of the noise.
_SPARSITY_FALL, _CURVATURE_FALL, _SLOPE_PULL_FALL = 0.05, 1.5, 0.2
_USUAL_CURVATURE_ENERGY, _ENERGY_FALL = 1.5, 1.3
_MOST_CURVATURE_SHARE = 2.0
# In units of the noise.
_FLAT_SLOPE = 0.3
_OUTLIER = 3.0
_BUSY_COST = 0.2
_LAPLACIAN = np.array([[[0, -1, 0], [-1, 4, -1], [0, -1, 0]]], np.float32)


@dataclass(frozen=True, eq=False)
class Tile:
    """A square of the picture: one pair of views, or one for each lens position of a clip."""

    views: Floats
    """(pairs, 2, n, n), each pair in units of its own noise."""
    gains: Floats
    """(pairs,), from the scene's units to each pair's. Their squares sum to 1."""
    weights: Floats
    """(pairs, n, n), 0 outside the picture."""
    clipped: Plane
    """1 where the true light may be more than the views show, otherwise 0."""
    frames: float = 1.0
    """How many frames were averaged into the views."""
    start: Plane | None = None
    """The previous frame's result, from which fewer rounds suffice."""

    def residuals(self, fitted: Floats) -> Floats:
        """Each pair's mean weighted square error about each pixel."""
        errors = np.square(self.views - fitted)
        weighted = (errors[:, 0] + errors[:, 1]) * self.weights * (1 - self.clipped) / 2
        return np.array([cv2.blur(plane, (5, 5)) for plane in weighted])


def deconvolved(tile: Tile, kernels: Floats, blur_px: float) -> tuple[Plane, Plane]:
    """The sharp scene, and what it costs at each pixel in residual and in prior.

    `kernels` are (pairs, 2, m, m), and `blur_px` is the widest of them.
    """
    views, size, gains = tile.views.copy(), len(tile.clipped), tile.gains[:, None, None, None]
    blurs = _spectra((gains * kernels).reshape(-1, *kernels.shape[2:]), size)
    sparsity, curvature = _prior_weights(tile, blur_px)
    slope_pull = _SLOPE_PULL_PER_SPARSITY * sparsity * tile.frames**-_SLOPE_PULL_FALL
    to_scene = _inverse_filters(blurs, slope_pull, curvature)
    # The rim saw scene beyond the tile, which the transform would take from the other side.
    rim = min(math.ceil(0.6 * abs(blur_px)) + 1, size // 8)
    weights = np.pad(tile.weights[:, rim:-rim, rim:-rim], ((0, 0), (rim, rim), (rim, rim)))
    tile = replace(tile, views=views, weights=weights)

    scene = (gains * views).sum(axis=(0, 1)) / 2 if tile.start is None else tile.start
    fitted = _blurred(cv2.dft(scene), blurs)
    targets = fitted + (views - fitted) * np.minimum(weights, 1)[:, None]
    view_duals, slopes = np.zeros_like(views), np.zeros((4, size, size), np.float32)
    limits, pushes = np.zeros_like(scene), np.zeros_like(scene)
    turns = range(_ROUNDS)
    if tile.start is not None:
        turns = range(1, 1 + _WARM_ROUNDS[len(views) - 1])
        slopes[0, :-1, :-1], slopes[1, :-1, :-1] = np.diff(scene[:-1]), np.diff(scene.T[:-1]).T
    for turn in turns:
        if turn in _REWEIGHTED_ROUNDS:
            limits = sparsity / (slope_pull * (_busyness(scene) + _FLAT_SLOPE))
            if tile.start is None or turn == 1:
                _rebalance(tile, fitted)
            if turn > 1:
                weights = tile.weights / (1 + tile.residuals(fitted) / _OUTLIER**2)
        if turn:  # the first is a Wiener filter
            for n in range(len(views)):
                _pull_views(
                    views[n], fitted[n], weights[n], tile.clipped, targets[n], view_duals[n]
                )
            _shrink_slopes(scene, limits, slopes, pushes)
        wishes = zip(
            (*(targets - view_duals).reshape(-1, size, size), pushes), to_scene, strict=True
        )
        spectrum = sum(cv2.mulSpectrums(cv2.dft(wish), gain, 0) for wish, gain in wishes)
        scene, fitted = _plane(spectrum), _blurred(spectrum, blurs)
    residual = _OUTLIER**2 * np.log1p(tile.residuals(fitted).mean(axis=0) / _OUTLIER**2)
    return scene, residual + _BUSY_COST * np.log1p(_busyness(scene) / _FLAT_SLOPE)


def _prior_weights(tile: Tile, blur_px: float) -> tuple[float, float]:
    """Of sparse slopes and of curvature.

    The noise is their unit, so more frames would tighten the prior as fast as they add data. It is
    loosened instead, as far as the previous result shows the scene to be curved.
    """
    sparsity, curvature = (
        float(np.interp(abs(blur_px), _PRIOR_BLURS_PX, weights))
        for weights in (_SPARSITIES, _CURVATURES)
    )
    if tile.start is None:
        return sparsity, curvature
    curves = cv2.Laplacian(cv2.GaussianBlur(tile.start, (5, 5), 1), -1)
    energy = float(np.average(np.square(curves), weights=tile.weights[0] + 1e-6)) + 1e-9
    share = min((_USUAL_CURVATURE_ENERGY / energy) ** _ENERGY_FALL, _MOST_CURVATURE_SHARE)
    share = max(share, tile.frames**-_CURVATURE_FALL)
    return sparsity * share**_SPARSITY_FALL, curvature * share


def _rebalance(tile: Tile, fitted: Floats) -> None:
    """Even out the broad difference between the views that the blur does not explain."""
    window = (len(tile.clipped) // 4,) * 2
    for views, (left, right), weights in zip(
        tile.views, tile.views - fitted, tile.weights, strict=True
    ):
        excess = cv2.blur((left - right) * weights, window) / (2 * cv2.blur(weights, window) + 1e-3)
        views[0] -= excess
        views[1] += excess


def _plane(spectrum: Any) -> Plane:
    return np.asarray(cv2.idft(spectrum, flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE))


def _blurred(spectrum: Any, blurs: list[Plane]) -> Floats:
    views = np.array([_plane(cv2.mulSpectrums(spectrum, blur, 0)) for blur in blurs])
    return views.reshape(-1, 2, *views.shape[1:])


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
