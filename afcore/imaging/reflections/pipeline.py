"""`dereflect`, from a pair to the scene behind the glass."""

import cv2
import numpy as np

from afcore.imaging.pair import DualPixelPair
from afcore.imaging.planes import Plane, shrunk
from afcore.imaging.reflections.detection import Evidence, weigh_evidence
from afcore.imaging.reflections.difference import Views
from afcore.imaging.reflections.regions import focused_region
from afcore.imaging.reflections.separation import reflected_light
from afcore.imaging.threads import serial_algebra

_MOST_WORKING_PIXELS = 3.5e6
_CLIPPED_REACH_PX = 15


@serial_algebra()
def has_reflection(pair: DualPixelPair) -> bool:
    """Whether a defocused layer clearly lies over a sharp one."""
    return _evidence(pair).shows_reflection


@serial_algebra()
def dereflect(pair: DualPixelPair, *, reflection: bool | None = None) -> Plane:
    """The scene without its reflection: upright linear light, with the vignetting left in.

    A pair with none comes back as the mean of its views. `reflection` overrules `has_reflection`.
    Parts of the scene that are out of focus stay as they are.
    """
    is_reflected = has_reflection(pair) if reflection is None else reflection
    pair = pair.vignetted().aligned() if is_reflected else pair.vignetted()
    scene = pair.combined()
    if is_reflected:
        pair, shrink = pair.unbalanced(), _shrink(pair)
        region = focused_region(Views.of(*(shrunk(view, shrink) for view in pair.grey())))
        for channel in range(pair.channels):
            views = Views.of(*(shrunk(view, shrink) for view in pair.light(channel)))
            light = cv2.resize(
                reflected_light(views, region), pair.shape[::-1], interpolation=cv2.INTER_CUBIC
            )
            plane = np.atleast_3d(scene)[..., channel]
            plane -= np.minimum(light, np.maximum(plane, 0), out=light)
    return pair.turned(scene)


def _evidence(pair: DualPixelPair) -> Evidence:
    shrink = _shrink(pair)
    pair = pair.vignetted().unbalanced().aligned()
    views = Views.of(*(shrunk(view, shrink) for view in pair.grey()))
    clipped = shrunk(pair.clipped() * np.uint8(255), shrink)
    return weigh_evidence(views, cv2.dilate(clipped, np.ones((_CLIPPED_REACH_PX,) * 2)) == 0)


def _shrink(pair: DualPixelPair) -> int:
    shrink = 1
    while (
        pair.shape[0] * pair.shape[1] > _MOST_WORKING_PIXELS * shrink**2
        and min(pair.shape) >= 64 * shrink
    ):
        shrink *= 2
    return shrink
