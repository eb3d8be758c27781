"""Letting the picture say which kernels made it, from a few of its most telling patches."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

import cv2
import numpy as np

from afcore.frame import Floats
from afcore.imaging.deblurring.blur_map import BlurMap, blocks
from afcore.imaging.deblurring.kernels import KernelField, PupilModel
from afcore.imaging.deblurring.likelihood import Powers, Windows, lowest

Field = TypeVar("Field", bound=KernelField)

_REGIONS = 30
_MOST_PATCHES = 16
_PATCH_CELLS = 3
_LEAST_EVIDENCE = 10.0
_LEAST_BLUR_PX = 2.5
_MOST_BLUR_PX = 56.0
_TRIED_FACTORS = np.geomspace(0.82, 1.22, 5)
_SOFTNESSES = (0.25, 0.55, 1.3, 1.8, 2.5)
_STEPS_AND_LIMITS = {
    "split_drift": (0.7, -2.0, 2.0),
    "radial_stretch": (0.12, -0.4, 0.4),
    "softness": (0.2, 0.15, 2.5),
}
_FINER_STEPS_AND_LIMITS = {"split_at": (0.3, -1.5, 1.5), "dip": (0.4, -0.8, 0.9)}
_LEAST_GAIN = 10.0  # in log likelihood, for a change to be believed


@dataclass(frozen=True, eq=False)
class _Patch:
    place: tuple[float, float]
    powers: Powers
    trust: Floats
    disparity_px: float


class Survey:
    """Patches of one depth, spread over the frame."""

    def __init__(self, windows: Windows, guess: KernelField, found: BlurMap) -> None:
        """`found` under the kernels of `guess` says where they are, and what their disparity is."""
        self._windows = windows
        size = np.abs(found.blur_px)
        near = np.ones((_PATCH_CELLS, _PATCH_CELLS))
        spread = cv2.morphologyEx(found.blur_px, cv2.MORPH_GRADIENT, near)
        merit = cv2.blur(np.log1p(found.evidence / _LEAST_EVIDENCE), near.shape)
        merit *= (size > _LEAST_BLUR_PX) * (spread < windows.unit + 0.2 * size)
        picks = []
        side = max(math.isqrt(merit.size // _REGIONS) + 1, _PATCH_CELLS)
        for rows, columns in blocks(windows.shape, side):
            row, column = divmod(int(merit[rows, columns].argmax()), columns.stop - columns.start)
            picks.append((rows.start + row, columns.start + column))
        picks = sorted((cell for cell in picks if merit[cell] > 1), key=lambda cell: -merit[cell])
        share = _disparity_per_blur(guess)
        self._patches = [
            self._patch(*cell, share * found.blur_px[cell]) for cell in picks[:_MOST_PATCHES]
        ]

    def likeliest(self, fields: Iterable[Field]) -> Field:
        """The first field, unless another explains the patches clearly better."""
        return self._best(*fields)[0]

    def fitted(self, model: PupilModel, finely: bool = False) -> PupilModel:
        """The model's numbers, moved one at a time for as long as that helps.

        `finely` adds those that only the mean of several frames shows well.
        """
        moves = _STEPS_AND_LIMITS | (_FINER_STEPS_AND_LIMITS if finely else {})
        # Softness sets the blur that a disparity stands for, and has false minima: so scan it.
        model, cost = self._best(model, *(replace(model, softness=s) for s in _SOFTNESSES))
        for scale in (1.0, 0.5):
            for name, (step, least, most) in moves.items():
                for way in (-scale * step, scale * step):
                    start = model
                    while least <= (value := getattr(model, name) + way) <= most:
                        moved = replace(model, **{name: value})
                        if (moved_cost := self._cost(moved)) > cost - _LEAST_GAIN:
                            break
                        model, cost = moved, moved_cost
                    if model is not start:
                        break
        return model

    def _best(self, *fields: Field) -> tuple[Field, float]:
        costs = [self._cost(field) for field in fields]
        best = int(np.argmin(costs)) if min(costs) < costs[0] - _LEAST_GAIN else 0
        return fields[best], costs[best]

    def _cost(self, field: KernelField) -> float:
        """Minus the log likelihood, with each patch at its best blur."""
        total, share, most = 0.0, _disparity_per_blur(field), _MOST_BLUR_PX * self._windows.unit
        for patch in self._patches:
            blurs = np.clip(patch.disparity_px / share, -most, most) * _TRIED_FACTORS
            hypotheses = self._windows.hypotheses(field.at(*patch.place), blurs)
            total += float(lowest(patch.trust @ hypotheses.costs(patch.powers), axis=0)[1])
        return total

    def _patch(self, row: int, column: int, disparity_px: float) -> _Patch:
        reach = _PATCH_CELLS // 2
        rows, columns = (slice(max(n - reach, 0), n + reach + 1) for n in (row, column))
        windows = self._windows
        place, powers = windows.place(rows, columns), windows.powers(rows, columns)
        return _Patch(place, powers, windows.trust[rows, columns].ravel(), disparity_px)


def _disparity_per_blur(field: KernelField, blur_px: float = 20.0) -> float:
    left, right = field.at(0, 0)(blur_px).sum(axis=1)
    return float((right - left) @ np.arange(len(left))) / blur_px
