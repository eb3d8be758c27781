"""How sure the posterior would become, for each command that could be sent now.

The posterior is summed up in a few rivals: positions of the subject, each with the timing and the
regimes that explain the samples best from there. Each rival in turn is taken as the truth, and its
readings, those in flight included, are scored by all the others (Bayesian experimental design).
"""

from typing import NamedTuple, Self

import numpy as np

from afcore.control.filters import BLEND_SIGMA, CELLS, SHAPES, Flags, Terms
from afcore.control.readings import regressors_at
from afcore.control.source import Source
from afcore.control.timing import BLEND, RINGING
from afcore.frame import Floats
from afcore.jit import exact_kernel

_RIVALS = 32
_TERMS = SHAPES + 1
_f = np.float32


class Outlook(NamedTuple):
    """One source's coming readings."""

    source: Source
    paths: Floats
    """[command, position or its sigma, frame, timing], from the frame of its last reading."""
    regressors: Floats
    """[frame, regressor], from the next."""

    @classmethod
    def of(cls, source: Source, paths: Floats, times_s: list[float], *, late: bool) -> Self:
        """For frames at `times_s`, along `LensModel.paths`. A `late` focus value is a frame old."""
        start = 1 - (late and bool(source.widths[0]))
        own = np.ascontiguousarray(paths[:, :, start : start + len(times_s) + 1])
        return cls(source, own, np.array([regressors_at(source, time_s) for time_s in times_s]))


class Rivals(NamedTuple):
    """Each stands for a run of cells. Unlikely cells get more than their share of rivals."""

    cells: Terms
    timings: Terms
    weights: Floats
    positions: Floats
    """In dioptres. So is the next."""
    widths: Floats

    @classmethod
    def of(cls, joint: Floats, grid: Floats) -> Self:
        """Of `joint[timing, cell]`, over cells whose positions and widths are `grid`."""
        cells, timings, weights = _pick(joint)
        return cls(cells, timings, weights, *grid[:, cells].astype(float))

    def doubts(
        self,
        sources: list[Outlook],
        limits: tuple[float, float],
        tolerance: float,
        risks: tuple[float, float],
    ) -> Floats:
        """For each command, the typical risk that would be left, over that which is allowed.

        `risks` are allowed beyond one tolerance, and beyond two.
        """
        distances = np.zeros((len(sources[0].paths), _RIVALS, _RIVALS), _f)
        for source, paths, regressors in sources:
            _separate(
                self.positions, self.timings, paths, regressors, BLEND, RINGING, source.widths,
                np.array(source.noise), *_gather(self.cells, self.timings, *source.state),
                distances,
            )  # fmt: skip
        # Beyond a limit, the verdict is the same wherever the subject is.
        places = np.clip(self.positions, limits[0] - 2 * tolerance, limits[1] + 2 * tolerance)
        widths = np.minimum(self.widths, tolerance)
        return _doubts(distances, self.weights, places / tolerance, widths / tolerance, *risks)


@exact_kernel
def _pick(joint: Floats) -> tuple[Terms, Terms, Floats]:
    mass = joint.sum(axis=0)
    shares = np.sqrt(np.sqrt(mass)) * (mass > 1e-6)
    cells, weights = np.full(_RIVALS, mass.argmax()), np.zeros(_RIVALS, _f)
    step, passed = shares.sum() / (_RIVALS - 0.01), 0.0
    for c in range(CELLS):
        rival = min(int((passed + shares[c] / 2) / step), _RIVALS - 1)
        if not weights[rival] or mass[c] > mass[cells[rival]]:
            cells[rival] = c
        weights[rival] += mass[c]
        passed += shares[c]
    return cells, np.array([joint[:, c].argmax() for c in cells]), weights


