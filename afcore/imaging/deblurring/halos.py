"""Keeping deconvolution from ringing beside strong edges, where a kernel's small errors show."""

import cv2
import numpy as np

from afcore.imaging.planes import Plane, shrunk

_VALLEY_GAIN = 6.0
_RIDGE_GAIN = 12.0
_DARKEST_SHARE = 0.1


def without_halos(sharp: Plane, blurred: Plane, blur_px: float) -> Plane:
    """A step stays between the levels on its sides. Only ridges and valleys may outgrow them."""
    small = cv2.GaussianBlur(shrunk(blurred, 2), (0, 0), max(blur_px / 20, 0.3))
    wide, narrow = (np.ones((2 * int(blur_px * share) + 3,) * 2) for share in (0.3, 0.1))
    darkest, brightest = cv2.erode(small, wide), cv2.dilate(small, wide)
    valleys = cv2.dilate(cv2.erode(brightest, wide) - small, narrow)
    ridges = cv2.dilate(small - cv2.dilate(darkest, wide), narrow)
    low = np.maximum(darkest - _VALLEY_GAIN * valleys, _DARKEST_SHARE * darkest)
    high = brightest + _RIDGE_GAIN * ridges
    low, high = (cv2.resize(cv2.blur(bound, (3, 3)), sharp.shape[::-1]) for bound in (low, high))
    return np.asarray(np.clip(sharp, np.minimum(low, blurred), np.maximum(high, blurred)))
