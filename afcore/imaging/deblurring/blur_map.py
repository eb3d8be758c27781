"""The blur of each cell of the picture."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from afcore.frame import Floats
from afcore.imaging.deblurring.kernels import KernelField
from afcore.imaging.deblurring.likelihood import Windows, lowest
from afcore.imaging.threads import in_parallel

_ONE_WAY = np.concatenate([np.arange(0.0, 12, 1.5), np.geomspace(12, 48, 15)])
BLURS_PX = np.concatenate([-_ONE_WAY[:0:-1], _ONE_WAY])  # pixels, times the windows' unit
_BLOCK_CELLS = 8  # they share one set of kernels
# Costs are in units of log likelihood.
_DOUBTED_COST = 150.0
_STEP_COST = 10.0
_JUMP_COST = 100.0
_CLEAR_LEADS, _CLEAR_LEAD_SHARE = (10.0, 20.0), 0.3
_DOUBT = np.interp(np.abs(BLURS_PX), (0, 3, 48), (0, 4, 5))  # without evidence, nothing is blurred


@dataclass(frozen=True, eq=False)
class BlurMap:
    """One value for each square cell."""

    blur_px: Floats
    """The signed diameter."""
    evidence: Floats
    """How much likelier the cell itself finds its best blur than a typical one, as a logarithm."""
    is_beyond: NDArray[np.bool_]
    """Where the blur may be larger than any that was tried. `blur_px` is 0 there."""
    cell_px: int

    @property
    def share_beyond(self) -> float:
        """Of the cells that hold anything to go by."""
        return float(np.average(self.is_beyond, weights=np.log1p(self.evidence) + 1e-9))


def find_blurs(windows: Windows, field: KernelField, *, roughly: bool = False) -> BlurMap:
    """The likeliest blurs. `roughly` uses the central kernels everywhere, which is quicker."""
    blurs = BLURS_PX * windows.unit
    central = windows.hypotheses(field.at(0, 0), blurs) if roughly else None
    costs = np.empty((*windows.shape, len(blurs)), np.float32)

    def weigh(block: tuple[slice, slice]) -> None:
        hypotheses = central or windows.hypotheses(field.at(*windows.place(*block)), blurs)
        costs[block] = hypotheses.costs(windows.powers(*block)).reshape(costs[block].shape)

    in_parallel(weigh, blocks(windows.shape, _BLOCK_CELLS))
    costs -= costs.min(axis=2, keepdims=True)
    if not roughly:  # a blur beyond those tried would tie with its mirror image too
        costs *= _shown_by_disparity(costs)
    costs *= windows.trust[..., None]
    best, _ = lowest(_with_neighbours(costs), axis=2)
    found = np.interp(best, np.arange(len(blurs)), blurs)
    is_beyond = np.abs(found) == blurs[-1]
    return BlurMap(found * ~is_beyond, np.median(costs, axis=2), is_beyond, windows.cell_px)


def blocks(shape: tuple[int, ...], most_cells: int) -> list[tuple[slice, slice]]:
    """The rows and columns of nearly equal blocks that cover a grid."""
    edges = (np.linspace(0, n, -(-n // most_cells) + 1).round().astype(int).tolist() for n in shape)
    down, across = ([slice(*ends) for ends in pairwise(line)] for line in edges)
    return [(rows, columns) for rows in down for columns in across]


def _shown_by_disparity(costs: Floats) -> Floats:
    """From 0 to 1, how clearly each cell's best blur beats its mirror image.

    If the two tie, the views do not differ, and the cell may be sharp stripes along the split.
    A lead is clear beside that over no blur at all, or if the cells around it share it.
    """
    best = costs.argmin(axis=2, keepdims=True)
    lead, sharp = (
        np.take_along_axis(costs[..., ::-1], best, 2),
        costs[..., len(BLURS_PX) // 2, None],
    )
    own = np.minimum((lead + 1) / (_CLEAR_LEAD_SHARE * sharp + 1), 1) ** 2
    shared = np.abs(cv2.blur(lead * np.sign(BLURS_PX[best]), (3, 3)))[..., None]
    return np.asarray(np.maximum(own, np.interp(shared, _CLEAR_LEADS, (0, 1))))


def _with_neighbours(costs: Floats) -> Floats:
    """Semi-global matching, twice over: cells with little to say follow those around them."""
    total = own = _DOUBTED_COST * np.log1p(costs / _DOUBTED_COST) + _DOUBT
    for _ in range(2):
        beside = _from_above_and_below(total.swapaxes(0, 1)).swapaxes(0, 1)
        total = own + (_from_above_and_below(total) + beside) / 2
    return np.asarray(total)


def _from_above_and_below(costs: Floats) -> Floats:
    labels = np.arange(len(BLURS_PX), dtype=np.float32)
    total = np.zeros_like(costs)
    for rows in (range(len(costs)), range(len(costs))[::-1]):
        message = np.zeros_like(costs[0])
        for row in rows:
            total[row] += message
            message += costs[row]
            message -= message.min(axis=1, keepdims=True)
            for ramp, way in ((_STEP_COST * labels, 1), (-_STEP_COST * labels, -1)):
                message = np.minimum.accumulate((message - ramp)[:, ::way], axis=1)[:, ::way] + ramp
            message = np.minimum(message, _JUMP_COST)
    return total
