"""The scale, turn and shift between two pictures that differ in focus.

A change of focus is even about an edge and a shift is odd, so a fit to the gradients that both
pictures share sees the shift and not the blur. Tiles are weighed by how well they agree, which
leaves out depth edges, glints and things that moved.
"""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from afcore.imaging.planes import Matrix, Plane, block_to_pixel, corner_shift, shrunk, warped

_COARSEST_SIDE = 36
_TILES = 1200
_MOST_STEPS = 12
_SETTLED_PX = 0.12
_LEAST_SIDE = 16
_LEAST_CORRELATION = 0.3
_DOUBTFUL_PX, _LEAST_BETTERING, _MOST_WORSENING = 0.3, 0.98, 1.05


@dataclass(frozen=True)
class Match:
    """Lengths are in pixels of the finest level."""

    matrix: Matrix
    """From the anchor's pixels to the other picture's."""
    correlation: float
    """The correlation of their detail, once matched."""
    error_px: float
    """The standard error at the corners, from the scatter of the tiles."""
    level: int = 0
    """The finest at which the pictures are alike."""


NO_MATCH = Match(np.eye(3), 0.0, math.inf)


def detail_levels(luma: Plane) -> list[Plane]:
    """Band-passed copies, finest first, each half the size of the last."""
    levels: list[Plane] = []
    while not levels or min(luma.shape) >= _COARSEST_SIDE:
        smooth = cv2.GaussianBlur(luma, (5, 5), 0)
        band = smooth - cv2.blur(smooth, (9, 9))
        # One glint must not outweigh the rest of the picture.
        limit = 40 * float(cv2.norm(band, cv2.NORM_L1)) / band.size
        faint = limit <= 1e-6 * float(cv2.norm(luma, cv2.NORM_INF))
        levels.append(np.asarray(band * 0 if faint else band / (limit + np.abs(band))))
        if min(luma.shape) < 2:
            break
        luma = shrunk(luma, 2)
    return levels


def match(anchor: list[Plane], other: list[Plane], guess: Matrix) -> Match:
    """Refine a guess, from the coarsest level to the finest."""
    best = NO_MATCH

    def worsening(level: int, matrix: Matrix) -> float:
        return mismatch(anchor, other, level, matrix) / (
            mismatch(anchor, other, level, guess) + 1e-9
        )

    for level in reversed(range(len(anchor))):
        found = _refined(anchor[level], other[level], _rescaled(guess, 2.0**-level))
        if found.correlation < _LEAST_CORRELATION:
            continue
        matrix = _rescaled(found.matrix, 2.0**level)
        # The rims of a blur disc at two sizes fit together on one side, so a long step has to
        # improve the whole picture, and must not spoil the coarser one.
        step_px = corner_shift(matrix @ np.linalg.inv(guess), anchor[0].shape)
        if step_px > _DOUBTFUL_PX * 2**level and (
            worsening(level, matrix) > _LEAST_BETTERING
            or (best is not NO_MATCH and worsening(best.level, matrix) > _MOST_WORSENING)
        ):
            matrix = guess
        best = Match(matrix, found.correlation, found.error_px * 2**level, level)
        guess = matrix
    return best


