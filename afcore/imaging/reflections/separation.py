"""The reflection's light. Its slope along the split is measured; the rest follows from priors."""

from functools import partial

import cv2
import numpy as np
from scipy import fft
from scipy.sparse.linalg import LinearOperator, cg

from afcore.frame import Floats
from afcore.imaging.planes import Plane, shrunk
from afcore.imaging.reflections.bands import TINY, gaussian, in_cells, mean, slope
from afcore.imaging.reflections.difference import Views

# Lengths are in pixels of the half-size planes.
_CELL = 16
_FIELD_SIGMA_CELLS = 4.0
_POOLED_SHARE = 0.3
_ROUNDS, _STEPS_A_ROUND = 8, 5
_SPARSITY = 0.04
_FLAT_SHARE = 0.05  # of the reflection's typical slope
_DETAIL_WEIGHT = 0.3
_LEAK, _LEAK_PER_TERM = 0.2, 0.5


def reflected_light(views: Views, region: Plane) -> Plane:
    """At half size, and only in the `region`, a coarse map from 0 to 1.

    Its darkest part is taken as black, unless that would blacken the scene.
    """
    both = shrunk(views.both, 2)
    share: Plane = np.asarray(cv2.resize(region, both.shape[::-1]))
    along = _reflected_slope(both, shrunk(views.difference, 2), share**4) * share
    leak = (_LEAK + _LEAK_PER_TERM * (views.imbalance_terms - 1)) / both.shape[1] ** 2
    light = _integrated(both, (along[:, 1:] + along[:, :-1]) / 2, leak)
    inside = share >= share.max() / 2
    light += min(-np.percentile(light[inside], 1), np.percentile((both - light)[inside], 0.2))
    return np.maximum(light, 0) * share


def _reflected_slope(both: Plane, difference: Plane, trust: Plane) -> Plane:
    """As much of the picture's slope as a filter of the difference predicts.

    The filter stands for the kernels' sum over their difference. It is fitted region by region,
    so it needs no calibration and follows field and depth.
    """
    terms = [gaussian(difference, sigma) for sigma in (1, 2, 3.5)]
    terms += [slope(terms[1]), slope(terms[2]), slope(terms[1], axis=0)]
    target, found = slope(both), np.zeros_like(both)
    for _ in range(2):
        unexplained = mean(np.square(target - found), 5)
        weight = trust / (
            unexplained + 0.3 * np.median(unexplained) + 1e-3 * unexplained.mean() + TINY
        )
        sums = np.array([[_regional(weight * a * b) for b in (*terms, target)] for a in terms])
        sums = sums.transpose(2, 3, 0, 1).astype(float)
        normal = sums[..., :-1] + np.eye(len(terms)) * (1e-5 * sums[..., :-1] + TINY)
        gains = np.linalg.solve(normal, sums[..., -1:]).astype(np.float32)
        found = np.zeros_like(both)
        for number, term in enumerate(terms):
            found += term * cv2.resize(gains[..., number, 0], both.shape[::-1])
    return found


def _regional(plane: Plane) -> Plane:
    cells = in_cells(plane, _CELL)
    return np.asarray(gaussian(cells, _FIELD_SIGMA_CELLS) + _POOLED_SHARE * cells.mean())


def _integrated(both: Plane, along: Plane, leak: float) -> Plane:
    """The light with that slope which leaves both layers' slopes sparsest, by reweighting.

    Edges along the split make no difference between the views. Those go to the scene if they are
    sharp, and otherwise to whichever layer they leave flatter.
    """
    typical = float(np.sqrt(np.mean(along**2))) + 1e-9
    both_along, both_down = np.diff(both, axis=1), np.diff(both, axis=0)
    detail = _DETAIL_WEIGHT * gaussian(np.abs(both - gaussian(both, 1)), 1.5)

    def flatness(slopes: Plane, floor: Plane | float) -> Plane:
        return np.asarray(_SPARSITY * typical / (gaussian(np.abs(gaussian(slopes, 1)), 1) + floor))

    light = np.zeros_like(both)
    for turn in range(_ROUNDS):
        floor = _FLAT_SHARE * typical * (1 + 10 / 2**turn)
        light_along, light_down = np.diff(light, axis=1) if turn else along, np.diff(light, axis=0)
        scene_along = flatness(both_along - light_along, detail[:, 1:] + floor)
        scene_down = flatness(both_down - light_down, detail[1:] + floor)
        weights = 1 + scene_along + flatness(along, floor), scene_down + flatness(light_down, floor)
        wish = _divergence(along + scene_along * both_along, scene_down * both_down)
        light = _improved(light, wish, *weights, leak)
    return light


def _improved(light: Plane, wish: Plane, along: Plane, down: Plane, leak: float) -> Plane:
    """Some steps on a weighted Poisson equation, guided by the solution for even weights."""
    rows, columns = (
        4 * np.sin(np.pi / 2 * np.arange(n, dtype=np.float32) / n) ** 2 for n in light.shape
    )
    inverse = 1 / (float(along.mean()) * columns + float(down.mean()) * rows[:, None] + leak)

    def weighted(flat: Floats) -> Floats:
        plane = flat.reshape(light.shape)
        pushes = _divergence(along * np.diff(plane, axis=1), down * np.diff(plane, axis=0))
        return np.asarray(pushes + leak * plane).ravel()

    def evenly_solved(flat: Floats) -> Floats:
        return np.asarray(fft.idctn(fft.dctn(flat.reshape(light.shape)) * inverse)).ravel()

    operator = partial(LinearOperator, (light.size, light.size), dtype=np.float32)
    guide = operator(evenly_solved)
    solved, _ = cg(
        operator(weighted), wish.ravel(), light.ravel(), maxiter=_STEPS_A_ROUND, M=guide, atol=TINY
    )
    return np.asarray(solved).reshape(light.shape)


def _divergence(along: Plane, down: Plane) -> Plane:
    """Negated: the transpose of taking differences."""
    total = np.zeros((along.shape[0], down.shape[1]), np.float32)
    total[:, 1:] += along
    total[:, :-1] -= along
    total[1:] += down
    total[:-1] -= down
    return total
