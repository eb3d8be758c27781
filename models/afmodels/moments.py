"""Disparity without a matcher's bias, from a fit of what the two kernels do differently.

Each view blurred by the other's kernel gives the same picture. Written as series of derivatives,
that is linear in the kernels' moments, and the first of them is the disparity between their
centroids. Unlike a spectrum, the fit loses nothing at a tile's border, which matters when the blur
is a third of the tile. In dim light it is the noisier of the two, so the network weighs them.
"""

from functools import lru_cache

import numpy as np

from afcore.frame import Floats

DISPARITY, ERROR, UNEXPLAINED, SHAPE = range(4)
"""What the shift left over and its rough error, in pixels, and the share of left minus right that
the fit leaves. From `SHAPE` on come moments that tell how wide and how lopsided the kernels are."""

_SAMPLE_PX = 4
_RADIUS = 4  # of the derivative filters, in samples
_ORDERS = 6
_MEAN, _APART = range(2)
# Each term is a plane and its derivatives along and across the split.
_FREE = ((_MEAN, 1, 0), (_MEAN, 0, 0))
_ODD_SHAPE = ((_MEAN, 3, 0), (_MEAN, 1, 2), (_MEAN, 2, 0), (_MEAN, 0, 1))
_EVEN_SHAPE = ((_APART, 2, 0), (_APART, 0, 2), (_APART, 1, 0))
_FIRST, _TARGET = (*_FREE, *_ODD_SHAPE, *_EVEN_SHAPE), (_APART, 0, 0)
_REST = [t for t in np.ndindex(2, _ORDERS, _ORDERS) if sum(t) < _ORDERS and t != _TARGET]
_PLANES, _ALONG, _ACROSS = np.transpose([*_FIRST, *(t for t in _REST if t not in _FIRST), _TARGET])

TERMS = _PLANES.size
SWAPPED = np.array([-1, 1, 1] + [-1] * len(_ODD_SHAPE) + [1] * len(_EVEN_SHAPE), np.float32)
"""What swapping the views multiplies each result by."""
_FIRST_RIDGE, _RIDGE = 0.01, 4.0
_NO_ERROR_BOUND_PX = 30.0


def moment_sums(clean: Floats, shift: int) -> Floats:
    """[term, term]: the normal equations of a `cleaned` block. Those of blocks add up."""
    rows = clean.shape[1] // _SAMPLE_PX
    columns = (clean.shape[2] - abs(shift)) // _SAMPLE_PX
    if min(rows, columns) <= 2 * _RADIUS + 1:
        return np.zeros((TERMS, TERMS))
    lines = clean[:, : rows * _SAMPLE_PX].reshape(2, rows, _SAMPLE_PX, -1).sum(axis=2)
    left, right = (
        line[:, start : start + columns * _SAMPLE_PX].reshape(rows, columns, _SAMPLE_PX)
        @ np.ones(_SAMPLE_PX)
        for line, start in zip(lines, (max(-shift, 0), max(shift, 0)), strict=True)
    )
    planes = np.array([(left + right) / 2, left - right])
    clipped = ~np.isfinite(planes[_APART])
    planes[:, clipped] = 0

    across, along = _filters(rows), _filters(columns).swapaxes(1, 2)
    terms = ((across @ planes[:, None])[_PLANES, _ACROSS] @ along[_ALONG]).reshape(TERMS, -1)
    if clipped.any():
        terms = terms[:, (across[0] @ clipped @ along[0]).ravel() == 0]
    terms -= terms.sum(axis=1, keepdims=True) / max(terms.shape[1], 1)
    return np.asarray(terms @ terms.T)


def fit_moments(sums: Floats) -> Floats:
    """[..., result] from `moment_sums`."""
    energy = sums[..., -1, -1]
    sums = np.nan_to_num(sums / np.where(energy > 0, energy, np.inf)[..., None, None], posinf=0)
    gram, target = sums[..., :-1, :-1], sums[..., :-1, -1]
    identity = np.eye(TERMS - 1)
    penalised = identity * (np.arange(len(identity)) >= len(_FREE))
    steadied = gram * (1 + 1e-9 * identity) + 1e-9 * identity
    sides = np.stack([target, np.broadcast_to(identity[0], target.shape)], axis=-1)
    # Higher moments are held near 0 as firmly as the fit is poor, which the first pass finds out.
    ridge = np.full(energy.shape, _FIRST_RIDGE)
    for _ in range(2):
        solved = np.linalg.solve(steadied + ridge[..., None, None] * penalised, sides)
        moments = solved[..., 0]
        explained = np.sum(moments * (2 * target - (gram @ moments[..., None])[..., 0]), axis=-1)
        unexplained = np.clip(1 - explained, 1e-7, 1)
        ridge = _RIDGE * unexplained
    reach_px = _SAMPLE_PX * (_RADIUS + 1)
    error = np.sqrt(unexplained * np.abs(solved[..., 0, 1])) * reach_px
    results = [moments[..., 0] * reach_px, np.minimum(error, _NO_ERROR_BOUND_PX), unexplained]
    return np.concatenate([np.stack(results, -1), moments[..., len(_FREE) : len(_FIRST)]], axis=-1)


@lru_cache(maxsize=32)
def _filters(length: int) -> Floats:
    """[order, place, sample]: smooth derivatives, each with one unit moment and no lower ones."""
    places = (np.arange(length) - np.arange(_RADIUS, length - _RADIUS)[:, None]) / (_RADIUS + 1)
    powers = places ** np.arange(_ORDERS)[:, None, None]
    windowed = powers * np.maximum(1 - places**2, 0) ** 2
    moments = windowed[:, 0] @ powers[:, 0].T
    mixes = (np.linalg.inv(moments[:n, :n])[-1] for n in range(1, _ORDERS + 1))
    return np.array([np.tensordot(mix, windowed[: mix.size], 1) for mix in mixes])
