"""Mending hot pixels, each of which deconvolution would spread into a ring."""

import cv2
import numpy as np

from afcore.imaging.deblurring.noise import Noise
from afcore.imaging.planes import Plane, strips

_LEAST_SIGMAS = 5.0
_AROUND = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)


def mend_hot_pixels(left: Plane, right: Plane, noise: Noise) -> None:
    """In place. A hot pixel stands alone in one view, and a point of light shows in both."""
    least = _LEAST_SIGMAS * np.sqrt(noise.variances.min())
    for view, other in ((left, right), (right, left)):
        for _, padded, inner in strips(len(view), 1):
            own, twin = view[padded], other[padded]
            around = np.maximum(cv2.dilate(np.maximum(own, twin), _AROUND), twin)[inner]
            own, twin = own[inner], twin[inner]
            suspects = np.nonzero(own > around + least)
            level = around[suspects]
            is_hot = own[suspects] - level > _LEAST_SIGMAS * np.sqrt(noise.variance(level))
            hot = tuple(places[is_hot] for places in suspects)
            own[hot] = twin[hot]
