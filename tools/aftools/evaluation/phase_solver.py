"""From a matcher's disparities to a slice, for the three open-loop problems.

Every matcher gets the same treatment: a straight line from disparity to defocus, fitted on other
scenes, and a weighted median over the slices that it has seen. So does the network.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from afcore.frame import Floats
from aftools.evaluation.plan import Problem

Slices = NDArray[np.intp]

_NONLINEARITY = 0.15  # of the disparity


def weighted_median(values: Floats, weights: Floats) -> Floats:
    """Along the last axis."""
    order = np.argsort(values, axis=-1, kind="stable")
    running = np.cumsum(np.take_along_axis(weights, order, -1), axis=-1)
    middle = (running >= running[..., -1:] / 2).argmax(axis=-1)[..., None]
    return np.take_along_axis(np.take_along_axis(values, order, -1), middle, -1)[..., 0]


@dataclass(frozen=True)
class Line:
    """`defocus = dioptres_per_px * (disparity - offset_px)`."""

    dioptres_per_px: float
    offset_px: float

    @classmethod
    def fit(cls, positions: Floats, disparity: Floats, truths: list[int]) -> "Line":
        """The line of least absolute error on one stack. `disparity` is [patch, slice]."""
        offset = float(np.median(disparity[np.arange(len(truths)), truths]))
        shift, defocus = (disparity - offset).ravel(), (positions[truths, None] - positions).ravel()
        ratios = np.divide(defocus, shift, out=np.zeros_like(shift), where=shift != 0)
        return cls(float(weighted_median(ratios, np.abs(shift))), offset)

    def predict(
        self, problem: Problem, steps: int, positions: Floats, disparity: Floats, sigma: Floats
    ) -> Slices:
        """One answer for the whole stack, or else one for each slice to start from."""
        everything = np.arange(len(positions))
        seen = everything[None] if problem is Problem.FOCAL_STACK else everything[:, None]
        shift = disparity - self.offset_px
        sigma = np.hypot(sigma, _NONLINEARITY * shift)
        for _ in range(steps if problem is Problem.MULTI_STEP else 1):
            picked = self._pick(seen, positions, shift, sigma)
            seen = np.column_stack([seen, picked])
        return picked

    def _pick(self, seen: Slices, positions: Floats, shift: Floats, sigma: Floats) -> Slices:
        subjects = positions + self.dioptres_per_px * shift
        subject = weighted_median(subjects[seen], sigma[seen] ** -2)
        picked: Slices = np.abs(subject[:, None] - positions).argmin(axis=1)
        return picked


class UnsignedLine(Line):
    """For a blur with no sign: each slice puts the subject at some distance to either side."""

    @classmethod
    def fit(cls, positions: Floats, disparity: Floats, truths: list[int]) -> "Line":
        distance = np.abs(positions[truths, None] - positions).ravel()
        blur = np.maximum(disparity, 1e-9).ravel()
        return cls(float(weighted_median(distance / blur, blur)), 0.0)

    def _pick(self, seen: Slices, positions: Floats, shift: Floats, sigma: Floats) -> Slices:
        distances = np.abs(positions[:, None] - positions)
        width = np.hypot(self.dioptres_per_px * sigma, np.ptp(positions) / len(positions) / 2)
        residual = (distances - self.dioptres_per_px * shift[:, None]) / width[:, None]
        # Of two sides that fit alike, the one toward the middle of the sweep is the safer guess.
        off_centre = np.abs(positions - positions.mean()) / np.ptp(positions)
        picked: Slices = (np.log1p(residual**2 / 2)[seen].sum(axis=1) + off_centre).argmin(axis=1)
        return picked


class Calibration:
    """Two-fold cross-validation: each half of a group's scenes gets the other's median line."""

    def __init__(self) -> None:
        self._halves: dict[str, dict[str, int]] = defaultdict(dict)
        self._lines: dict[tuple[Any, ...], list[Line]] = defaultdict(list)
        self._medians: dict[tuple[Any, ...], Line] = {}
        self.saw_own_scene = False
        """Whether some group had one scene only, which then had to calibrate itself."""

    def add(self, group: str, scene: str, matcher: str, line: Line) -> None:
        """Take in one stack's line."""
        halves = self._halves[group]
        self._lines[group, matcher, halves.setdefault(scene, len(halves) % 2)].append(line)

    def line_for(self, group: str, scene: str, matcher: str) -> Line:
        """The line to score a scene with, once all are added."""
        half = self._halves[group][scene]
        if (key := (group, matcher, half)) not in self._medians:
            others = self._lines[group, matcher, 1 - half]
            self.saw_own_scene |= not others
            fits = [(line.dioptres_per_px, line.offset_px) for line in others or self._lines[key]]
            kind = type(self._lines[key][0])
            self._medians[key] = kind(*np.median(fits, axis=0).tolist())
        return self._medians[key]
