"""From a pair to its depth map."""

import cv2
import numpy as np

from afcore.imaging.disparity.filling import enlarged, filled
from afcore.imaging.disparity.measuring import Cells, measure_cells
from afcore.imaging.disparity.result import DepthMap
from afcore.imaging.disparity.survey import survey_pair
from afcore.imaging.model import PairModel
from afcore.imaging.pair import DualPixelPair
from afcore.imaging.planes import Pixels, Plane, shrunk
from afcore.io.pictures import to_grey

_JUMP_PER_BAND = 0.12
_SHADOW_SHARE = 0.05  # of the mean: added before taking logs, so that dark noise makes no edges


def depth(pair: DualPixelPair, model: PairModel | None = None) -> DepthMap:
    """Disparity and confidence at every pixel, by matching kernels or else by `model`."""
    left, right, guide = _planes(pair)
    survey = survey_pair(left, right)
    cell_px = survey.cell_px
    left, right, guide = (_in_whole_cells(plane, cell_px) for plane in (left, right, guide))
    cell_guide = np.atleast_3d(np.log(shrunk(guide, cell_px)))

    if model is None:
        clipped = shrunk(_in_whole_cells(pair.clipped() * np.uint8(255), cell_px), cell_px) / 255
        cells = measure_cells(left, right, clipped, cell_guide, survey, pair.profile)
    else:
        found, sure = (shrunk(plane, cell_px) for plane in model.disparity(left, right))
        weight = 300 * sure**2
        # A model's guesses where it is unsure must not wall off the filling.
        rough = filled(found, weight, np.zeros_like(found), cell_guide, 1.0)
        cells = Cells(rough, found, weight, sure)
    jump_px = _JUMP_PER_BAND * survey.band_px
    smooth = filled(cells.measured, cells.weight, cells.rough, cell_guide, jump_px)
    planes = (
        enlarged(smooth, cell_guide, np.atleast_3d(np.log(guide, out=guide)), jump_px),
        cv2.resize(cells.confidence, left.shape[::-1]),
    )
    rows, columns = pair.shape
    disparity, confidence = (pair.turned(np.ascontiguousarray(p[:rows, :columns])) for p in planes)
    return DepthMap(disparity, confidence, pair.profile)


def _planes(pair: DualPixelPair) -> tuple[Plane, Plane, Plane]:
    """The grey views, and the picture whose edges guide the filling, which is above 0."""
    left, right = pair.light()
    if pair.channels == 1:
        guide = left + right
    else:
        greys = to_grey(left), to_grey(right)
        guide, (left, right) = np.add(left, right, out=left), greys
    np.maximum(guide, 0, out=guide)
    guide += _SHADOW_SHARE * guide[::8, ::8].mean() + 1e-9
    return left, right, guide


def _in_whole_cells(plane: Pixels, cell_px: int) -> Pixels:
    below, after = (-side % cell_px for side in plane.shape[:2])
    if not (below or after):
        return plane
    return cv2.copyMakeBorder(plane, 0, below, 0, after, cv2.BORDER_REPLICATE)
