"""Judging focus by the chart's slanted edges."""

import math
from contextlib import suppress

import numpy as np

from afcore.calibration.mtf import Mtf, slanted_edge_mtf
from afcore.calibration.results import UnsupportedError
from afcore.calibration.samples import picture_of
from afcore.frame import DISPLAY_GAMMA, Frame
from afcore.window import Window
from aftools.rig.settings import Rig


class EdgeJudge:
    """Called on a frame, it gives the edges' mean MTF50 in cycles per pixel, or NaN."""

    def __init__(self, rig: Rig, black_level: float) -> None:
        self._edges = [Window(*edge) for edge in rig.target.edges]
        self._gamma, self._black_level = rig.camera.gamma, black_level

    def curves(self, frame: Frame) -> list[Mtf]:
        """Each edge's MTF. Raises `UnsupportedError` if one cannot be read."""
        picture = picture_of(frame)
        if picture is None or not self._edges:
            raise UnsupportedError("MTF needs frames with pixels, and target.edges")
        stored = picture if frame.left is None else frame.left
        gamma = self._gamma or (DISPLAY_GAMMA if stored.dtype == np.uint8 else 1.0)
        regions = (picture[edge.slices(picture.shape)].astype(float) for edge in self._edges)
        return [
            slanted_edge_mtf(np.maximum(each - self._black_level, 0) ** gamma) for each in regions
        ]

    def __call__(self, frame: Frame) -> float:
        with suppress(UnsupportedError):  # far from focus there is no edge to find
            return float(np.mean([curve.mtf50 for curve in self.curves(frame)]))
        return math.nan
