"""Disparity as a function of defocus, and each tile's slope."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from afcore.calibration.lens_fits import LensScale
from afcore.calibration.regression import outlier_weights, robust_scatter
from afcore.calibration.results import UnsupportedError
from afcore.calibration.samples import Sample
from afcore.calibration.sweeps import Sweep
from afcore.frame import Floats

NEAR_FOCUS_PX = 1.0
SCENE_SPREAD = 0.03
"""How much a matcher's gain varies from one texture to another."""
_ROUNDS = 6


class Run(NamedTuple):
    """Samples whose defocus is known but for a constant. Arrays are [sample, row, column]."""

    samples: Sequence[Sample]
    defocus: Floats
    disparity: Floats
    weight: Floats
    sharp_at: Floats
    """The value of `defocus` at which each tile is sharp, or NaN."""

    def from_zero(self, gain: float) -> Floats:
        """Each sample's defocus from where the middle of the frame has no disparity."""
        apparent = np.array([sample.disparity for sample in self.samples]) / gain
        nearest = np.argsort(np.abs(apparent))[:5]  # NaN sorts last
        zeros = (self.defocus.ravel() - apparent)[nearest]
        zeros = zeros[np.isfinite(zeros)]
        return self.defocus.ravel() - (np.median(zeros) if zeros.size else np.inf)


def make_runs(sweeps: Sequence[Sweep], scale: LensScale) -> list[Run]:
    """One run for each sweep of the lens, and one for all still pictures at known distances."""
    if not any(sample.phase for sweep in sweeps for sample in sweep.samples):
        raise UnsupportedError("the frames hold no phase")
    runs, stills = [], []
    for sweep in sweeps:
        lens = scale.dioptres(sweep.lens_positions(scale.hysteresis))
        if sweep.lens_moves:
            peaks = sweep.focus_map(scale.hysteresis)
            sharp_at = None if peaks is None else -scale.dioptres(peaks)
            runs.append(make_run(sweep.samples, -lens, sharp_at))
        elif sweep.subject is not None:
            stills += [(sample, sweep.subject, lens[0]) for sample in sweep.samples]
    if stills:  # one lens position and several distances are as good as the reverse
        samples, subjects, lenses = zip(*stills, strict=True)
        is_placed = bool(np.isfinite(lenses).all())
        defocus = np.subtract(subjects, lenses if is_placed else 0.0)
        runs.append(make_run(samples, defocus, np.zeros((1, 1)) if is_placed else None))
    if not (found := [run for run in runs if run is not None]):
        raise UnsupportedError("it needs two or more lens positions, or two known distances")
    return found


def make_run(
    samples: Sequence[Sample], defocus: Floats, sharp_at: Floats | None = None
) -> Run | None:
    """The run of those samples that have phase, unless they are all at one defocus."""
    maps = [(each.phase.disparity, each.phase.confidence) for each in samples if each.phase]
    defocus = defocus[[sample.phase is not None for sample in samples]]
    if np.unique(defocus).size < 2:
        return None
    disparity, weight = np.swapaxes(maps, 0, 1)
    sharp_at = np.full((1, 1), np.nan) if sharp_at is None else sharp_at
    return Run(
        [sample for sample in samples if sample.phase],
        defocus[:, None, None],
        np.nan_to_num(disparity),
        np.where(np.isfinite(disparity + weight), weight, 0.0),
        np.asarray(cv2.resize(sharp_at, disparity.shape[:0:-1]), float),
    )


def centred(values: Floats, weight: Floats) -> Floats:
    """Less each tile's weighted mean over the samples."""
    return np.asarray(values - (weight * values).sum(axis=0) / (weight.sum(axis=0) + 1e-12))


def fit_slopes(runs: Sequence[Run]) -> tuple[Floats, Floats, list[Run]]:
    """Each tile's slope and its weight, and the runs with their outliers' weights lowered."""
    trusted, ends = list(runs), np.cumsum([len(run.samples) for run in runs])[:-1]
    for _ in range(_ROUNDS):
        x = np.concatenate([centred(run.defocus, run.weight) for run in trusted])
        y = np.concatenate([centred(run.disparity, run.weight) for run in trusted])
        weight = np.concatenate([run.weight for run in trusted])
        information = (weight * x * x).sum(axis=0)
        slopes = (weight * x * y).sum(axis=0) / (information + 1e-12)
        # Error grows with disparity, and the far samples are the ones that a first move relies on.
        residual = (y - slopes * x) / (NEAR_FOCUS_PX + np.abs(slopes * x))
        scatter = max(robust_scatter(residual[weight >= np.median(weight)]), SCENE_SPREAD)
        trust = np.split(outlier_weights(residual, scatter), ends)
        trusted = [run._replace(weight=run.weight * t) for run, t in zip(runs, trust, strict=True)]
    return np.where(information > 1e-9, slopes, np.nan), information, trusted
