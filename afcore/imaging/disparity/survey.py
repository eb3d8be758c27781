"""A first look at a pair: which disparities it holds, and at what scale to match it."""

import math
from typing import NamedTuple

import numpy as np

from afcore.frame import Floats, PhaseMap
from afcore.imaging.planes import Plane, smoothed
from afcore.measure.phase import measure_phase

_TILE_PX = 64
_MOST_TILES_A_SIDE = 32
_LEAST_SEARCH_PX, _SEARCH_SHARE = 16, 0.015
_SURE, _GUESS = 0.3, 0.02
_MOST_WORKING_PIXELS = 800_000
_MOST_CELLS = 120_000
_STEPS_PER_BAND = 8
_CANDIDATE_COUNTS = (11, 41)


class Survey(NamedTuple):
    """Lengths are in the pair's own pixels."""

    candidates: Floats
    """Evenly spaced disparities to try."""
    band_px: float
    """The sigma of the smoothing under which the views are compared."""
    binning: int
    cell_px: int
    telling_place: tuple[float, float]
    """Where the pupil shows best, in shares of the rows and columns: blurred, and near the axis."""


def survey_pair(left: Plane, right: Plane) -> Survey:
    """Plan the matching from the loop's phase grid."""
    rows, columns = (min(max(side // _TILE_PX, 1), _MOST_TILES_A_SIDE) for side in left.shape)
    search_px = max(_LEAST_SEARCH_PX, round(_SEARCH_SHARE * left.shape[1]))
    phase = measure_phase(left, right, (rows, columns), search_px=search_px)
    sure = phase.disparity[phase.confidence >= min(_SURE, phase.confidence.max() / 2)]
    if phase.confidence.max() < _GUESS:
        sure = np.zeros(1)
    low, high = np.percentile(sure, (1, 99)).tolist()
    band_px = 1.2 + 0.8 * float(np.percentile(np.abs(sure), 90))

    binning = 1
    while left.size > _MOST_WORKING_PIXELS * binning**2 or (
        band_px > 2.6 * binning and min(left.shape) >= 32 * binning
    ):
        binning *= 2
    band_px = max(band_px, 0.8 * binning)
    cell_px = 2 * binning if left.size <= _MOST_CELLS * (2 * binning) ** 2 else 4 * binning
    cell_px = max(cell_px, 4)

    # Small things escape the grid, and they are most often near focus.
    spare = 0.3 * band_px + 0.1 * (high - low) + 0.3
    low, high = min(low, 0) - spare, max(high, 0) + spare
    count = np.clip(math.ceil((high - low) / band_px * _STEPS_PER_BAND), *_CANDIDATE_COUNTS)
    candidates = np.linspace(low, high, count, dtype=np.float32)
    return Survey(candidates, band_px, binning, cell_px, _telling_place(phase))


def _telling_place(phase: PhaseMap) -> tuple[float, float]:
    y, x = np.meshgrid(*((np.arange(n) + 0.5) / n for n in phase.shape), indexing="ij")
    blurred = smoothed(np.abs(phase.disparity) * np.minimum(phase.confidence, _SURE), 2)
    best = np.argmax(blurred * np.exp(-4 * (y - 0.5) ** 2 - 12 * (x - 0.5) ** 2))
    return float(y.flat[best]), float(x.flat[best])
