"""Cutting a picture in two along the cheapest seams.

This is the labelling that a graph cut finds (compare Agarwala et al. 2004), relaxed to weighted
total variation. It is solved from coarse to fine by primal-dual steps (Pock and Chambolle 2011).
"""

import cv2
import numpy as np

from afcore.imaging.planes import Plane

_COARSEST_SIDE = 12
_FINEST_STEPS, _MOST_STEPS = 4, 24
_DUAL_RATE = 1.5


def cut(lead: Plane, seam_cost: Plane) -> Plane:
    """1 where the first of two frames is taken, and 0 where the second is.

    Taking the first gains `lead` in each cell. A seam costs `seam_cost`, which must be positive,
    for each cell of its length.
    """
    return (_relaxed(lead, seam_cost, _FINEST_STEPS) > 0.5).astype(np.float32)


def _relaxed(lead: Plane, seam_cost: Plane, steps: int) -> Plane:
    if min(lead.shape) < _COARSEST_SIDE:
        label = np.full_like(lead, 0.5)
    else:
        # A coarser cell has four times the area, but only twice the length.
        coarse = _relaxed(2 * _halved(lead), _halved(seam_cost), min(2 * steps, _MOST_STEPS))
        label = np.asarray(cv2.resize(coarse, lead.shape[::-1]))

    # Flattened, a cell's neighbours are a row and one place on. No seam joins the ends of rows.
    rate = 1 / (8 * _DUAL_RATE * np.asarray(cv2.blur(seam_cost, (3, 3))).ravel())
    columns, pull, cost = lead.shape[1], lead.ravel() * rate, seam_cost.ravel()
    limits = {gap: (cost[gap:] + cost[:-gap]) / 2 for gap in (columns, 1)}
    limits[1][columns - 1 :: columns] = 0
    flows = {gap: np.zeros_like(limit) for gap, limit in limits.items()}
    label = ahead = label.ravel()
    for _ in range(steps):
        push = np.zeros_like(label)
        for gap, flow in flows.items():
            flow += _DUAL_RATE * (ahead[gap:] - ahead[:-gap])
            carried = _clip(flow, -1, 1) * limits[gap]
            push[:-gap] += carried
            push[gap:] -= carried
        moved = _clip(label + pull + rate * push, 0, 1)
        label, ahead = moved, 2 * moved - label
    return label.reshape(lead.shape)


def _clip(values: Plane, low: float, high: float) -> Plane:
    """In place. On the coarse levels, `np.clip` would spend most of its time on its checks."""
    return np.minimum(np.maximum(values, low, out=values), high, out=values)


def _halved(plane: Plane) -> Plane:
    half = (plane.shape[1] // 2, plane.shape[0] // 2)
    return np.asarray(cv2.resize(plane, half, interpolation=cv2.INTER_AREA))
