"""Questions about the subject's position that the posterior answers."""

import math

import numpy as np

from afcore.frame import Floats
from afcore.jit import exact_kernel

_OUTSIDE_BRACKET = 0.003


class Marginal:
    """Of `joint[timing, cell]`, over cells whose positions and widths are `grid`, in dioptres.

    A `bracket` is a range outside which the subject is all but ruled out.
    """

    def __init__(self, joint: Floats, grid: Floats, bracket: tuple[float, float] | None) -> None:
        self.cells, self.widths = grid.astype(float)
        if bracket:
            inside = (self.cells > bracket[0] - self.widths / 2) & (
                self.cells < bracket[1] + self.widths / 2
            )
            # The model may have all but ruled the bracket out, so it gets a floor.
            joint = (
                np.where(inside, joint + 1e-6 * joint.sum(axis=1, keepdims=True), 0)
                + _OUTSIDE_BRACKET * joint[:, inside].sum() * joint
            )
            joint = (joint / joint.sum()).astype(np.float32)
        self.joint, self.mass = joint, joint.sum(axis=0, dtype=float)
        self._edges = np.concatenate(
            [self.cells[:1] - self.widths[0] / 2, self.cells + self.widths / 2]
        )
        self._cumulative = np.concatenate([[0], self.mass.cumsum()])

    def below(self, positions: Floats) -> Floats:
        """The probability that the subject is farther than each position."""
        return np.asarray(np.interp(positions, self._edges, self._cumulative))

    def estimate(self, tolerance: float) -> tuple[float, float]:
        """The position, from the likeliest mode alone, and its sigma from them all."""
        cells, reach = self.cells, np.maximum(tolerance, self.widths)
        mode = (self.below(cells + reach) - self.below(cells - reach)).argmax()
        local = self.mass * (np.abs(cells - cells[mode]) < 3 * reach[mode])
        position = float(local @ cells / local.sum())
        return position, math.sqrt(self.mass @ (cells - position) ** 2 + (tolerance / 10) ** 2)

    def unseen(
        self, visited: Floats, limits: tuple[float, float], step: float, least: float
    ) -> float | None:
        """Where best to sample, if the subject is at `least` so likely to be far from all."""
        place = _unseen(
            np.clip(self.cells, *limits), self.mass, visited, step, least, limits[1] - limits[0]
        )
        return None if math.isnan(place) else place


@exact_kernel
def _unseen(
    cells: Floats, mass: Floats, visited: Floats, step: float, least: float, span: float
) -> float:
    unseen = mass.copy()
    for position in visited:
        for c in range(cells.size):
            unseen[c] *= abs(cells[c] - position) > 0.55 * step
    best, place = 0.0, math.nan
    for here in cells[:: 1 if unseen.sum() > least else cells.size]:
        cover = 0.0
        for c in range(cells.size):
            away = abs(cells[c] - here)
            cover += unseen[c] * (1.0 * (away < 0.25 * step) + 1.0 * (away < 0.55 * step))
        cover /= 1 + abs(here - visited[-1]) / span  # of two that are as good, the nearer
        if cover > best and unseen.sum() > least:
            best, place = cover, here
    return place


@exact_kernel
def sharp_probability(
    joint: Floats, late: Floats, grid: Floats, path: Floats, before: Floats, blend: Floats,
    reach: float,
) -> float:  # fmt: skip
    """That the lens is within `reach` of the subject from this exposure on, along `path`.

    It is `before` for a `blend` of this exposure, or for all of it with the probability `late`.
    """
    total = 0.0
    for t in range(joint.shape[0]):
        slack, far, near = reach - path[1, 1, t], path[0, 1:, t].min(), path[0, 1:, t].max()
        for tardy in (False, True):
            if tardy or blend[t]:
                far, near = min(far, before[t]), max(near, before[t])
            low, high = near - slack, far + slack
            for c in range(joint.shape[1] * (low < high)):
                cell, width = grid[0, c], grid[1, c]
                inside = max(min(high, cell + width / 2) - max(low, cell - width / 2), 0) / width
                total += joint[t, c] * inside * (late[t, c] if tardy else 1 - late[t, c])
    return total
