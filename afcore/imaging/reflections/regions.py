"""Where the scene is in focus. Only there is the views' difference known to be a reflection."""

import cv2
import numpy as np

from afcore.imaging.planes import Pixels, Plane
from afcore.imaging.reflections.bands import TINY, broad, fine, gaussian, in_cells, slope
from afcore.imaging.reflections.difference import Views

_LEAST_CELL_PX, _CELLS_A_SIDE = 12, 48
_SHARP_RATIO = 0.5  # of the mean's fine detail to the difference's, in power; noise gives 0.25
_LEAST_SHARP_SHARE = 0.02
_LEAST_GAP_CELLS, _MOST_GAP_SHARE = 16, 0.25
_DISPARITY_TOLERANCE, _LEAST_EXPLAINED = 0.22, 0.35
_MOST_POWER_RATIO, _WIDE_CELLS = 2.0, 7.5
_FEATHER_CELLS = 0.8


def focused_region(views: Views) -> Plane:
    """A coarse map from 0 to 1. With nothing in focus to go by, it is 1 all over.

    A gap in the sharp detail is either a plain part under the reflection, or a defocused part of
    the scene. It is the latter if its disparity is not the reflection's, if it is wide and far
    stronger than the reflection, or if it is too large to risk.
    """
    side = max(_LEAST_CELL_PX, round(views.both.size**0.5 / _CELLS_A_SIDE))

    def pooled(product: Plane) -> Plane:
        return gaussian(in_cells(product, side), 0.6)

    detail, leak = (pooled(np.square(fine(plane))) for plane in (views.both, views.difference))
    is_sharp = detail > _SHARP_RATIO * leak + TINY
    if is_sharp.mean() < _LEAST_SHARP_SHARE:
        return np.ones(is_sharp.shape, np.float32)

    difference, along = broad(views.difference), slope(broad(views.both))
    power, cross, along_power = (
        pooled(a * b).astype(float) + TINY
        for a, b in ((difference, difference), (difference, along), (along, along))
    )
    weights = is_sharp / (1.02 * along_power - cross**2 / power + TINY)  # least where it is busy
    reflected_px = np.sum(power * weights) / (np.sum(cross * weights) + TINY)

    gaps = (~is_sharp).view(np.uint8)
    count, labels = cv2.connectedComponents(gaps, connectivity=4)

    def totals(cells: Pixels) -> Pixels:
        return np.bincount(labels.ravel(), cells.ravel(), count)

    areas, powers, crosses = totals(gaps), totals(power), totals(cross)
    is_one_layer = crosses**2 > _LEAST_EXPLAINED * powers * totals(along_power)
    is_other = np.abs(crosses * reflected_px - powers) > _DISPARITY_TOLERANCE * powers
    is_wide = totals(cv2.distanceTransform(gaps, cv2.DIST_L2, 5) > _WIDE_CELLS) > 0
    is_strong = powers > _MOST_POWER_RATIO * areas * power[is_sharp].mean()
    is_scene = (is_one_layer & is_other & (areas >= _LEAST_GAP_CELLS)) | (is_wide & is_strong)
    is_scene |= areas > _MOST_GAP_SHARE * gaps.size
    # An outline is sharp, and marks the cells on its defocused side too.
    region = cv2.erode((~is_scene[labels]).astype(np.float32), np.ones((5, 5), np.uint8))
    return gaussian(np.asarray(region), _FEATHER_CELLS)
