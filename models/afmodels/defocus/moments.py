"""Disparity without a matcher's bias, from a least-squares fit of the kernels' moments.

Each view blurred by the other's kernel gives the same picture. Written as series of derivatives,
that is linear in the kernels' moments, and the first of them is the disparity between their
centroids. Unlike a spectrum, the fit loses nothing at a tile's border, which matters when the blur
is a third of the tile. In dim light it is noisier than matching, so the network gets both.
"""

import math

import numpy as np

from afcore.frame import Floats
from afcore.jit import kernel

DISPARITY, ERROR, UNEXPLAINED, SHAPE = range(4)
"""The residual disparity after the shift and its rough error, in pixels, and the share of left
minus right that the fit leaves unexplained. From `SHAPE` on come moments that give the kernels'
width and asymmetry.
"""

_SAMPLE_PX = 4
_RADIUS = 4  # of the derivative filters, in samples
_ORDERS = 6
_MEAN, _APART = range(2)
# Each term is a plane and its derivatives along and across the split.
_FREE = ((_MEAN, 1, 0), (_MEAN, 0, 0))
_ODD_SHAPE = ((_MEAN, 3, 0), (_MEAN, 1, 2), (_MEAN, 2, 0), (_MEAN, 0, 1))
_EVEN_SHAPE = ((_APART, 2, 0), (_APART, 0, 2), (_APART, 1, 0))
_FIRST, _TARGET = (*_FREE, *_ODD_SHAPE, *_EVEN_SHAPE), (_APART, 0, 0)
# The mean goes up to the fifth order, and the difference up to the fourth.
_REST = [t for t in np.ndindex(2, _ORDERS, _ORDERS) if sum(t) < _ORDERS and t != _TARGET]
_TERMS = np.array([*_FIRST, *(term for term in _REST if term not in _FIRST), _TARGET])
_FREE_TERMS, _REPORTED_TERMS = len(_FREE), len(_FIRST)

TERMS = len(_TERMS)
SWAPPED = np.array([-1, 1, 1] + [-1] * len(_ODD_SHAPE) + [1] * len(_EVEN_SHAPE), np.float32)
"""What swapping the views multiplies each result by."""
_FIRST_RIDGE, _RIDGE = 0.01, 4.0
_NO_ERROR_BOUND_PX = 30.0


def _derivative_taps() -> Floats:
    """[order, tap]: smooth derivatives, each with one unit moment and no lower ones."""
    places = np.arange(-_RADIUS, _RADIUS + 1) / (_RADIUS + 1)
    powers = places ** np.arange(_ORDERS)[:, None]
    windowed = powers * (1 - places**2) ** 2
    moments = windowed @ powers.T
    orders = range(1, _ORDERS + 1)
    return np.array([np.linalg.inv(moments[:n, :n])[-1] @ windowed[:n] for n in orders])


_TAPS = _derivative_taps()


@kernel
def _filter(source: Floats, order: int, step: int, out: Floats) -> None:
    """Along a flattened plane, whose neighbours lie `step` apart."""
    for i in range(out.size):
        total = 0.0
        for tap in range(2 * _RADIUS + 1):
            total += _TAPS[order, tap] * source[np.uint64(i + tap * step)]
        out[i] = total


@kernel
def _sampled(clean: Floats, shift: int, rows: int, columns: int) -> Floats:
    """The mean of the aligned views and their difference, shrunk, each as one long row."""
    planes = np.zeros((2, rows * columns + 2 * _RADIUS))
    lines = np.empty((2, columns * _SAMPLE_PX), np.float32)
    for y in range(rows):
        lines[:] = 0
        for view, start in enumerate((max(-shift, 0), max(shift, 0))):
            for row in range(_SAMPLE_PX * y, _SAMPLE_PX * (y + 1)):
                for x in range(lines.shape[1]):
                    lines[view, x] += clean[view, row, np.uint64(start + x)]
        for x in range(columns):
            left = right = 0.0
            for at in range(_SAMPLE_PX * x, _SAMPLE_PX * (x + 1)):
                left, right = left + lines[0, at], right + lines[1, at]
            planes[_MEAN, y * columns + x] = (left + right) / 2
            planes[_APART, y * columns + x] = left - right
    return planes


