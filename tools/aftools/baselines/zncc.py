"""The textbook matcher: OpenCV's zero-mean normalised cross-correlation, tile by tile."""

from itertools import pairwise

import cv2
import numpy as np
from scipy.ndimage import maximum_filter1d

from afcore.errors import InputError
from afcore.frame import Floats, PhaseMap, Pixels, Split, check_pair

_LEAST_WIDTH_PX = 8


def zncc_phase(
    left: Pixels,
    right: Pixels,
    grid: tuple[int, int] = (12, 16),
    search_px: int = 16,
    *,
    split: Split = "horizontal",
    penalty_per_px: float = 0.0,
) -> PhaseMap:
    """Match each tile of `left` along `right`, and fit a parabola to the peak.

    Tiles at the border slide inward, to leave room for the search. Confidence is the height of the
    peak above the mean score, and 0 if the best score is at an end of the search. A penalty
    makes the smaller shift win between peaks of much the same height.
    """
    check_pair(left, right)
    if split == "vertical":
        turned = zncc_phase(left.T, right.T, grid[::-1], search_px, penalty_per_px=penalty_per_px)
        return PhaseMap(turned.disparity.T, turned.confidence.T)
    rows, columns = left.shape
    search_px = min(search_px, (columns - _LEAST_WIDTH_PX) // 2)
    if search_px < 1 or not (0 < grid[0] <= rows and 0 < grid[1] <= columns):
        raise InputError(f"cannot match a {columns}x{rows} pair on a grid of {grid}")

    left, right = (np.ascontiguousarray(view, np.float32) for view in (left, right))
    scores = np.empty((*grid, 2 * search_px + 1), np.float32)
    for row, (top, bottom) in enumerate(_spans(rows, grid[0])):
        for column, (start, end) in enumerate(_spans(columns, grid[1])):
            width = min(end - start, columns - 2 * search_px)
            first = min(max(start, search_px), columns - search_px - width)
            tile = left[top:bottom, first : first + width]
            strip = right[top:bottom, first - search_px : first + width + search_px]
            scores[row, column] = cv2.matchTemplate(strip, tile, cv2.TM_CCOEFF_NORMED)[0]
    return _peaks(scores, search_px, penalty_per_px)


def _spans(size: int, count: int) -> list[tuple[int, int]]:
    return list(pairwise(n * size // count for n in range(count + 1)))


def _peaks(scores: Floats, search_px: int, penalty_per_px: float) -> PhaseMap:
    merit = scores
    if penalty_per_px:
        penalties = penalty_per_px * np.abs(np.arange(-search_px, search_px + 1))
        merit = np.where(scores == maximum_filter1d(scores, 3), scores - penalties, -np.inf)
    best = merit.argmax(axis=2)[..., None]
    inner = np.clip(best, 1, 2 * search_px - 1)
    before, peak, after = (np.take_along_axis(scores, inner + n, 2)[..., 0] for n in (-1, 0, 1))
    vertex = (after - before) / (2 * np.maximum(2 * peak - before - after, 1e-9))
    disparity = inner[..., 0] - search_px + np.clip(vertex, -1, 1)
    prominence = np.clip(peak - scores.mean(axis=2), 0, 1)
    return PhaseMap(disparity.astype(np.float32), prominence * (best == inner)[..., 0])
