"""Disparity in cells, by matching kernels."""

from typing import NamedTuple

import cv2
import numpy as np

from afcore.frame import Floats
from afcore.imaging.disparity.aggregation import aggregated, parabolas
from afcore.imaging.disparity.matching import Matcher
from afcore.imaging.disparity.survey import Survey
from afcore.imaging.planes import Plane, shrunk, smoothed
from afcore.profile import CameraProfile

_BLURS_PER_DISPARITY = (
    4.0,
    0.0,
    2.6,
    3.2,
    5.0,
    6.5,
    8.5,
    11.0,
)  # the usual one first; 0 is a shift
_MOST_BLUR_PER_DISPARITY = 16.0
_PUPIL_TRIAL_PX = 144
_PUPIL_TRIAL_CANDIDATES = 11
_PUPIL_PREFERENCE = 0.03
_CHANCE_RATIO = 2.0
_CLIPPED_TRUST = 0.1
_MOST_WEIGHT = 300.0
_HALF_CONFIDENCE_WEIGHT = 8.0


class Cells(NamedTuple):
    """What is known of each cell's disparity, in pixels."""

    rough: Plane
    """Robust, and complete."""
    measured: Plane
    """Precise, where its weight is high."""
    weight: Plane
    confidence: Plane


def measure_cells(
    left: Plane, right: Plane, clipped: Plane, guide: Plane, survey: Survey, profile: CameraProfile
) -> Cells:
    """Match views of whole cells. `clipped` (a share of the pixels) and `guide` are in cells."""
    candidates, band_px, binning = survey.candidates, survey.band_px, survey.binning
    if binning > 1:
        left, right = (shrunk(smoothed(view, binning / 2), binning) for view in (left, right))
    ratio = _blur_per_disparity(left, right, survey, profile)
    matcher = _matcher(left, right, survey)
    costs = matcher.costs(candidates / binning, ratio)
    trust = _own_detail(left + right, survey) * _above_noise(costs, matcher.energy(), survey)
    trust[cv2.dilate(clipped, np.ones((3, 3), np.uint8)) > 0.1] *= _CLIPPED_TRUST

    step_px = float(candidates[1] - candidates[0])
    totals = aggregated(costs, trust, guide, candidates / band_px)
    rough, _, _ = parabolas(totals, totals.argmin(axis=2))
    # Votes pull towards whole steps, so the fraction comes from the cells' own costs.
    measured, lowest, curvature = parabolas(np.asarray(cv2.GaussianBlur(costs, (0, 0), 0.8)), rough)
    sharpness = curvature * (band_px / step_px) ** 2 / (lowest + float(np.median(lowest)) + 1e-12)
    weight = trust * sharpness / (1 + sharpness / _MOST_WEIGHT) / (1 + (measured - rough) ** 2) ** 2
    nearby = smoothed(weight, 1.0)
    rough, measured = (candidates[0] + step_px * places for places in (rough, measured))
    return Cells(rough, measured, weight, nearby / (nearby + _HALF_CONFIDENCE_WEIGHT))


def _matcher(left: Plane, right: Plane, survey: Survey) -> Matcher:
    return Matcher(left, right, survey.band_px / survey.binning, survey.cell_px // survey.binning)


def _own_detail(picture: Plane, survey: Survey) -> Plane:
    """From 0 to 1, how much of what a cell matches is its own, and not a strong edge beside it."""
    along, down = cv2.Sobel(picture, -1, 1, 0), cv2.Sobel(picture, -1, 0, 1)
    energy = shrunk(along * along + 0.3 * down * down, survey.cell_px // survey.binning) + 1e-12
    around = cv2.GaussianBlur(energy, (0, 0), 1.5 * survey.band_px / survey.cell_px + 0.6)
    return np.asarray(np.minimum(2 * energy / around, 1))


def _above_noise(costs: Plane, energy: Plane, survey: Survey) -> Plane:
    """From 0 to 1, how much better the views match around a cell than noise does by chance."""
    sigma = 2 * survey.band_px / survey.cell_px + 0.5
    unexplained = np.asarray(cv2.GaussianBlur(costs, (0, 0), sigma)).min(axis=2)
    ratio = np.asarray(cv2.GaussianBlur(energy, (0, 0), sigma)) / (unexplained + 1e-14)
    return np.asarray(np.clip((ratio - _CHANCE_RATIO) / (2 * _CHANCE_RATIO), 0, 1))


def _blur_per_disparity(left: Plane, right: Plane, survey: Survey, profile: CameraProfile) -> float:
    """From the profile, or else whichever best explains a telling part of the picture."""
    if profile.has_optics and profile.disparity_per_dioptre:
        ratio = profile.blur_px_per_dioptre / abs(profile.disparity_per_dioptre)
        return min(ratio, _MOST_BLUR_PER_DISPARITY)
    starts = (
        max(min(round(share * side) - _PUPIL_TRIAL_PX // 2, side - _PUPIL_TRIAL_PX), 0)
        for share, side in zip(survey.telling_place, left.shape, strict=True)
    )
    part = tuple(slice(start, start + _PUPIL_TRIAL_PX) for start in starts)
    matcher = _matcher(left[part], right[part], survey)

    def fitted(candidates: Floats, ratio: float) -> tuple[Floats, float]:
        costs = smoothed(matcher.costs(candidates, ratio), 2)
        places, lowest, _ = parabolas(costs, costs.argmin(axis=2))
        residual = np.log(lowest + 1e-4 * energy + 1e-20).mean()
        return np.interp(places, range(len(candidates)), candidates), float(residual)

    energy = smoothed(matcher.energy(), 2)
    found, _ = fitted(survey.candidates / survey.binning, _BLURS_PER_DISPARITY[0])
    low, high = np.percentile(found, (10, 90))
    spare = 0.3 * max(-low, high) + 0.02
    close = np.linspace(low - spare, high + spare, _PUPIL_TRIAL_CANDIDATES)
    residuals = [fitted(close, ratio)[1] for ratio in _BLURS_PER_DISPARITY]
    residuals[0] -= _PUPIL_PREFERENCE
    return _BLURS_PER_DISPARITY[int(np.argmin(residuals))]
