"""Damped least squares within limits, as lens design programs do it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from afcore.errors import InputError
from afcore.frame import Floats
from afmodels.codesign.bench import Bench, Linearised

SPARE = 0.002  # aim this far inside each limit, as limits curve
_SOFTNESS = 1e-6
_CORRECTIONS = 4
_DAMPINGS = (0.1, 1.0, 10.0)
_MOST_DAMPING = 1e5
_SETTLED = 1e-3  # stop below this improvement over `_PATIENCE` iterations
_PATIENCE = 3


class Fit(NamedTuple):
    """A design within its limits, and the RMS distance of its rays from their targets."""

    miss_um: float
    design: Floats


def least_spot(
    bench: Bench, iterations: int, report: Callable[[int, float], None]
) -> tuple[Floats, Floats]:
    """The design with the least RMS spot, and the spot in um after each iteration."""
    start = np.zeros(bench.space.size)
    best = Fit(bench.spot_um(start), start)
    spots_um, damping = [best.miss_um], 10.0
    while len(spots_um) <= iterations and not is_settled(spots_um):
        slopes, before = bench.linearise(best.design), best
        while best is before and damping < _MOST_DAMPING:
            for tried in np.multiply(_DAMPINGS, damping):
                stiffness = tried * before.miss_um**2
                fit = approach(bench, slopes, before.design, stiffness, np.zeros(1))
                if fit.miss_um < best.miss_um:
                    best, damping = fit, tried
            damping *= 100 if best is before else 1
        spots_um.append(best.miss_um)
        report(len(spots_um) - 1, best.miss_um)
    return best.design, np.array(spots_um)


def is_settled(spots_um: list[float]) -> bool:
    """Whether the optimisation has converged."""
    return len(spots_um) > _PATIENCE and spots_um[-1] > (1 - _SETTLED) * spots_um[-1 - _PATIENCE]


def approach(
    bench: Bench, slopes: Linearised, near: Floats, stiffness: float, wanted_um: Floats
) -> Fit:
    """A design close to `near` whose landings are nearest to those wanted.

    Repeating the step on the same slopes follows a curved valley, for one trace each time.
    """
    axes = whitening(slopes, stiffness)
    design, best = near, Fit(np.inf, near)
    for _ in range(1 + _CORRECTIONS):
        try:
            rays, (margins,) = bench.measure(design[None])
        except InputError:  # the step gives no valid lens
            break
        if not np.isfinite(margins).all():
            break
        miss_um = bench.landings_um(rays)[0] - wanted_um
        if margins.min() > -1e-9 and np.linalg.norm(miss_um) < best.miss_um:
            best = Fit(float(np.linalg.norm(miss_um)), design)
        step = -axes.T @ (miss_um @ slopes.landings_um + stiffness * (design - near))
        design = design + axes @ within_limits(step, margins, slopes.margins @ axes)
    return best


def whitening(slopes: Linearised, stiffness: float) -> Floats:
    """Columns of variables that each move the rays by 1 um RMS, or else go `stiffness` ** -0.5."""
    values, vectors = np.linalg.eigh(slopes.landings_um.T @ slopes.landings_um)
    return np.asarray(vectors / np.sqrt(np.maximum(values, 0) + stiffness))


def movable_limits(slopes: Floats) -> NDArray[np.bool_]:
    """Which margins the variables can change."""
    lengths = np.linalg.norm(slopes, axis=1)
    return np.asarray(lengths > 1e-3 * np.median(lengths))


def within_limits(step: Floats, margins: Floats, slopes: Floats) -> Floats:
    """The nearest point to `step` at which no margin is negative, if margins are linear."""
    lengths, movable = np.linalg.norm(slopes, axis=1), movable_limits(slopes)
    normals = slopes[movable] / lengths[movable, None]
    shortfall = (SPARE - margins[movable]) / lengths[movable] - normals @ step
    if shortfall.max(initial=0) <= 0:
        return step
    close = shortfall > -10 * shortfall.max()
    normals, root = normals[close], np.sqrt(_SOFTNESS)
    # Solve the dual problem, for each limit's Lagrange multiplier.
    matrix = np.vstack([normals.T, root * np.eye(len(normals))])
    wanted = np.append(np.zeros(len(step)), shortfall[close] / root)
    return np.asarray(step + nnls(matrix, wanted, maxiter=100 * len(normals))[0] @ normals)
