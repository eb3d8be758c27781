"""What a sensor or an ISP works out for itself, from noisy pixels: phase and contrast grids."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from afcore.frame import Floats, PhaseMap, Pixels

_PHASE_STEPS_PER_PX = 16
_LEAST_CELL = (4, 24)  # lines and samples; smaller cells borrow from their neighbours
_LEAST_SIGNIFICANCE = 4.5
_HALF_CONFIDENCE_PX = 0.25
_ISP_SMOOTHING_PX = 1.2
_NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)


def masked_pixel_phase(
    left: Pixels, right: Pixels, grid: tuple[int, int], pitch_px: int, search_px: float
) -> PhaseMap:
    """Match lines of masked pixels that lie `pitch_px` apart along each row.

    It is as simple as a sensor's: one correlation peak and a parabola, in sixteenths of a pixel,
    with nothing to guard against clipping or repeating patterns.
    """
    reach = int(search_px / pitch_px) + 2
    left, right = (
        cv2.sepFilter2D(view.astype(np.float32), -1, np.array([1, 2, 1]) / 4, np.ones(1))
        for view in (left, right)
    )
    left, right = (view - view.mean(axis=1, keepdims=True) for view in (left, right))
    lines = _cell_members(len(left), grid[0], _LEAST_CELL[0])
    samples, in_left, in_right = _shifted_members(left.shape[1], grid[1], reach)
    # Each sum has shape (shifts, cell rows, cell columns).
    count, sum_l, sum_ll = lines @ np.stack([np.ones_like(left), left, left**2])[:, None] @ in_left
    sum_r, sum_rr = lines @ np.stack([right, right**2])[:, None] @ in_right
    sum_lr = lines @ (left * _shifts(right, reach)) @ samples
    count = np.maximum(count, 1)
    spread = (sum_ll - sum_l**2 / count) * (sum_rr - sum_r**2 / count)
    scores = (sum_lr - sum_l * sum_r / count) / np.sqrt(np.maximum(spread, 1e-6))
    scores[count < count[reach] / 2] = 0

    best = scores[1:-1].argmax(axis=0)[None] + 1
    before, peak, after = (np.take_along_axis(scores, best + n, 0)[0] for n in (-1, 0, 1))
    bend = np.maximum(2 * peak - before - after, 1e-9)
    shift = best[0] - reach + np.clip((after - before) / (2 * bend), -0.5, 0.5)

    independent = count[reach] / 2  # the smoothing ties neighbours together
    sigma_px = pitch_px * np.sqrt(2 * np.maximum(1 - peak, 1e-3) / (independent * bend))
    found = (peak * np.sqrt(independent) > _LEAST_SIGNIFICANCE) & (
        peak >= np.maximum(before, after)
    )
    confidence = found / (1 + (sigma_px / _HALF_CONFIDENCE_PX) ** 2)
    disparity = found * np.round(shift * pitch_px * _PHASE_STEPS_PER_PX) / _PHASE_STEPS_PER_PX
    return PhaseMap(disparity.astype(np.float32), confidence.astype(np.float32))


def without_hot_pixels(image: Pixels) -> Pixels:
    """No pixel brighter than all its neighbours."""
    return np.asarray(np.minimum(image, cv2.dilate(image, _NEIGHBOURS)))


def denoised(image: Pixels, sigma_px: float) -> Floats:
    """As an ISP has it: hot pixels removed, then a light blur."""
    mended = without_hot_pixels(image.astype(np.float32))
    return np.asarray(cv2.GaussianBlur(mended, (0, 0), sigma_px))


def isp_contrast(image: Pixels, grid: tuple[int, int]) -> Floats:
    """Mean squared gradient in each region, after a light denoise.

    The noise floor stays in, and it grows with the square of the brightness.
    """
    smooth = denoised(image, _ISP_SMOOTHING_PX)
    energy = cv2.Sobel(smooth, -1, 1, 0) ** 2 + cv2.Sobel(smooth, -1, 0, 1) ** 2
    return np.asarray(cv2.resize(energy, grid[::-1], interpolation=cv2.INTER_AREA), np.float32)


def _shifts(rows: Floats, reach: int) -> Floats:
    """Shape (shifts, rows, samples), with 0 where a shift runs off the row."""
    padded = np.zeros((len(rows), rows.shape[1] + 2 * reach), np.float32)
    padded[:, reach:-reach] = rows
    return sliding_window_view(padded, rows.shape[1], 1).transpose(1, 0, 2)


@lru_cache(maxsize=8)
def _shifted_members(size: int, cells: int, reach: int) -> tuple[Floats, ...]:
    """Each cell's samples, shape (size, cells); then for each shift those matched in each view."""
    members = _cell_members(size, cells, _LEAST_CELL[1])
    in_left = members * _shifts(np.ones((1, size), np.float32), reach)
    in_right = _shifts(members, reach)[::-1]
    return tuple(np.ascontiguousarray(a.swapaxes(-1, -2)) for a in (members, in_left, in_right))


@lru_cache(maxsize=8)
def _cell_members(size: int, cells: int, least: int) -> Floats:
    """Shape (cells, size): 1 where a sample belongs to a cell."""
    length = min(size, max(size / cells, least))
    first = np.clip((np.arange(cells) + 0.5) * size / cells - length / 2, 0, size - length)[:, None]
    centres = np.arange(size) + 0.5
    members: Floats = ((centres >= first) & (centres < first + length)).astype(np.float32)
    return members
