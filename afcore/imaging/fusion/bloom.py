"""The discs that highlights become when they are out of focus.

A disc's rim is as sharp as any detail. But detail adds no light to its surroundings, and a disc
does; and it has a core, a spot that is bright in every frame.
"""

import cv2
import numpy as np

from afcore.imaging.fusion.evidence import Evidence, View
from afcore.imaging.planes import Pixels, Plane, smoothed

_CORE_RADII_CELLS = (4, 10)
_LEAST_CORE = 0.05
_DISC_CELLS = 49
_MARGIN, _MARGIN_SHARE = 0.02, 0.1
_GROUND_CELLS, _GROUND_GAIN = 2.9, 20.0


class Bloom:
    """The light that a frame has gained near a highlight."""

    def __init__(self, evidence: Evidence) -> None:
        darkest, least = evidence.darkest, evidence.least_glow
        around = np.minimum.reduce([cv2.dilate(darkest, _ring(r)) for r in _CORE_RADII_CELLS])
        core = np.minimum(darkest - around, smoothed(evidence.brightest - darkest, 2.0))
        nearby = cv2.dilate(core, np.ones((_DISC_CELLS, _DISC_CELLS), np.uint8))
        self._most = 3 * np.maximum(nearby - _LEAST_CORE, 0)
        # What is lighter than its surroundings in every frame is a light object, not a disc.
        lead = np.maximum(least - smoothed(least, _GROUND_CELLS), 0)
        self._allowed = least + _MARGIN + _MARGIN_SHARE * np.abs(least) + _GROUND_GAIN * lead

    def in_view(self, view: View) -> Plane:
        """In shares of white."""
        bloom: Plane = np.minimum(np.maximum(view.glow - self._allowed, 0), self._most)
        return bloom


def _ring(radius: int) -> Pixels:
    ring = np.zeros((2 * radius + 1,) * 2, np.uint8)
    cv2.circle(ring, (radius, radius), radius, 1)
    return ring
