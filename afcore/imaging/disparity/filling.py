"""From disparity in cells, some of them unsure, to a map of every pixel that follows edges."""

import cv2
import numpy as np

from afcore.imaging.disparity.aggregation import edge_steps
from afcore.imaging.planes import Plane
from afcore.jit import kernel

_REACH_CELLS = 14.0
_EDGE_CONTRAST = 0.3
_JUMP_SHARE = 0.5
_SNAP_CONTRAST = 0.2
_SNAP_CELLS = 2


def filled(measured: Plane, weight: Plane, rough: Plane, guide: Plane, jump_px: float) -> Plane:
    """The weighted mean of what is within reach without crossing an edge, or a jump in `rough`."""
    jumps = edge_steps(rough[..., None])
    bonds = [
        np.exp(-1 / _REACH_CELLS - step / _EDGE_CONTRAST - jump / np.float32(_JUMP_SHARE * jump_px))
        for step, jump in zip(edge_steps(guide), jumps, strict=True)
    ]
    sums = np.dstack([measured * weight, weight]).astype(np.float32)
    along, down = (_spread(_spread(sums, bonds[n], n), bonds[1 - n], 1 - n) for n in (0, 1))
    total, weights = np.moveaxis(along + down, 2, 0)
    return np.asarray((total + 1e-3 * rough) / (weights + 1e-3))


def enlarged(cells: Plane, cell_guide: Plane, guide: Plane, jump_px: float) -> Plane:
    """The map at the guide's size. Beside a jump, a pixel follows the cells of its colour."""
    disparity = np.asarray(cv2.resize(cells, guide.shape[1::-1]), np.float32)
    spread = cv2.morphologyEx(cells, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    _snap(cells, cell_guide, np.asarray(spread) / np.float32(jump_px), guide, disparity)
    return disparity


@kernel
def _spread(sums: Plane, bonds: Plane, down: int) -> Plane:
    rows, columns, _ = sums.shape
    lines, length = (columns, rows) if down else (rows, columns)
    spread = -sums  # both directions count the cell itself
    for line in range(lines):
        for backward in range(2):
            value = weight = 0.0
            for step in range(length):
                at = length - 1 - step if backward else step
                y, x = (at, line) if down else (line, at)
                between = min(max(at if backward else at - 1, 0), length - 2)
                bond = bonds[between, line] if down else bonds[line, between]
                value, weight = bond * value + sums[y, x, 0], bond * weight + sums[y, x, 1]
                spread[y, x, 0] += value
                spread[y, x, 1] += weight
    return spread


@kernel
def _snap(cells: Plane, cell_guide: Plane, jumps: Plane, guide: Plane, disparity: Plane) -> None:
    rows, columns = cells.shape
    size = len(guide) // rows
    for y in range(len(guide)):
        row, at_y = y // size, (y + 0.5) / size - 0.5
        for x in range(guide.shape[1]):
            column, at_x = x // size, (x + 0.5) / size - 0.5
            share = min(2 * jumps[row, column] - 1, 1.0)
            if share <= 0:
                continue
            total = weights = np.float32(0)
            for i in range(max(row - _SNAP_CELLS, 0), min(row + _SNAP_CELLS + 1, rows)):
                for j in range(
                    max(column - _SNAP_CELLS, 0), min(column + _SNAP_CELLS + 1, columns)
                ):
                    unlike = np.float32(0)
                    for channel in range(guide.shape[2]):
                        step = guide[y, x, channel] - cell_guide[i, j, channel]
                        unlike += step * step
                    apart = 1 + ((i - at_y) ** 2 + (j - at_x) ** 2) * 0.125
                    apart += unlike * (1 / _SNAP_CONTRAST**2)
                    weight = np.float32(1) / np.float32(apart * apart) ** 2
                    total += weight * cells[i, j]
                    weights += weight
            disparity[y, x] += share * (total / weights - disparity[y, x])
