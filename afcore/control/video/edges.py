"""Tiles on a subject's outline read a blend of two depths, which would drag the lens."""

import numpy as np

from afcore.control.depths import Group
from afcore.frame import DefocusMap

_OWN_OBJECT_TILES = 4.0
_APART = 4.0  # tolerances


def without_blends(groups: list[Group], phase: DefocusMap, tolerance: float) -> list[Group]:
    """Less the small groups between two larger ones, and with small subjects read at their core.

    `groups` are sorted by support, as they come.
    """
    kept: list[Group] = []
    for group in groups:
        sides = {np.sign(group.value - other.value) for other in kept}
        if len(sides) < 2 or group.support > _OWN_OBJECT_TILES:
            kept.append(group)
    return [_core(group, kept, phase, tolerance) for group in kept]


def _core(group: Group, groups: list[Group], phase: DefocusMap, tolerance: float) -> Group:
    """By the half of its tiles that lie farthest from the other depths."""
    gaps = [group.value - other.value for other in groups]
    sides = {np.sign(gap) for gap in gaps if abs(gap) > _APART * tolerance}
    if len(sides) != 1 or group.support > 2 * _OWN_OBJECT_TILES or group.tiles.size < 2:
        return group
    side, members = sides.pop(), group.tiles > 0
    values, sigmas = phase.defocus.ravel()[members], phase.sigma.ravel()[members]
    core = side * values >= np.median(side * values)
    value = float(np.average(values[core], weights=1 / (sigmas[core] ** 2 + group.sigma**2)))
    # Noise alone would put the outer half that far out.
    excess = max(side * (value - group.value) - group.sigma / 2, 0.0)
    return group._replace(value=group.value + float(side * excess))
