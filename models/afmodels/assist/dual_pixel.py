"""Dual-pixel depth as a prior on stereo's disparity (after Zhang et al. 2020).

Dual-pixel disparity is an unknown affine function of stereo's. Once that is fitted, its confidence
volume can be resampled to stereo's levels and added to stereo's own.
"""

from itertools import product
from typing import NamedTuple, Self

import cv2
import numpy as np
from scipy import optimize

from afcore.assist.result import StereoDepth
from afcore.errors import InputError
from afcore.frame import Floats
from afcore.imaging.disparity import DepthMap
from afcore.imaging.planes import smoothed
from afcore.measure.robust import robust_sigma
from afmodels.assist.tiles import CELL_PX, LEVEL_PX, cut

_MOST_ASPECT_ERROR = 0.03
_FIT_POINTS, _TRIAL_LINES, _LEAST_POINTS = 5000, 100, 100
_LEAST_SPAN_SIGMAS = 3.0
_LEAST_SIGMA_PX = 0.5
_TAIL_POWER = 4.0
_MOST_WEIGHT, _GUESS_WEIGHT = 4.0, 0.03
_TRUST_REACH_PX = 12.0


class DualPixelPrior(NamedTuple):
    """Dual-pixel depth on the left picture's pixels, in stereo's disparity."""

    disparity: Floats
    weight: Floats
    sigma_px: float
    """The standard deviation of its residual from stereo, where both are confident."""

    def part(self, rows: slice, columns: slice) -> Self:
        """The prior over one tile."""
        disparity, weight = (cut(plane, rows, columns) for plane in (self.disparity, self.weight))
        return self._replace(disparity=disparity, weight=weight)

    def volume(self, levels_px: Floats) -> Floats:
        """Log confidence, (rows, columns, levels), over whole cells."""
        votes = np.zeros((*self.weight[::CELL_PX, ::CELL_PX].shape, len(levels_px)), np.float32)
        # A cell on an edge holds two depths, so its quarters vote separately.
        for y, x in product((CELL_PX // 4, 3 * CELL_PX // 4), repeat=2):
            quarter = np.s_[y::CELL_PX, x::CELL_PX, None]
            residual = (levels_px - self.disparity[quarter]) / np.float32(self.sigma_px)
            votes -= _TAIL_POWER / 4 * self.weight[quarter] * np.log1p(residual**2 / _TAIL_POWER)
        return votes

    def between_levels(self, fused: Floats) -> Floats:
        """Where this prior alone chose the level, it also gives the sub-level part of the
        disparity.
        """
        gap = self.disparity - fused
        return fused + gap * np.clip(self.weight - 1, 0, 1) * (np.abs(gap) < LEVEL_PX)


def fit_prior(dual_pixel: DepthMap, stereo: StereoDepth) -> DualPixelPrior | None:
    """The fit, or None if the two share too little depth for one. Both see the same field."""
    shape, own_shape = stereo.sigma.shape, dual_pixel.disparity.shape
    if abs(own_shape[0] * shape[1] / (own_shape[1] * shape[0]) - 1) > _MOST_ASPECT_ERROR:
        raise InputError(
            f"the dual-pixel pair is {own_shape[1]}x{own_shape[0]}, so it cannot show the same "
            f"field as the left picture, which is {shape[1]}x{shape[0]}"
        )
    theirs, confidence = (
        np.asarray(cv2.resize(plane, shape[::-1], interpolation=cv2.INTER_AREA), np.float32)
        for plane in (dual_pixel.evened(), dual_pixel.confidence)
    )
    sure = np.flatnonzero(stereo.valid & (confidence >= np.median(confidence)))
    if len(sure) < _LEAST_POINTS:
        return None
    chosen = np.random.default_rng(0).choice(sure, _FIT_POINTS)
    x, y = (plane.ravel()[chosen].astype(float) for plane in (stereo.disparity, theirs))
    if (span := np.ptp(np.percentile(x, (2, 98)))) < _LEAST_SPAN_SIGMAS * _LEAST_SIGMA_PX:
        return None
    slope, offset, scatter = _robust_line(x, y)
    if abs(slope) * span <= _LEAST_SPAN_SIGMAS * scatter:
        return None
    del sure  # from here on planes are changed in place, to spare memory
    theirs -= offset
    theirs /= slope
    # Depth that was interpolated between two measured edges gets some weight too.
    np.maximum(confidence, smoothed(confidence, _TRUST_REACH_PX), out=confidence)
    # Stereo's volume can have a sharp peak even where its sigma is large.
    lost = smoothed(np.clip(stereo.sigma / 2, 1, _MOST_WEIGHT), _TRUST_REACH_PX / 2)
    confidence *= lost
    confidence += _GUESS_WEIGHT * (lost - 1)
    return DualPixelPrior(theirs, confidence, max(scatter / abs(slope), _LEAST_SIGMA_PX))


def _robust_line(x: Floats, y: Floats) -> tuple[float, float, float]:
    """Slope, offset, and the sigma of the points about the line."""

    def residual(line: Floats) -> Floats:
        return np.asarray(line[0] * x + line[1] - y)

    # As in RANSAC: the best of many lines through two points that lie well apart in depth.
    apart = np.flatnonzero(np.abs(np.diff(x)) >= _LEAST_SIGMA_PX)[:_TRIAL_LINES]
    slopes = np.diff(y)[apart] / np.diff(x)[apart]
    lines = np.column_stack([slopes, y[apart] - slopes * x[apart]])
    misses = np.abs([residual(line) for line in lines])
    scale = 3 * np.median(misses, axis=1).min() + 1e-6
    start = lines[np.log1p((misses / scale) ** 2).sum(axis=1).argmin()]
    line = optimize.least_squares(residual, start, loss="cauchy", f_scale=scale).x
    return float(line[0]), float(line[1]), robust_sigma(residual(line))
