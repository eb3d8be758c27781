"""Giving a colour picture the detail that deblurring found in its luma."""

import cv2
import numpy as np

from afcore.imaging.planes import Plane, enlarged_in_bands, shrunk

_COLOUR_WINDOW = 9  # in half-size pixels
_LEAST_COLOUR_CONTRAST = 0.03


def with_detail(colour: Plane, detail: Plane, small_luma: Plane, shrink: int) -> Plane:
    """In place. Each channel gains the detail as much as it follows the luma thereabouts."""
    for channel in range(colour.shape[2]):
        plane = colour[..., channel]
        share = _share_of_luma(shrunk(plane, shrink), small_luma)
        for band, part in enlarged_in_bands(share, colour.shape):
            plane[:, band] += part * detail[:, band]
    return np.maximum(colour, 0, out=colour)


def _share_of_luma(channel: Plane, luma: Plane) -> Plane:
    """The slope of one against the other. Where the luma is flat, that which keeps the hue."""

    def mean(plane: Plane) -> Plane:
        return np.asarray(cv2.blur(plane, (_COLOUR_WINDOW, _COLOUR_WINDOW)))

    level = np.maximum(mean(luma), 1e-4)
    doubt = (_LEAST_COLOUR_CONTRAST * level) ** 2
    variance = np.maximum(mean(luma * luma) - mean(luma) ** 2, 0)
    covariance = mean(channel * luma) - mean(channel) * mean(luma)
    return mean((covariance + doubt * mean(channel) / level) / (variance + doubt))