@kernel
def add_moment_sums(clean: Floats, shift: int, sums: Floats) -> None:
    """Add a `cleaned` block to the lower half of the normal equations, [term, term]."""
    rows, columns = clean.shape[1] // _SAMPLE_PX, (clean.shape[2] - abs(shift)) // _SAMPLE_PX
    if min(rows, columns) <= 2 * _RADIUS + 1:
        return
    planes, size = _sampled(clean, shift, rows, columns), (rows - 2 * _RADIUS) * columns
    across, terms = np.empty(size + 2 * _RADIUS), np.empty((TERMS, size))
    for plane in range(2):
        for order in range(_ORDERS):
            _filter(planes[plane], order, columns, across)
            for term in range(TERMS):
                if _TERMS[term, 0] == plane and _TERMS[term, 2] == order:
                    _filter(across, _TERMS[term, 1], 1, terms[term])

    # Keep the places whose filters touch no clipped pixel, and do not run into the next row.
    count = 0
    kept = np.empty(size, np.uint64)
    for y in range(rows - 2 * _RADIUS):
        for at in range(y * columns, (y + 1) * columns - 2 * _RADIUS):
            kept[count] = at
            count += abs(terms[-1, at]) < np.inf
    for term in range(TERMS):
        values, total = terms[term], 0.0
        for i in range(count):
            values[i] = values[kept[i]]
            total += values[i]
        for i in range(count):
            values[i] -= total / count
        for other in range(term + 1):
            product = 0.0
            for i in range(count):
                product += values[i] * terms[other, i]
            sums[term, other] += product


@kernel
def _solve(sums: Floats, ridge: float) -> tuple[Floats, float]:
    """The moments by Cholesky's method, and how far the first is determined, as a variance."""
    lower, size, scale = np.zeros((TERMS + 1, TERMS)), TERMS - 1, 1 / sums[-1, -1]
    # The last two rows are right-hand sides, so their forward substitution comes free.
    for row in range(TERMS + 1):
        for column in range(min(row + 1, size)):
            value = sums[row, column] * scale if row < TERMS else 1.0 * (column == 0)
            if row == column:
                value += 1e-9 * (1 + value) + ridge * (row >= _FREE_TERMS)
            for i in range(column):
                value -= lower[row, i] * lower[column, i]
            own = row == column
            lower[row, column] = (
                math.sqrt(max(value, 1e-30)) if own else value / lower[column, column]
            )
    moments, variance = lower[size], 0.0
    for row in range(size - 1, -1, -1):
        variance += lower[TERMS, row] ** 2
        moments[row] /= lower[row, row]
        for i in range(row):
            moments[i] -= lower[row, i] * moments[row]
    return moments, variance


@kernel
def fit_moments(sums: Floats, results: Floats) -> None:
    """Solve the normal equations into `results`, which come as zeros."""
    results[ERROR], results[UNEXPLAINED] = _NO_ERROR_BOUND_PX, 1
    if not 0 < sums[-1, -1] < np.inf:
        return
    # Higher moments are regularised in proportion to the residual, which the first pass measures.
    ridge = _FIRST_RIDGE
    for _ in range(2):
        moments, variance = _solve(sums, ridge)
        unexplained = 1.0
        for term in range(TERMS - 1):
            unexplained -= moments[term] * sums[-1, term] / sums[-1, -1]
            unexplained -= ridge * (term >= _FREE_TERMS) * moments[term] ** 2
        unexplained = min(max(unexplained, 1e-7), 1.0)
        ridge = _RIDGE * unexplained
    reach_px = _SAMPLE_PX * (_RADIUS + 1)
    results[DISPARITY], results[UNEXPLAINED] = moments[0] * reach_px, unexplained
    results[ERROR] = min(math.sqrt(unexplained * variance) * reach_px, _NO_ERROR_BOUND_PX)
    for term in range(_FREE_TERMS, _REPORTED_TERMS):
        results[SHAPE + term - _FREE_TERMS] = moments[term]
