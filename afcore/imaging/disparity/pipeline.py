"""From a pair to its depth map."""

from typing import NamedTuple

import cv2
import numpy as np

from afcore.imaging.disparity.aggregation import aggregated, parabolas
from afcore.imaging.disparity.filling import enlarged, filled
from afcore.imaging.disparity.matching import Matcher
from afcore.imaging.disparity.result import DepthMap
from afcore.imaging.disparity.survey import Survey, survey_pair
from afcore.imaging.model import PairModel
from afcore.imaging.pair import DualPixelPair
from afcore.imaging.planes import Pixels, Plane, shrunk, smoothed
from afcore.profile import CameraProfile

_BLURS_PER_DISPARITY = (4.0, 0.0, 2.6, 6.0, 10.0)  # the usual one first; 0 is a plain shift
_MOST_BLUR_PER_DISPARITY = 16.0
_PUPIL_TRIAL_PX = 192
_PUPIL_PREFERENCE = 0.02
_CLIPPED_WEIGHT = 0.02
_JUMP_PER_BAND = 0.12
_HALF_CONFIDENCE_PER_BAND = 0.3


class _Cells(NamedTuple):
    rough: Plane
    """Robust, and complete."""
    measured: Plane
    """Precise, where its weight is high."""
    weight: Plane
    confidence: Plane


def depth(pair: DualPixelPair, model: PairModel | None = None) -> DepthMap:
    """Disparity and confidence at every pixel, by matching kernels or else by `model`."""
    left, right = pair.grey()
    survey = survey_pair(left, right)
    left, right = (_in_whole_cells(view, survey) for view in (left, right))
    guide = np.atleast_3d(_in_whole_cells(pair.combined(), survey))
    guide = np.maximum(guide, 0, out=guide)
    guide += 0.05 * guide[::8, ::8].mean() + 1e-9
    cell_guide = np.atleast_3d(np.log(shrunk(guide, survey.cell_px)))
    guide = np.log(guide, out=guide)

    if model is None:
        cells = _matched(left, right, pair, survey, cell_guide)
    else:
        cells = _predicted(left, right, model, survey)
    jump_px = _JUMP_PER_BAND * survey.band_px
    smooth = filled(cells.measured, cells.weight, cells.rough, cell_guide, jump_px)
    planes = (
        enlarged(smooth, cell_guide, guide, jump_px),
        cv2.resize(cells.confidence, left.shape[::-1]),
    )
    rows, columns = pair.shape
    disparity, confidence = (pair.turned(np.ascontiguousarray(p[:rows, :columns])) for p in planes)
    return DepthMap(disparity, confidence, pair.profile)


def _in_whole_cells(plane: Pixels, survey: Survey) -> Pixels:
    below, after = (-side % survey.cell_px for side in plane.shape[:2])
    return (
        cv2.copyMakeBorder(plane, 0, below, 0, after, cv2.BORDER_REFLECT)
        if below or after
        else plane
    )


def _matched(
    left: Plane, right: Plane, pair: DualPixelPair, survey: Survey, guide: Plane
) -> _Cells:
    candidates, band_px, binning, cell_px = survey
    if binning > 1:
        left, right = (shrunk(smoothed(view, binning / 2), binning) for view in (left, right))
    costs = _matcher(left, right, survey).costs(
        candidates / binning, _blur_per_disparity(left, right, pair.profile, survey)
    )
    clipped = shrunk(
        _in_whole_cells(pair.clipped().view(np.uint8) * np.uint8(255), survey), cell_px
    )
    spoilt = cv2.dilate(clipped, np.ones((3, 3), np.uint8)) > 16
    costs[spoilt] += costs[spoilt].mean(axis=1, keepdims=True) * 0.3

    step_px = float(candidates[1] - candidates[0])
    totals = aggregated(costs, guide, step_px / band_px)
    rough, _, _ = parabolas(totals, totals.argmin(axis=2))
    # Votes pull towards whole steps, so the fraction comes from the cells' own costs.
    measured, lowest, curvature = parabolas(np.asarray(cv2.GaussianBlur(costs, (0, 0), 0.8)), rough)
    floor = np.median(lowest) + 1e-12
    sharpness = curvature * np.float32((band_px / step_px) ** 2) / (lowest + floor)
    weight = sharpness / (1 + sharpness / 300) / (1 + (measured - rough) ** 2) ** 2
    nearby = smoothed(np.minimum(weight, 100), 1.0) * _HALF_CONFIDENCE_PER_BAND**2
    rough, measured = (candidates[0] + step_px * places for places in (rough, measured))
    return _Cells(rough, measured, weight, nearby / (1 + nearby))


def _matcher(left: Plane, right: Plane, survey: Survey) -> Matcher:
    return Matcher(left, right, survey.band_px / survey.binning, survey.cell_px // survey.binning)


def _blur_per_disparity(left: Plane, right: Plane, profile: CameraProfile, survey: Survey) -> float:
    """From the profile, or else whichever explains the middle of the picture best."""
    if profile.has_optics and profile.disparity_per_dioptre:
        ratio = profile.blur_px_per_dioptre / abs(profile.disparity_per_dioptre)
        return min(ratio, _MOST_BLUR_PER_DISPARITY)
    starts = (max(side - _PUPIL_TRIAL_PX, 0) // 2 for side in left.shape)
    middle = tuple(slice(start, start + _PUPIL_TRIAL_PX) for start in starts)
    matcher = _matcher(left[middle], right[middle], survey)
    misfits = []
    for ratio in _BLURS_PER_DISPARITY:
        costs = matcher.costs(survey.candidates / survey.binning, ratio)
        costs = np.asarray(cv2.GaussianBlur(costs, (0, 0), 2))
        _, lowest, _ = parabolas(costs, costs.argmin(axis=2))
        misfits.append(np.log(lowest + 1e-3 * costs.mean(axis=2) + 1e-20).mean())
    misfits[0] -= _PUPIL_PREFERENCE
    return _BLURS_PER_DISPARITY[int(np.argmin(misfits))]


def _predicted(left: Plane, right: Plane, model: PairModel, survey: Survey) -> _Cells:
    disparity, confidence = (shrunk(p, survey.cell_px) for p in model.disparity(left, right))
    return _Cells(disparity, disparity, confidence**2, confidence)
