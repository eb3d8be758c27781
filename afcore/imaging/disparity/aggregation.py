"""Letting cells vote on each other's disparity, along paths that a picture's edges weaken."""

import cv2
import numpy as np

from afcore.frame import Floats
from afcore.imaging.planes import Plane
from afcore.jit import kernel

_STEP_PENALTY = 11.0  # for a change as large as the band
_JUMP_PENALTY = 16.0
_EDGE_CONTRAST = 0.2
_LEAST_BOND = 0.1
_FIRST_LEG_SHARE = 0.25


def edge_steps(guide: Plane) -> tuple[Plane, Plane]:
    """The largest step in any channel to the next cell along the rows, and down the columns."""
    along, down = (np.abs(np.diff(guide, axis=axis)).max(axis=2) for axis in (1, 0))
    return along, down


def aggregated(costs: Plane, trust: Plane, guide: Plane, bands: Floats) -> Plane:
    """Semi-global matching on paths with one corner, which join every cell to every other.

    `bands` are the disparities that were tried, in units of the band.
    """
    costs = np.asarray(cv2.GaussianBlur(costs, (0, 0), 0.45))
    least = costs.min(axis=2, keepdims=True)
    floor = np.float32(np.median(least) + 1e-12)
    # The log is the likelihood when the error of the model is not known beforehand.
    own = np.log((costs + floor) / (least + floor)) * trust[..., None]
    own += np.float32(1e-5) * np.abs(bands)  # with no evidence at all, say 0
    bonds = [_LEAST_BOND + np.exp(steps / -_EDGE_CONTRAST) for steps in edge_steps(guide)]
    step_penalty = float(_STEP_PENALTY * (bands[1] - bands[0]))
    total: Plane = np.zeros_like(own)
    for first in (0, 1):
        leg = own.copy()
        _add_paths(own, bonds[first], first, step_penalty, leg)
        leg *= _FIRST_LEG_SHARE
        total += leg
        _add_paths(leg, bonds[1 - first], 1 - first, step_penalty, total)
    return total


def parabolas(costs: Plane, around: Plane) -> tuple[Plane, Plane, Plane]:
    """Through the three costs nearest each place: the lowest point's place, cost and curvature."""
    middle = np.rint(around).astype(np.intp).clip(1, costs.shape[2] - 2)
    before, at, after = (
        np.take_along_axis(costs, middle[..., None] + n, 2)[..., 0] for n in (-1, 0, 1)
    )
    slope, curvature = (after - before) / 2, np.maximum((after + before) / 2 - at, 0)
    offset = np.clip(-slope / (2 * curvature + 1e-30), -1.5, 1.5)
    lowest = np.maximum(at + offset * (slope + offset * curvature), 0)
    return middle.astype(np.float32) + offset, lowest, curvature


@kernel
def _add_paths(costs: Plane, bonds: Plane, down: int, step_penalty: float, total: Plane) -> None:
    rows, columns, count = costs.shape
    lines, length = (columns, rows) if down else (rows, columns)
    path = np.empty(count, np.float32)
    for line in range(lines):
        for backward in range(2):
            path[:] = 0
            for step in range(length):
                at = length - 1 - step if backward else step
                y, x = (at, line) if down else (line, at)
                if step:
                    between = at if backward else at - 1
                    bond = bonds[between, line] if down else bonds[line, between]
                    rise, jump = np.float32(step_penalty * bond), np.float32(_JUMP_PENALTY * bond)
                    least = path[0]
                    for n in range(1, count):
                        least = min(least, path[n])
                        path[n] = min(path[n], path[n - 1] + rise)
                    for n in range(count - 2, -1, -1):
                        path[n] = min(path[n], path[n + 1] + rise)
                    for n in range(count):
                        path[n] = min(path[n] - least, jump)
                for n in range(count):
                    total[y, x, n] += path[n]
                    path[n] += costs[y, x, n]
