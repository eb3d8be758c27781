"""Sorting the tiles of a window into objects at different depths, and picking the subject."""

import math
from typing import NamedTuple

import numpy as np

from afcore.control.settings import Prefer
from afcore.frame import DefocusMap, Floats
from afcore.measure.consensus import consensus

_MOST_GROUPS = 4
_TRIAL_DEPTHS = 96
LEAST_TILES = 1.4  # fewer may be chance, or the blend at a depth edge
_CHANCE_SHARE = 0.1  # of tiles that show only noise, about so many agree
_GAIN_SPREAD = 0.08  # over the field, beyond what the profile says


class Group(NamedTuple):
    """Tiles that agree on a value, in dioptres."""

    value: float
    sigma: float
    support: float
    """How many well-measured tiles it is worth."""
    tiles: Floats
    """How far each tile belongs to it, from 0 to 1."""

    def junk_probability(self, tiles: int) -> float:
        """Among so many tiles of noise, a few will agree."""
        return 0.8 * math.exp(-self.support / (_CHANCE_SHARE * tiles))


def find_groups(values: Floats, sigmas: Floats, votes: Floats, slack: Floats) -> list[Group]:
    """The groups among flat arrays of tiles, the best supported first."""
    groups: list[Group] = []
    votes = votes.copy()
    while len(groups) < _MOST_GROUPS:
        tiles = np.empty(values.size)
        value, sigma = consensus(values, sigmas, votes, slack, tiles)
        if sigma == math.inf:
            break
        groups.append(Group(value, sigma, float(np.sqrt(tiles) @ votes), tiles))
        votes[tiles > 0] = 0
    return sorted(groups, key=lambda group: -group.support)


def defocus_groups(found: DefocusMap, tolerance: float, nonlinearity: float) -> list[Group]:
    """The depths in a defocus map, each with a sigma that covers errors common to its tiles."""
    known = np.isfinite(found.defocus) & (found.sigma >= 0)
    values = np.where(known, found.defocus, 0.0).astype(float).ravel()
    sigmas = np.where(known, np.maximum(found.sigma, 1e-6), np.inf).astype(float).ravel()
    sigmas *= math.sqrt(found.overlap)
    size = np.abs(values)
    votes = 1 / (1 + (sigmas / (3 * tolerance + 0.3 * size)) ** 2)
    groups = find_groups(values, sigmas, votes, np.hypot(0.6 * tolerance, _GAIN_SPREAD * size))
    least_tiles = min(LEAST_TILES, values.size / 3)
    groups = [
        group if group.support >= least_tiles else group._replace(sigma=group.sigma + tolerance / 2)
        for group in groups
    ]

    if found.whole is not None:
        whole = Group(*found.whole, values.size, np.ones(values.size))
        seen = math.isfinite(whole.value + whole.sigma)
        if not groups or groups[0].support < least_tiles:
            # A lone tile may be chance. If it is not, the window as a whole shows it too.
            groups = [whole] if seen else []
        elif seen and votes.sum() < values.size / 2 and whole.sigma < 1.3 * groups[0].sigma:
            # In dim light few tiles answer, and the whole knows better unless it blends depths.
            groups = groups if any(_apart(whole, group, 0.0) for group in groups[:2]) else [whole]
    return [
        group._replace(sigma=math.hypot(group.sigma, nonlinearity * group.value, tolerance / 12))
        for group in groups
    ]


def by_weight(groups: list[Group], weights: Floats | None) -> list[Group]:
    """With the group first whose tiles weigh most, if the tiles have weights."""
    if weights is None or any(group.tiles.size != weights.size for group in groups):
        return groups
    return sorted(groups, key=lambda g: -g.support * (g.tiles @ weights) / (g.tiles.sum() + 1e-9))


def _apart(one: Group, other: Group, margin: float) -> bool:
    return abs(one.value - other.value) > 2 * math.hypot(one.sigma, other.sigma) + margin


def rivals(groups: list[Group], least_share: float, tolerance: float) -> list[Group]:
    """The best-supported group, and those large and distinct enough to be taken instead."""
    least = max(LEAST_TILES, least_share * sum(group.support for group in groups))
    return groups[:1] + [
        group
        for group in groups[1:]
        if group.support >= least and _apart(group, groups[0], tolerance)
    ]


def pick_subject(candidates: list[Group], prefer: Prefer, nearer_sign: int = 1) -> Group:
    """The preferred of `rivals`. `nearer_sign` is that of a nearer value, or 0 if unknown."""
    direction = {Prefer.NEAR: 1, Prefer.FAR: -1, Prefer.LARGEST: 0}[prefer] * nearer_sign
    return max(candidates, key=lambda group: direction * group.value)


def contrast_groups(
    values: Floats, positions: Floats, width: float, tolerance: float
) -> list[Group]:
    """The depths at which the tiles' focus values, `values[sample, tile]`, peak.

    Each tile's curve is correlated with a peak of that `width` at every depth.
    """
    logs = np.log(np.maximum(values, 0) + 0.02 * np.abs(values).max(axis=0) + 1e-30)
    depths = np.linspace(positions.min() - width, positions.max() + width, _TRIAL_DEPTHS)
    peaks = np.log((1 + ((positions[:, None] - depths) / width) ** 2) ** -1.5 + 0.02)
    logs, peaks = logs - logs.mean(axis=0), peaks - peaks.mean(axis=0)
    sizes = np.outer((logs**2).sum(axis=0), (peaks**2).sum(axis=0))
    explained = np.maximum(logs.T @ peaks, 0) ** 2 / (sizes + 1e-30)
    likelihood = (1.01 - explained) ** (1 - min(positions.size, 12) / 2)
    likelihood /= likelihood.sum(axis=1, keepdims=True)
    means = likelihood @ depths
    sigmas = np.sqrt(np.maximum(likelihood @ depths**2 - means**2, 0) + (tolerance / 2) ** 2)
    # Blur that spills in from next door gives a blank tile a false peak, but a faint one.
    detail = np.ptp(values, axis=0)
    votes = detail / (detail + 0.007 * detail.max() + 1e-300) / (1 + (sigmas / width) ** 4)
    groups = find_groups(means, sigmas, votes, np.full(means.size, tolerance / 2))
    if len(groups) < 2:
        return groups
    # A tile that shows some of another depth peaks between the two, so the outermost are purest.
    middle = sum(g.value * g.support for g in groups) / sum(g.support for g in groups)
    outward = [np.sign(g.value - middle) * (means - g.value) / tolerance for g in groups]
    return [
        g._replace(tiles=g.tiles * np.exp(np.minimum(out, 0)))
        for g, out in zip(groups, outward, strict=True)
    ]
