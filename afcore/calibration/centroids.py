"""The gap between the two views' blur centroids, which is what the optics set.

A correlation peak reads a few percent off that, by an amount that changes with the blur. Detail
much coarser than the blur sees only the centroids, so this measures it with coarse gradients.
It holds only near focus.
"""

import cv2
import numpy as np

from afcore.frame import Floats, PhaseMap, Split

_SMOOTHING_PX = 4.5
_DERIVATIVE = np.array([[1, -8, 0, 8, -1]], np.float32) / 12
_MARGIN_PX = 6  # the filters see mirrored pixels here, whose disparity is reversed


def centroid_shifts(left: Floats, right: Floats, grid: tuple[int, ...], split: Split) -> PhaseMap:
    """Disparity on a grid, for views with black at 0. Confidence is relative to the best tile."""
    first, second = _coarse_detail(left), _coarse_detail(right)
    derivative = _DERIVATIVE if split == "horizontal" else _DERIVATIVE.T
    slope = np.asarray(cv2.filter2D((first + second) / 2, -1, derivative))
    inside = np.zeros_like(slope)
    inside[_MARGIN_PX:-_MARGIN_PX, _MARGIN_PX:-_MARGIN_PX] = 1
    moved, energy = (
        np.asarray(cv2.resize(each * inside, grid[::-1], interpolation=cv2.INTER_AREA), float)
        for each in ((first - second) * slope, slope * slope)
    )
    return PhaseMap(moved / (energy + 1e-20), energy / (energy.max() + 1e-20))


def _coarse_detail(view: Floats) -> Floats:
    """A band of the logarithm, in which shading and the views' imbalance cancel."""
    smooth = np.asarray(cv2.GaussianBlur(view, (0, 0), _SMOOTHING_PX))
    level = np.log(np.maximum(smooth, 1e-3 * np.abs(smooth).max() + 1e-20))
    return np.asarray(level - cv2.GaussianBlur(level, (0, 0), _SMOOTHING_PX))
