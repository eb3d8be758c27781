"""Gains over the field that make the two views of a pair equally bright.

All planes here are coarse and in linear light, grey or with channels last.
"""

import numpy as np
from numpy.polynomial.legendre import legvander2d

from afcore.errors import InputError
from afcore.imaging.planes import Plane
from afcore.profile.field import sample_field_map
from afcore.profile.keys import FieldMap

GAIN_CELL_PX = 16
_DARKEST_FLAT_SHARE = 0.02
_MOST_IMBALANCE = 0.8
_CLEAR_IMBALANCE = 0.02
_DEGREE = 4
_CELLS_PER_DEGREE = 6


def flat_field_gains(left: Plane, right: Plane) -> list[Plane]:
    """Gains that make a sheet's two views even, and as bright as their mean is in the middle."""
    rows, columns = left.shape[:2]
    middle = (left + right)[rows // 3 : -(rows // 3), columns // 3 : -(columns // 3)]
    level = middle.mean(axis=(0, 1)) / 2
    if min(np.median(left), np.median(right), level.min()) <= 0:
        raise InputError("the flat fields are no brighter than the black level")
    return [level / np.maximum(view, _DARKEST_FLAT_SHARE * level) for view in (left, right)]


def check_sides(left: Plane, right: Plane, gains: list[Plane]) -> None:
    """Refuse flat fields that would balance the views far better the other way round."""
    as_given, swapped = (
        np.median(np.abs(left * a - right * b) / (np.abs(left * a) + np.abs(right * b) + 1e-9))
        for a, b in (gains, gains[::-1])
    )
    if as_given > max(3 * swapped, _CLEAR_IMBALANCE):
        raise InputError("the flat fields fit the views only with left and right swapped")


def balancing_gains(left: Plane, right: Plane, known_ratio: FieldMap | None) -> list[Plane]:
    """Gains that bring both views to their mean, by the profile's ratio or else by their own."""
    if known_ratio is None:
        channels = np.moveaxis(np.stack([np.atleast_3d(left), np.atleast_3d(right)]), 3, 0)
        excess = [_smooth_excess(*views) for views in channels]
    else:
        ratio = sample_field_map(known_ratio, left.shape[:2])
        excess = [(ratio - 1) / (ratio + 1)] * left[0, 0].size
    share = np.dstack(excess).reshape(left.shape).clip(-_MOST_IMBALANCE, _MOST_IMBALANCE)
    return [(1 / (1 + sign * share)).astype(np.float32) for sign in (1, -1)]


def _smooth_excess(left: Plane, right: Plane) -> Plane:
    """(left - right) / (left + right) as a polynomial, too stiff to follow the scene's edges."""
    total = np.maximum(left + right, 1e-9).ravel().astype(float)
    excess = np.clip((left - right).ravel() / total, -1, 1)
    y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in left.shape), indexing="ij")
    degrees = [min(n // _CELLS_PER_DEGREE, _DEGREE) for n in left.shape]
    terms = legvander2d(y.ravel(), x.ravel(), degrees)
    weights = brightness = np.minimum(total / total.mean(), 1)
    for _ in range(4):
        weighted = terms.T * weights
        ridge = 1e-6 * weights.sum() * np.eye(terms.shape[1])
        fitted = terms @ np.linalg.solve(weighted @ terms + ridge, weighted @ excess)
        weights = brightness / np.maximum(100 * np.abs(excess - fitted), 1)
    return np.asarray(fitted.reshape(left.shape))
