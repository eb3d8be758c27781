"""How well the aligned history agrees with a new frame. Planes here are shrunk and grey."""

import math

import cv2
import numpy as np

from afcore.imaging.planes import Plane, shrunk, smoothed

# For each scale: its sigma, the sigma of its window, and the mean square that noise seldom exceeds.
_SCALES = ((0.8, 1.5, 3.2), (2.0, 2.0, 6.0), (5.0, 2.0, 11.0))
_FINE_WINDOW_PX, _MOST_FINE = 1.5, 1.5
_FINE_NOISE_SHARE = 0.76  # of white noise, in what a Gaussian of 1 px takes out
_MISALIGNMENT_PX = 0.05
_LIGHT_ERROR = 0.004
_ERROR_PER_BLUR_CHANGE = 0.3
_DIFFUSION = 0.1  # a disc's is 1/16 for each pixel of its diameter and of its change
_LEAST_CURVATURE_SIGMA_PX, _BLUR_WINDOW_PX = 1.4, 5.0
_SPREAD_PX = 3
_REJECTED = 0.5
_DETAIL_SIGMAS_PX = (1.5, 6.0)
_CUT_ERROR, _CUT_SHARE = 0.25, 0.35
_NOISE_ENERGY = 1.5


def excess_error(
    before: Plane, now: Plane, variance: Plane, blur_px: float, step_px: float
) -> Plane:
    """The history's square error beyond what is expected, in units of `variance`.

    That is the noise of their difference. Blurs up to `blur_px` have changed by `step_px`.
    """
    excess = np.zeros_like(now)
    smooth = smoothed(now, 1.5)
    slope = cv2.magnitude(*(cv2.Sobel(smooth, -1, x, 1 - x, ksize=1, scale=0.5) for x in (1, 0)))
    expected = (_MISALIGNMENT_PX * slope) ** 2 + (_LIGHT_ERROR * smooth) ** 2
    if step_px:
        contrast = smoothed(np.square(smooth - smoothed(now, 4)), 3)
        expected += (_ERROR_PER_BLUR_CHANGE * step_px / max(blur_px, 3)) ** 2 * contrast
    most_diffusion = _DIFFUSION * abs(step_px) * (blur_px + abs(step_px))
    for sigma, window, most in _SCALES:
        # What a finer scale has rejected is left out, or a strong error would spread far.
        is_open = np.float32(1) * (excess < _REJECTED)
        error = smoothed((now - before) * is_open, sigma)
        if step_px:
            error = less_blur_change(error, curvature(before + now, sigma) / 2, most_diffusion)
        noise = variance / (4 * math.pi * sigma**2) + expected
        np.maximum(excess, smoothed(np.square(error) / noise, window) / most - 1, out=excess)
    return smoothed(np.asarray(cv2.dilate(excess, np.ones((_SPREAD_PX,) * 2))), 1)


def excess_fine_error(change: Plane, variance: Plane, shrink: int) -> Plane:
    """Likewise in the detail that shrinking hides, from their difference at full size.

    Each resampling takes a little of it from the history of whatever is in focus.
    """
    energy = smoothed(shrunk(np.square(change - smoothed(change, 1)), shrink), _FINE_WINDOW_PX)
    return np.maximum(energy / (_FINE_NOISE_SHARE * shrink**2 * variance) / _MOST_FINE - 1, 0)


def curvature(plane: Plane, sigma: float) -> Plane:
    """The Laplacian at that scale. A small change of blur adds a multiple of it."""
    return np.asarray(cv2.Laplacian(smoothed(plane, max(sigma, _LEAST_CURVATURE_SIGMA_PX)), -1))


def less_blur_change(error: Plane, curvature: Plane, most: float) -> Plane:
    """Less the multiple of the curvature that fits it best thereabouts, up to `most`."""
    shared, energy = (smoothed(curvature * p, _BLUR_WINDOW_PX) for p in (error, curvature))
    return np.asarray(error - np.clip(shared / (energy + 1e-20), -most, most) * curvature)


def is_cut(before: Plane, now: Plane, variance: Plane) -> bool:
    """Whether their detail is unrelated nearly wherever there is any."""
    fine, coarse = _DETAIL_SIGMAS_PX
    sigma = np.sqrt(variance / (4 * math.pi * fine**2))
    first, second = ((smoothed(p, fine) - smoothed(p, coarse)) / sigma for p in (before, now))
    energy = smoothed(first * first + second * second, coarse)
    error = smoothed(np.square(first - second), coarse)
    weights = np.clip(energy / 4 - 1, 0, 4) + 1e-3
    is_same = error < _CUT_ERROR * energy + _NOISE_ENERGY
    return bool(np.average(is_same, weights=weights) < _CUT_SHARE)