@exact_kernel
def _gather(
    cells: Terms, timings: Terms, twins: Terms, live: Flags, table: Floats,
    terms: Terms, weights: Floats, means: Floats, covs: Floats,
) -> tuple[Floats, Floats, Floats, Terms]:  # fmt: skip
    """Each rival's likeliest filter: mean, covariance, noises, and its regressors' numbers.

    The constant and the shapes have their own rows, and the regressors follow in any order.
    """
    best, size = np.zeros(_RIVALS, np.int64), _TERMS
    for r in range(_RIVALS):
        t, top = twins[timings[r]], 0.0
        for k in range(len(live)):
            if live[k, t] and weights[k, t, 0, cells[r]] > top:
                best[r], top = k, weights[k, t, 0, cells[r]]
        size = max(size, _TERMS + (terms[best[r]] >= _TERMS).sum())
    mean, cov = np.zeros((size, _RIVALS), _f), np.zeros((size, size, _RIVALS), _f)
    noises, numbers = np.zeros((5, _RIVALS), _f), np.zeros((size, _RIVALS), np.int64)
    rows = np.empty(terms.shape[1], np.int64)
    for r in range(_RIVALS):
        k, c, t, free = int(best[r]), cells[r], twins[timings[r]], _TERMS
        noises[:, r] = table[k, 2], table[k, 3], table[k, 4], table[k, 6], table[k, 7]
        for i in range(int(table[k, -1])):
            rows[i] = terms[k, i] if terms[k, i] < _TERMS else free
            free += int(terms[k, i] >= _TERMS)
            mean[rows[i], r], numbers[rows[i], r] = means[k, t, i, c], terms[k, i] - _TERMS
            for j in range(i + 1):
                entry = covs[k, t, i * (i + 1) // 2 + j, c]
                cov[rows[i], rows[j], r] = cov[rows[j], rows[i], r] = entry
    return mean, cov, noises, numbers


@exact_kernel
def _shapes(away: Floats, wobble: Floats, widths: Floats, mean: Floats, out: Floats) -> None:
    """The terms at each rival's defocus. The constant's row gets the reading's slope instead."""
    scale = _f(widths[-1])
    for r in range(_RIVALS):
        out[SHAPES, r] = scale * away[r]
        out[0, r] = scale * mean[SHAPES, r]
    for j in range(1, SHAPES):
        width = _f(widths[j - 1] ** 2)
        for r in range(_RIVALS):
            d = out[SHAPES, r]
            square = d * d + (scale * wobble[r]) * (scale * wobble[r])
            inverse = _f(1) / (square + width + _f(1e-12))
            out[j, r] = -square * inverse if width > 0 else d * abs(d)
            out[0, r] -= _f(2) * scale * mean[j, r] * d * width * inverse * inverse


@exact_kernel
def _separate(
    positions: Floats, timings: Terms, paths: Floats, regressors: Floats, blend: Floats,
    ringing: Floats, widths: Floats, noise: Floats, mean: Floats, cov: Floats, noises: Floats,
    numbers: Terms, distances: Floats,
) -> None:  # fmt: skip
    """Add the squared Mahalanobis distance of each truth's readings from each rival's."""
    sigma, drift, growth, floor, best, shared = noise.astype(_f)
    size, frames, share = len(mean), paths.shape[2] - 1, blend[timings].astype(_f)
    away, slip, wobble, spread = np.empty((4, _RIVALS), _f)
    shapes, design = np.empty((2, _TERMS, _RIVALS), _f), np.ones((size, _RIVALS), _f)
    # For each frame: the prediction, the innovation's sigma, and its pull on every term.
    predicted, inverse = np.empty((2, frames, _RIVALS), _f)
    pulls, factors = np.empty((frames, size, _RIVALS), _f), np.empty((frames, frames, _RIVALS), _f)
    whitened, left = np.empty((frames, _RIVALS), _f), np.empty_like(cov)
    for command in range(paths.shape[0]):
        left[:] = cov
        for f in range(-1, frames):
            now, before = shapes[f % 2], shapes[1 - f % 2]
            for r in range(_RIVALS):
                away[r] = positions[r] - paths[command, 0, f + 1, timings[r]]
                slip[r] = paths[command, 1, f + 1, timings[r]]
                wobble[r] = slip[r] * ringing[timings[r]]
            _shapes(away, wobble, widths, mean, now)
            if f < 0:
                continue
            for r in range(_RIVALS):
                predicted[f, r], spread[r] = mean[0, r], _f(0)
                left[0, 0, r] += drift * drift + noises[2, r] * noises[2, r]
            for i in range(1, _TERMS):
                for r in range(_RIVALS):
                    design[i, r] = now[i, r] + share[r] * (before[i, r] - now[i, r])
                    predicted[f, r] += design[i, r] * mean[i, r]
                    spread[r] += (before[i, r] - now[i, r]) * mean[i, r]
            for r in range(_RIVALS):
                y = predicted[f, r]
                blurred = _f(BLEND_SIGMA) * spread[r] * (share[r] > 0)
                timing = (slip[r] * now[0, r]) ** 2 + blurred**2
                faint = max(_f(1) + (floor - y) / _f(4), _f(0)) ** 4  # the exponential, roughly
                lobe = noises[3, r] * max(mean[0, r] - y - _f(1), _f(0))
                spread[r] = (
                    (sigma + growth * abs(y)) ** 2 + noises[0, r] ** 2
                    + (noises[1, r] * max(best - y, _f(0))) ** 2
                    + shared * timing + lobe * lobe + faint * faint / _f(9)
                )  # fmt: skip
            for i in range(_TERMS, size):
                for r in range(_RIVALS):
                    design[i, r] = regressors[f, numbers[i, r]]
                    predicted[f, r] += design[i, r] * mean[i, r]
                    left[i, i, r] += noises[4, r] * noises[4, r] * (numbers[i, r] > 0)
            pulls[f] = 0
            for i in range(size):
                for j in range(size):
                    for r in range(_RIVALS):
                        pulls[f, i, r] += left[i, j, r] * design[j, r]
                for r in range(_RIVALS):
                    spread[r] += pulls[f, i, r] * design[i, r]
            for r in range(_RIVALS):
                inverse[f, r] = _f(1) / np.sqrt(max(spread[r], _f(1e-12)))
            factors[f] = 0
            for i in range(size):
                for r in range(_RIVALS):
                    pulls[f, i, r] *= inverse[f, r]
                for g in range(f):
                    for r in range(_RIVALS):
                        factors[f, g, r] += design[i, r] * pulls[g, i, r]
            for i in range(size):
                for j in range(size):
                    for r in range(_RIVALS):
                        left[i, j, r] -= pulls[f, i, r] * pulls[f, j, r]
        for truth in range(_RIVALS):
            for f in range(frames):
                value = predicted[f, truth]
                for r in range(_RIVALS):
                    whitened[f, r] = value - predicted[f, r]
                for g in range(f):
                    for r in range(_RIVALS):
                        whitened[f, r] -= factors[f, g, r] * whitened[g, r]
                for r in range(_RIVALS):
                    whitened[f, r] *= inverse[f, r]
                    distances[command, truth, r] += whitened[f, r] * whitened[f, r]


@exact_kernel
def _doubts(
    distances: Floats, weights: Floats, places: Floats, widths: Floats, near: float, far: float
) -> Floats:
    """The geometric mean over the truths. Positions are in tolerances."""
    logs = np.zeros(distances.shape[0])
    loss, kept = np.empty((2, _RIVALS), _f)
    for truth in np.flatnonzero(weights > 1e-3):
        for r in range(_RIVALS):
            gap = abs(places[r] - places[truth])
            loss[r] = min(max((gap - 1) / widths[r] + 0.5, 0), 1) / near
            loss[r] += min(max((gap - 2) / widths[r] + 0.5, 0), 1) * max(gap / 3, 1) / far
        for command in range(logs.size):
            for r in range(_RIVALS):
                # Student's tails, as in the filters. An overflow counts as no evidence.
                distance = distances[command, truth, r]
                tail = _f(1) / (_f(1) + distance / _f(16)) if distance >= 0 else _f(1)
                kept[r] = weights[r] * ((tail * tail) * (tail * tail)) ** 2
            risk, total = _f(0), _f(1e-30)
            for r in range(_RIVALS):
                risk, total = risk + kept[r] * loss[r], total + kept[r]
            logs[command] += weights[truth] * np.log(0.3 + risk / total)
    return np.exp(logs)
