"""Telling a reflection from a scene that merely has defocused parts.

Both make the views differ. Only a reflection does so right across the sharp detail, all over the
part that it covers, and without being cut off by that detail's edges.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from afcore.imaging.planes import Plane
from afcore.imaging.reflections.bands import TINY, broad, fine, gaussian, in_cells, mean, slope
from afcore.imaging.reflections.difference import Views
from afcore.imaging.reflections.regions import focused_region

_NEAR_PX, _WIDE_PX, _BLOCK_PX = 9, 21, 48
# For one pixel.
_SHARP_RATIO = 1.5  # of the mean's fine detail to the difference's, in power
_ABOVE_NOISE = 6.0
_UNEXPLAINED_SHARE = 0.25
# For the picture.
_LEAST_OVERLAP = 0.03
_LEAST_OVERLAP_PX = 0.3  # overlap times disparity: a tone curve can mimic a little of both
_LEAST_SPREAD = 0.17
_DISPARITY_RANGE_PX = (3.0, 30.0)
_MOST_OCCLUSION = 0.02
_LEAST_PIXELS = 500


@dataclass(frozen=True)
class Evidence:
    """What a pair says of having two layers."""

    overlap: float = 0.0
    """The share of the sharp detail that has a defocused layer over it."""
    spread: float = 0.0
    """The share of the defocused blocks that hold some such detail."""
    disparity_px: float = 0.0
    """About that of the defocused layer. It is huge if the difference is not a disparity at all."""
    occlusion: float = 0.0
    """How far the sharp edges cut into the difference, as those of a fence do."""

    @property
    def shows_reflection(self) -> bool:
        """Whether all four agree."""
        return (
            self.overlap >= _LEAST_OVERLAP
            and self.overlap * abs(self.disparity_px) >= _LEAST_OVERLAP_PX
            and self.spread >= _LEAST_SPREAD
            and _DISPARITY_RANGE_PX[0] <= abs(self.disparity_px) <= _DISPARITY_RANGE_PX[1]
            and self.occlusion <= _MOST_OCCLUSION
        )


def weigh_evidence(views: Views, usable: NDArray[np.bool_]) -> Evidence:
    """From the `usable` pixels."""
    detail, leak = fine(views.both), fine(views.difference)
    fine_power = mean(detail**2, _NEAR_PX) + TINY
    is_sharp = usable & (fine_power > _SHARP_RATIO * mean(leak**2, _NEAR_PX) + 2 * TINY)
    # Even a sharp scene has a little disparity. What is left after that is noise, or occlusion.
    shifted = slope(detail)
    leak -= shifted * _wide(leak, shifted) / (_wide(shifted, shifted) + _wide(leak, leak) + TINY)
    fine_gain, broad_gain = _noise_gains()
    noise = _wide(leak, leak) * (broad_gain / fine_gain)

    light, difference = broad(views.both), broad(views.difference)
    along = slope(light)
    power, along_power, cross = (
        _wide(difference, difference),
        _wide(along, along),
        _wide(difference, along),
    )
    is_defocused = usable & (power > _ABOVE_NOISE * noise + TINY) & (power > along_power)
    one_layer = cross**2 / (along_power + TINY) + _wide(difference, light) ** 2 / (
        _wide(light, light) + TINY
    )
    is_both = is_sharp & is_defocused & (one_layer < (1 - _UNEXPLAINED_SHARE) * power)
    if is_both.sum() < _LEAST_PIXELS:
        return Evidence()

    power, along_power, cross = (plane[is_defocused] for plane in (power, along_power, cross))
    weights = 1 / (1.02 * along_power - cross**2 / power + TINY)  # least where the scene is busy
    weights *= cv2.resize(focused_region(views), usable.shape[::-1])[is_defocused]
    blocks = in_cells(is_defocused.astype(np.float32), _BLOCK_PX) > 0.2
    shared = in_cells(is_both.astype(np.float32), _BLOCK_PX) > 0.04

    cut = mean(leak * detail, _NEAR_PX)[is_both] ** 2 / fine_power[is_both]
    cut -= (mean(leak**2, _NEAR_PX)[is_both] - cut) / 35  # what noise would give
    uncut = mean(gaussian(views.difference, 2) ** 2, _NEAR_PX)[is_both]
    evenly = 1 / (uncut + np.percentile(uncut, 75) + TINY)
    return Evidence(
        overlap=float(is_both.sum() / is_sharp.sum()),
        spread=float((blocks & shared).sum() / max(blocks.sum(), 1)),
        disparity_px=float(power @ weights / (cross @ weights + TINY)),
        occlusion=float(cut @ evenly / (uncut @ evenly) / fine_gain),
    )


def _wide(first: Plane, second: Plane) -> Plane:
    return mean(first * second, _WIDE_PX)


@cache
def _noise_gains() -> tuple[float, float]:
    """The power that white noise keeps in the fine band and in the broad one."""
    point = np.pad(np.ones((1, 1), np.float32), 48)
    return float(np.sum(fine(point) ** 2)), float(np.sum(broad(point) ** 2))
