"""The discs that highlights become when they are out of focus.

A disc's rim is as sharp as any detail. But a disc adds light to its surroundings, and it has a
core: a spot that is bright in every frame, and whose sharp edge this frame has lost.
"""

import cv2
import numpy as np

from afcore.imaging.fusion.evidence import BLOCK_CELLS, Evidence, View
from afcore.imaging.planes import Plane, ring, smoothed

_CORE_RADII_CELLS = (4, 10)
_LEAST_CORE = 0.05
_LEAST_EDGE = 0.4  # in shares of the core's contrast
_DISC_BLOCKS = 13
_CREST_SHARE, _LOST_SHARE = 0.5, 0.3
_GAIN_RATIO = 3.0
_MARGIN, _MARGIN_SHARE = 0.02, 0.1


class Bloom:
    """The light that a frame has gained near a highlight."""

    def __init__(self, evidence: Evidence) -> None:
        darkest, least = evidence.darkest, evidence.least_glow
        around = np.minimum.reduce([cv2.dilate(darkest, ring(r)) for r in _CORE_RADII_CELLS])
        core = np.minimum(darkest - around, smoothed(evidence.brightest - darkest, 2.0))
        edge = np.maximum(evidence.most_energy - evidence.plain_energy, 0)
        # The flanks of a blurred edge are lost in the sharp frame, so only its crest counts.
        crest = _CREST_SHARE * cv2.dilate(edge, np.ones((5, 5), np.uint8))
        is_sharp = edge > np.maximum(np.square(_LEAST_EDGE * core), crest)
        self._cores = np.nonzero((core > _LEAST_CORE) & is_sharp)
        self._most = 3 * (core[self._cores] - _LEAST_CORE)
        self._lost_below = _LOST_SHARE * edge[self._cores]
        self._least_light = evidence.least_light
        self._allowed = least + _MARGIN + _MARGIN_SHARE * np.abs(least)

    def in_view(self, view: View) -> Plane | None:
        """In shares of white; None if the frame has lost no core."""
        lost = view.energy[self._cores] < self._lost_below
        if not lost.any():
            return None
        blocks = np.zeros(np.add(view.light.shape, 1), np.float32)
        rows, columns = (index[lost] // BLOCK_CELLS for index in self._cores)
        np.maximum.at(blocks, (rows, columns), self._most[lost])
        most = cv2.dilate(blocks, np.ones((_DISC_BLOCKS, _DISC_BLOCKS), np.uint8))[:-1, :-1]
        # A light object that is sharp here makes the frame no brighter as a whole.
        most = np.minimum(most, _GAIN_RATIO * np.maximum(view.light - self._least_light, 0))
        excess = np.maximum(view.glow - self._allowed, 0)
        return np.asarray(np.minimum(excess, cv2.resize(most, excess.shape[::-1])))
