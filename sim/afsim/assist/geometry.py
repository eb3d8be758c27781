"""What each camera of an active-stereo rig sees of a surface, and which of it the laser reaches."""

from typing import NamedTuple

import cv2
import numpy as np

from afcore.frame import Floats, check_pair
from afcore.jit import kernel

_JUMP_PX = 1.0
"""Neighbours that differ by more in disparity belong to separate surfaces."""


class Views(NamedTuple):
    """Each is (2, rows, columns), for the left and the right camera."""

    reflectance: Floats
    disparity: Floats
    pattern_column: Floats
    """The projector's column that points at each pixel."""
    lit: Floats
    """The share of that light which arrives: 0 in a shadow."""


def view_surface(reflectance: Floats, disparity: Floats) -> Views:
    """Both cameras' views of a surface that is given as the left camera sees it.

    Where the right camera sees behind an object, the background is continued by mirroring.
    """
    check_pair(reflectance, disparity, ("reflectance", "disparity"))
    reflectance, disparity = (np.ascontiguousarray(p, np.float32) for p in (reflectance, disparity))
    y, x = (np.asarray(axis) for axis in np.indices(disparity.shape, np.float32))
    from_right, source = _seen_from(disparity, 1.0)
    from_projector, _ = _seen_from(disparity, 0.5)
    moved = cv2.remap(reflectance, source, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    disparities = np.stack([disparity, from_right])
    columns = np.stack([x - disparity / 2, x + from_right / 2])
    nearest = np.clip(np.rint(columns), 0, x.shape[1] - 1).astype(np.intp)
    lit = np.take_along_axis(from_projector[None], nearest, 2) < disparities + 2 * _JUMP_PX
    reflectances = np.stack([reflectance, np.maximum(moved, 0)])
    return Views(reflectances, disparities, columns, lit.astype(np.float32))


@kernel
def _seen_from(disparity: Floats, baselines: float) -> tuple[Floats, Floats]:
    """From that far to the right: the disparity of each pixel, and its column in the left view."""
    rows, columns = disparity.shape
    seen, source = np.full_like(disparity, -np.inf), np.zeros_like(disparity)
    for y in range(rows):
        for x in range(columns):
            here = disparity[y, x]
            for side in (-1, 1):  # each half of the pixel slopes towards its neighbour
                slope = side * (disparity[y, min(max(x + side, 0), columns - 1)] - here)
                slope = slope if abs(slope) < _JUMP_PX * 0.99 else 0.0
                centre, stretch = x - baselines * here, 1 - baselines * slope
                end = centre + side * stretch / 2
                first, last = np.ceil(min(centre, end) - 1e-3), np.floor(max(centre, end) + 1e-3)
                for to in range(max(int(first), 0), min(int(last) + 1, columns)):
                    along = (to - centre) / stretch
                    if here + slope * along > seen[y, to]:
                        seen[y, to], source[y, to] = here + slope * along, x + along
        _fill_gaps(seen[y], source[y], disparity[y, -1])
    return seen, source


@kernel
def _fill_gaps(seen: Floats, source: Floats, last_disparity: float) -> None:
    """A gap opens to the right of a near thing, so its background lies further right."""
    behind, column, gap = last_disparity, len(seen) - 1.0, 0
    for x in range(len(seen) - 1, -1, -1):
        if seen[x] > -1e9:
            behind, column, gap = seen[x], source[x], 0
        else:
            gap += 1
            seen[x], source[x] = behind, column + gap