def mismatch(anchor: list[Plane], other: list[Plane], level: int, matrix: Matrix) -> float:
    """One minus the correlation of one level, under a matrix for the finest."""
    shape = anchor[level].shape
    inner = tuple(slice(n // 16, n - n // 16) for n in shape)
    first, second = (
        anchor[level][inner],
        warped(other[level], _rescaled(matrix, 2.0**-level), shape)[inner],
    )
    norm = math.sqrt(float((first * first).sum()) * float((second * second).sum()))
    return 1 - float((first * second).sum()) / (norm or 1)


def far_guess(anchor: list[Plane], other: list[Plane]) -> Matrix:
    """A shift by phase correlation, for pictures too far apart for their gradients to meet."""
    level, guess = max(len(anchor) - 2, 0), np.eye(3)
    (x, y), _ = cv2.phaseCorrelate(anchor[level].copy(), other[level].copy())
    guess[:2, 2] = np.nan_to_num([x, y]) * 2**level
    return guess


def _rescaled(matrix: Matrix, factor: float) -> Matrix:
    """The same motion in pictures `factor` times as large."""
    return block_to_pixel(factor) @ matrix @ block_to_pixel(1 / factor)


def _refined(anchor: Plane, other: Plane, matrix: Matrix) -> Match:
    if min(anchor.shape) < _LEAST_SIDE:
        return NO_MATCH
    side = 2 ** max(2 if min(anchor.shape) < 64 else 3, round(math.log2(anchor.size / _TILES) / 2))
    rows, columns = (n // side for n in anchor.shape)
    if not rows * columns:
        return NO_MATCH
    centre = (np.array(anchor.shape[::-1]) - 1) / 2
    y, x = (np.mgrid[:rows, :columns].reshape(2, -1) + 0.5) * side - 0.5
    across, down, one, zero = x - centre[0], y - centre[1], np.ones_like(x), np.zeros_like(x)
    # How each tile moves with scale, turn, x and y.
    motion = np.array([[across, -down, one, zero], [down, across, zero, one]]).transpose(2, 0, 1)
    corner = np.array([centre @ centre, centre @ centre, 1, 1])

    for _ in range(_MOST_STEPS):
        sums = _tile_sums(anchor, warped(other, matrix, anchor.shape), side)
        places = (matrix[:2] @ [x, y, one]).T
        inside = (np.abs(places - centre) <= centre - side / 2 + 1).all(axis=1)
        if inside.sum() < max(6, len(x) / 5) or not sums[5:7, inside].any(axis=1).all():
            return NO_MATCH
        (scale, turn, *shift), variance = _fit(sums[:, inside], motion[inside])
        step = np.array([[1 + scale, -turn, 0], [turn, 1 + scale, 0], [0, 0, 1]])
        step[:2, 2] = centre - step[:2, :2] @ centre + shift
        matrix = matrix @ step
        if corner_shift(step, anchor.shape) < _SETTLED_PX:
            break
    first, second, both = sums[5:, inside].sum(axis=1)
    return Match(matrix, both / math.sqrt(first * second), math.sqrt(variance @ corner))


def _tile_sums(anchor: Plane, other: Plane, side: int) -> NDArray[np.float64]:
    mean, change = anchor + other, anchor - other
    dx = np.asarray(cv2.Sobel(mean, cv2.CV_32F, 1, 0, ksize=1, scale=0.25))
    dy = np.asarray(cv2.Sobel(mean, cv2.CV_32F, 0, 1, ksize=1, scale=0.25))
    pairs: list[Any] = [(dx, dx), (dx, dy), (dy, dy), (dx, change), (dy, change)]
    pairs += [(anchor, anchor), (other, other), (anchor, other)]
    return np.array([shrunk(a * b, side).ravel() for a, b in pairs], np.float64)


def _fit(
    sums: NDArray[np.float64], motion: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The step in the four parameters, and the variance of each."""
    xx, xy, yy, x_pull, y_pull, first, second, both = sums
    structure = np.array([[xx, xy], [xy, yy]]).transpose(2, 0, 1)
    pull = np.stack([x_pull, y_pull], axis=1)
    normal = motion.transpose(0, 2, 1) @ structure @ motion
    push = np.einsum("tij,ti->tj", motion, pull)
    unlike = first + second - 2 * both
    trust = 1 / (unlike + 0.1 * unlike.mean() + 0.0005 * first.mean())
    weight = trust
    for last in (False, False, True):
        total = np.tensordot(weight, normal, 1)
        # Damped, so that a picture of stripes does not slide along them.
        damping = 1e-4 * (weight * (xx + yy)) @ (motion**2).sum(axis=1)
        inverse = np.linalg.inv(total + np.diag(damping + 1e-30))
        step = inverse @ (weight @ push)
        if not last:
            left = pull - np.einsum("tij,tj->ti", structure, motion @ step)
            off_px = np.hypot(*left.T) / (xx + yy + 1e-30)
            usual = max(float(np.average(off_px, weights=weight * (xx + yy) + 1e-30)), 0.02)
            weight = trust / (1 + (off_px / usual) ** 2)
    scatter = (weight[:, None] * (push - normal @ step)) @ inverse
    return step, (scatter**2).sum(axis=0)
