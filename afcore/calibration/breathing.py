"""Breathing: how the picture grows with the lens's position.

Two frames of a sweep differ in blur as well as in size, and by another amount at each depth. Blur
makes an object look larger, so each tile's change of blur and light is fitted with the growth.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from afcore.calibration.lens_fits import LensScale
from afcore.calibration.results import Estimate, Fit, Plot, Series, UnsupportedError
from afcore.calibration.sweeps import Sweep
from afcore.frame import Floats, Pixels

_STEPS_PER_SWEEP = 8
_SMOOTHING_PX = 1.5
_MARGIN = 0.06  # of each side, where blur reaches out of the frame
_TILE_PX = 16
_REGIONS = (3, 4)
_ROUNDS = 3
_ENOUGH_PAIRS = 16
_LEAST_MATCH = 0.9
_MOST_SCALE_ERROR = 0.01  # over the range that was swept
_SHARED_ERROR = 0.04  # of the result: the views' imbalance biases every region alike
_QUANTISATION = 0.05  # in levels, after smoothing


class _Pair(NamedTuple):
    """Two registered frames, with normal equations in growth and shift for each region."""

    move: float
    growth: float
    """The logarithm of how much larger the second is."""
    matrices: Floats
    vectors: Floats

    def without(self, region: int | None) -> tuple[float, float]:
        """The growth and its weight, with one region left out."""
        kept = np.arange(len(self.vectors)) != region
        inverse = np.linalg.pinv(self.matrices[kept].sum(axis=0))
        step = inverse[0] @ self.vectors[kept].sum(axis=0)
        return self.growth + float(step), 1 / max(float(inverse[0, 0]), 1e-30)


def fit_breathing(sweeps: Sequence[Sweep], scale: LensScale) -> Fit:
    """Register frames a short way apart. The error is a jackknife over regions of the frame."""
    moving = [sweep for sweep in sweeps if sweep.lens_moves]
    pairs = list(islice((pair for sweep in moving for pair in _pairs(sweep, scale)), _ENOUGH_PAIRS))
    if len(pairs) < 3:
        raise UnsupportedError("it needs pictures that match at four or more lens positions")
    moves = np.array([pair.move for pair in pairs])

    def slope(region: int | None) -> float:
        growths, weights = np.array([pair.without(region) for pair in pairs]).T
        weights = np.minimum(weights, np.median(weights))  # or the pairs in focus would be all
        return float((weights * moves) @ growths / ((weights * moves) @ moves))

    value, growths = slope(None), np.array([pair.without(None)[0] for pair in pairs])
    regions = math.prod(_REGIONS)
    across_frame = np.std([slope(region) for region in range(regions)]) * math.sqrt(regions - 1)
    across_pairs = np.std(growths - value * moves, ddof=1) / np.linalg.norm(moves)
    sigma = math.hypot(across_frame, across_pairs, _SHARED_ERROR * value)
    swept = max(np.ptp(scale.dioptres(sweep.positions)) for sweep in moving)
    if not math.hypot(across_frame, across_pairs) * swept < _MOST_SCALE_ERROR:
        raise UnsupportedError("parts of the picture disagree on it: use a flat, detailed chart")
    ends = np.array([0, moves.max()])
    series = (
        Series("measured", moves, 100 * growths),
        Series("fit", ends, 100 * value * ends, "-"),
    )
    plot = Plot("lens move (dioptres)", "growth of the picture (%)", series)
    return Fit({"breathing_per_dioptre": Estimate(value, sigma)}, (plot,))


def _pairs(sweep: Sweep, scale: LensScale) -> Iterator[_Pair]:
    dioptres = scale.dioptres(sweep.lens_positions(scale.hysteresis))
    marks = np.linspace(dioptres.min(), dioptres.max(), _STEPS_PER_SWEEP + 1)
    chosen = dict.fromkeys(int(np.abs(dioptres - mark).argmin()) for mark in marks)
    for far, near in pairwise(chosen):
        first, second = sweep.samples[far].thumbnail, sweep.samples[near].thumbnail
        if first is None or second is None or min(first.shape) < 2 * _TILE_PX:
            return
        if pair := _register(first, second, dioptres[near] - dioptres[far]):
            yield pair


def _register(first: Pixels, second: Pixels, move: float) -> _Pair | None:
    """Gauss-Newton in growth and shift, with robust weights on the tiles."""
    one, other = (
        cv2.GaussianBlur(each.astype(np.float32), (0, 0), _SMOOTHING_PX) for each in (first, second)
    )
    middle = (np.array(one.shape[::-1]) - 1) / 2
    y, x = np.indices(one.shape, dtype=np.float32) - middle[::-1, None, None]
    motion = _rough_motion(one, other, middle)
    if motion is None:
        return None
    for _ in range(_ROUNDS):
        # Each goes half of the way, so that both are resampled alike.
        a, b = _warped(one, -motion / 2, middle), _warped(other, motion / 2, middle)
        mean = (a + b) / 2
        down, across = np.array(np.gradient(mean))
        blur = cv2.Laplacian(mean, cv2.CV_32F)
        nuisance = _tiles(
            np.ones_like(mean), mean - mean.mean(), blur, cv2.Laplacian(blur, cv2.CV_32F)
        )
        wanted = _tiles(x * across + y * down, across, down, a - b)
        basis = np.linalg.qr(nuisance)[0]
        wanted = wanted - basis @ (basis.swapaxes(-1, -2) @ wanted)
        design, difference = wanted[..., :3], wanted[..., 3]
        weights = 1 / (np.mean(difference**2, axis=-1) + _QUANTISATION**2)
        matrices = np.einsum("rc,rcpi,rcpj->rcij", weights, design, design, optimize=True)
        vectors = np.einsum("rc,rcpi,rcp->rci", weights, design, difference, optimize=True)
        pair = _Pair(move, float(motion[0]), _by_region(matrices), _by_region(vectors))
        motion = motion + np.linalg.pinv(matrices.sum(axis=(0, 1))) @ vectors.sum(axis=(0, 1))
    return pair


def _rough_motion(one: Pixels, other: Pixels, middle: Floats) -> Floats | None:
    """Growth, and shift right and down, if the pictures match."""
    x, y = corner = np.ceil(2 * middle * _MARGIN).astype(int)
    one, other = (cv2.GaussianBlur(each, (0, 0), 2 * _SMOOTHING_PX) for each in (one, other))
    start = np.column_stack([np.eye(2), corner]).astype(np.float32)
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-5)
    try:
        match, found = cv2.findTransformECC(
            one[y:-y, x:-x].copy(), other, start, cv2.MOTION_AFFINE, stop
        )
    except cv2.error:
        return None
    warp = np.asarray(found, float)
    if not (match > _LEAST_MATCH and (area := np.linalg.det(warp[:, :2])) > 0):
        return None
    return np.array([math.log(area) / 2, *(warp @ [*(middle - corner), 1] - middle)])


def _warped(picture: Pixels, motion: Floats, middle: Floats) -> Floats:
    # OpenCV's own warp rounds positions to 1/32 px, which is as much as a short move gives.
    zoom = math.exp(motion[0])
    offset = (middle * (1 - zoom) + motion[1:])[::-1]
    return np.asarray(ndimage.affine_transform(picture, [zoom, zoom], offset, mode="nearest"))


def _tiles(*planes: Pixels) -> Floats:
    """Shape (rows, columns, pixels, planes), inside the margin."""
    shape = np.array(planes[0].shape)
    rows, columns = counts = (shape * (1 - 2 * _MARGIN)).astype(int) // _TILE_PX
    top, left = (shape - counts * _TILE_PX) // 2
    inside = np.stack(planes, -1)[top : top + rows * _TILE_PX, left : left + columns * _TILE_PX]
    tiles = inside.reshape(rows, _TILE_PX, columns, _TILE_PX, -1).swapaxes(1, 2)
    return np.asarray(tiles.reshape(rows, columns, _TILE_PX**2, -1), float)


def _by_region(values: Floats) -> Floats:
    for axis, count in enumerate(_REGIONS):
        parts = np.array_split(values, count, axis)
        values = np.stack([part.sum(axis) for part in parts], axis)
    return values.reshape(-1, *values.shape[2:])
