"""Whether a pair itself can say which way it is split."""

import math

import cv2
import numpy as np

from afcore.frame import Split
from afcore.imaging.planes import Pixels, shrunk, smoothed

_MOST_PIXELS = 1e6
_SCALE_PX, _WINDOW_PX = 6.0, 32.0  # coarse, or noise would hide the fainter of the two slopes
_CLEAR_RATIO = 1.5


def shifts_only_along(split: Split, left: Pixels, right: Pixels) -> bool:
    """Whether a shift that way explains the grey views' difference, and the other way does not.

    A slanted edge seems to move both ways, and further in the direction that it faces less.
    """
    shrink = 2 ** max(math.ceil(math.log(left.size / _MOST_PIXELS, 4)), 0)
    planes = (shrunk(view, shrink).astype(np.float32) for view in (left, right))
    first, second = (plane / np.abs(plane).mean() for plane in planes)
    both, difference = (
        smoothed(plane, _SCALE_PX) - smoothed(plane, 3 * _SCALE_PX)
        for plane in (first + second, first - second)
    )

    def explained(across: int) -> float:
        slope = np.asarray(cv2.Sobel(both, -1, across, 1 - across))
        shared, energy = (smoothed(slope * plane, _WINDOW_PX) for plane in (difference, slope))
        return float(np.sum(shared**2 / (energy + 1e-12)))

    across = int(split == "horizontal")
    return explained(across) > _CLEAR_RATIO * explained(1 - across)
