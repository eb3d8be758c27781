"""The value that most of a set of noisy readings agree on."""

import math

import numpy as np

from afcore.frame import Floats
from afcore.jit import exact_kernel

_AGREEMENT_SIGMAS = 3.0
_MOST_CANDIDATES = 64
_CHANCE_AGREEMENT = 2.5  # readings: fewer than this can agree by luck


@exact_kernel
def _agreement(apart: float, sigma: float) -> float:
    """Tukey's weight: 1 for a perfect match, and 0 for an outlier."""
    share = (apart / (_AGREEMENT_SIGMAS * sigma)) ** 2
    return (1 - share) ** 2 if share < 1 else 0.0


@exact_kernel
def consensus(
    values: Floats, sigmas: Floats, votes: Floats, slack: Floats, members: Floats
) -> tuple[float, float]:
    """The mean of the group with the most votes, and its standard error.

    Readings agree if they lie within their sigmas and their `slack`. `members` receives how far
    each belongs to the group, from 0 to 1. Without any votes, the error is infinite.
    """
    count = values.size
    widths = np.hypot(sigmas, slack)
    centre, best = 0.0, 0.0
    for candidate in range(0, count, count // _MOST_CANDIDATES + 1):
        support = 0.0
        for i in range(count):
            if votes[i] > 0 and votes[candidate] > 0:
                support += votes[i] * _agreement(values[i] - values[candidate], widths[i])
        if support > best:
            centre, best = values[candidate], support
    members[:] = 0
    if best == 0:
        return 0.0, math.inf

    weights = noise = scatter = squares = 0.0
    for _ in range(4):
        weights = total = noise = scatter = squares = 0.0
        for i in range(count):
            if votes[i] > 0:
                apart = values[i] - centre
                members[i] = _agreement(apart, widths[i])
                # Slack admits a reading, but the surest count most: blends of depths are unsure.
                weight = members[i] / (sigmas[i] ** 2 + (slack[i] / 5) ** 2)
                weights += weight
                total += weight * apart
                noise += (weight * sigmas[i]) ** 2
                scatter += (weight * apart) ** 2
                squares += weight * weight
        centre += total / weights
    # The readings' own scatter counts when it is more than their sigmas allow.
    scatter /= max(1 - squares / weights**2, 0.3)
    return centre, math.sqrt(max(noise, scatter)) / weights


@exact_kernel
def pool_cells(
    values: Floats, sigmas: Floats, grid: tuple[int, int], slack: float
) -> tuple[Floats, Floats]:
    """The consensus and its standard error in each tile of `grid`, laid over a grid of cells."""
    rows, columns = values.shape
    pooled, errors = np.empty(grid), np.empty(grid)
    for row in range(grid[0]):
        top = row * rows // grid[0]
        bottom = max((row + 1) * rows // grid[0], top + 1)
        for column in range(grid[1]):
            first = column * columns // grid[1]
            last = max((column + 1) * columns // grid[1], first + 1)
            cells = values[top:bottom, first:last].flatten()
            noise = sigmas[top:bottom, first:last].flatten()
            slacks, members = np.full(cells.size, slack), np.empty(cells.size)
            votes = 1 / np.hypot(noise, slacks)
            pooled[row, column], error = consensus(cells, noise, votes, slacks, members)
            agreeing, voters = 0.0, 0
            for cell in range(cells.size):
                agreeing, voters = agreeing + members[cell], voters + (votes[cell] != 0)
            agreed = agreeing >= min(_CHANCE_AGREEMENT, 0.5 * voters)
            errors[row, column] = error if agreed else math.inf
    return pooled, errors
