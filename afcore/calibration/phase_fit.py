"""Phase gain and offset over the field."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from afcore.calibration.lens_fits import LensScale
from afcore.calibration.regression import (
    Surface,
    as_field_map,
    fit_surface,
    mean_of,
    outlier_weights,
    robust_scatter,
    solve,
)
from afcore.calibration.results import Estimate, FieldPlot, Fit, Plot, Series, UnsupportedError
from afcore.calibration.samples import MIDDLE, Sample
from afcore.calibration.sweeps import Sweep
from afcore.frame import Floats

_ROUNDS = 6
_MOST_ERROR = 0.1
_LEAST_SPAN_PX = 0.3
_LEAST_EXPLAINED = 0.7
_LEAST_GAIN_SHARE = 0.1
_NEAR_FOCUS_PX = 1.0
_KNOTS_PX = np.array([4.0, 8.0, 16.0, 32.0])  # of blur
_LEAST_CURVE_POINTS = 7
_MATCHER_ERROR = 0.01
_SCENE_SPREAD = 0.03  # a matcher's gain varies this much from one texture to another


class _Run(NamedTuple):
    """Disparity as [sample, row, column], over which defocus is known but for a constant."""

    defocus: Floats
    disparity: Floats
    weight: Floats
    sharp_at: Floats
    """The value of `defocus` at which each tile is sharp, or NaN."""
    centre: Floats
    """The middle of the frame's disparity."""


def fit_phase(sweeps: Sequence[Sweep], scale: LensScale, blur_px_per_dioptre: float) -> Fit:
    """Gain is a tile's slope of disparity on defocus; offset is what is left when it is sharp."""
    slopes, information, runs = _slopes(_runs(sweeps, scale))
    gain = fit_surface(slopes, information)
    _check_support(runs, gain)
    near, curve = _gain_curve(runs, gain.values, _KNOTS_PX / blur_px_per_dioptre)
    value = gain.centre.value * near.value
    errors = [gain.centre.sigma / gain.centre.value, near.sigma, scale.slope_error, _MATCHER_ERROR]
    error = float(np.linalg.norm(errors))

    estimates = {"disparity_per_dioptre": Estimate(value, abs(value) * error)}
    factors = np.maximum(gain.values / gain.centre.value, _LEAST_GAIN_SHARE)
    also = {
        "gain_map": as_field_map(factors),
        "gain_curve": curve,
        "gain_uncertainty": round(float(np.hypot(error, _SCENE_SPREAD)), 3),
    }
    plots: list[Plot | FieldPlot] = [_line_plot(runs, value), FieldPlot("gain", value * factors)]
    try:
        offset = _offsets(runs, value * factors)
    except UnsupportedError:
        reason = "it needs a contrast peak, or the distance at which the lens was focused"
        return Fit(estimates, tuple(plots), also, {"disparity_offset": reason})
    estimates["disparity_offset"] = offset.centre
    also["offset_map"] = as_field_map(offset.values - offset.centre.value)
    return Fit(estimates, (*plots, FieldPlot("offset (px)", offset.values)), also)


def _runs(sweeps: Sequence[Sweep], scale: LensScale) -> list[_Run]:
    if not any(sample.phase for sweep in sweeps for sample in sweep.samples):
        raise UnsupportedError("the frames hold no phase")
    runs, stills = [], []
    for sweep in sweeps:
        lens = scale.dioptres(sweep.lens_positions(scale.hysteresis))
        if sweep.lens_moves:
            peaks = sweep.focus_map(scale.hysteresis)
            runs.append(
                _run(sweep.samples, -lens, None if peaks is None else -scale.dioptres(peaks))
            )
        elif sweep.subject is not None:
            stills += [(sample, sweep.subject, lens[0]) for sample in sweep.samples]
    if stills:  # one lens position and several distances serve as well as the other way about
        samples, subjects, lenses = zip(*stills, strict=True)
        is_placed = bool(np.isfinite(lenses).all())
        defocus = np.subtract(subjects, lenses if is_placed else 0.0)
        runs.append(_run(samples, defocus, np.zeros((1, 1)) if is_placed else None))
    found = [run for run in runs if run is not None]
    if not found:
        raise UnsupportedError("it needs two or more lens positions, or two known distances")
    return found


def _run(samples: Sequence[Sample], defocus: Floats, sharp_at: Floats | None) -> _Run | None:
    maps = [sample.phase for sample in samples if sample.phase is not None]
    has_phase = np.array([sample.phase is not None for sample in samples])
    if np.unique(defocus[has_phase]).size < 2:
        return None
    disparity, weight = np.array([(each.disparity, each.confidence) for each in maps]).swapaxes(
        0, 1
    )
    weight = np.where(np.isfinite(disparity), weight, 0.0)
    sharp_at = np.full((1, 1), np.nan) if sharp_at is None else sharp_at
    return _Run(
        defocus[has_phase, None, None],
        np.nan_to_num(disparity),
        weight,
        np.asarray(
            cv2.resize(sharp_at, maps[0].shape[::-1], interpolation=cv2.INTER_LINEAR), float
        ),
        np.array([sample.disparity for sample in samples])[has_phase],
    )


def _centred(values: Floats, weight: Floats) -> Floats:
    return np.asarray(values - (weight * values).sum(axis=0) / (weight.sum(axis=0) + 1e-12))


def _slopes(runs: list[_Run]) -> tuple[Floats, Floats, list[_Run]]:
    """Each tile's slope and its weight, and the runs with their outliers' weights lowered."""
    trusted = runs
    for _ in range(_ROUNDS):
        x = np.concatenate([_centred(run.defocus, run.weight) for run in trusted])
        y = np.concatenate([_centred(run.disparity, run.weight) for run in trusted])
        weight = np.concatenate([run.weight for run in trusted])
        information = (weight * x * x).sum(axis=0)
        slopes = (weight * x * y).sum(axis=0) / (information + 1e-12)
        misfit = y - slopes * x
        # Error grows with disparity, and the far samples are the ones that a first move relies on.
        misfit /= _NEAR_FOCUS_PX + np.abs(slopes * x)
        scatter = max(robust_scatter(misfit[weight >= np.median(weight)]), _SCENE_SPREAD)
        trust = np.split(outlier_weights(misfit, scatter), np.cumsum([len(r.weight) for r in runs]))
        trusted = [
            run._replace(weight=run.weight * each) for run, each in zip(runs, trust, strict=False)
        ]
    return np.where(information > 1e-9, slopes, np.nan), information, trusted


def _gain_curve(
    runs: list[_Run], gains: Floats, knots: Floats
) -> tuple[Estimate, tuple[tuple[float, float], ...] | None]:
    """The gain near focus as a share of `gains`, and how it grows from there with defocus."""
    middle = (..., *MIDDLE.slices(gains.shape))
    parts = []
    for run in runs:
        apparent = (run.disparity / gains)[middle]
        weight = run.weight[middle] / (1 + (apparent / knots[0]) ** 2)
        defocus = _centred(run.defocus - apparent, weight**2) + apparent  # 0 at no disparity
        if len(defocus) >= _LEAST_CURVE_POINTS and np.abs(defocus).min() < knots[0]:
            parts.append([each.ravel() for each in (defocus, apparent, weight)])
    if not parts:
        return Estimate(1.0, 0.0), None
    defocus, apparent, weight = np.concatenate(parts, axis=1)
    knots = knots[: max(1, np.searchsorted(knots, 1.4 * np.percentile(np.abs(defocus), 95)))]

    def design(defocus: Floats) -> Floats:
        hats = [np.interp(np.abs(defocus), knots, hat) for hat in np.eye(len(knots))]
        return np.column_stack(hats) * defocus[:, None]

    solution = solve(design(defocus), apparent, weight)
    factors = solution.coefficients
    if not (factors[0] > 0 and (np.diff(knots * factors) > 0).all()):
        return Estimate(1.0, 0.0), None
    repeats = [solve((design(x) @ factors)[:, None], y, w).coefficients[0] for x, y, w in parts]
    sigma = np.hypot(mean_of(repeats, 0.0).sigma, solution.estimate(0).sigma / factors[0])
    curve = tuple(
        zip(knots.round(4).tolist(), (factors / factors[0]).round(4).tolist(), strict=True)
    )
    return Estimate(float(factors[0]), float(sigma)), curve


def _check_support(runs: list[_Run], gain: Surface) -> None:
    value, sigma = gain.centre
    span_px = abs(value) * max(np.ptp(run.defocus) for run in runs)
    left = total = 0.0
    for run in runs:
        disparity = _centred(run.disparity, run.weight)
        misfit = disparity - gain.values * _centred(run.defocus, run.weight)
        left, total = (
            left + np.sum(run.weight * misfit**2),
            total + np.sum(run.weight * disparity**2),
        )
    if span_px < _LEAST_SPAN_PX:
        raise UnsupportedError(f"disparity changes by only {span_px:.2f} px over the data")
    if not (sigma < _MOST_ERROR * abs(value) and left < (1 - _LEAST_EXPLAINED) * total):
        raise UnsupportedError("disparity does not follow defocus: the scene needs more detail")


def _offsets(runs: list[_Run], gains: Floats) -> Surface:
    shifts = np.concatenate([gains * (run.defocus - run.sharp_at) for run in runs])
    left = np.concatenate([run.disparity for run in runs]) - shifts
    weight = np.concatenate([run.weight for run in runs]) / (1 + (shifts / _NEAR_FOCUS_PX) ** 2)
    total = np.nansum(weight, axis=0)
    return fit_surface(np.nansum(weight * left, axis=0) / (total + 1e-12), total)


def _line_plot(runs: list[_Run], gain: float) -> Plot:
    x = []
    for run in runs:
        defocus, known = run.defocus.ravel(), np.isfinite(run.centre)
        zero = np.median((defocus - run.centre / gain)[known]) if known.any() else 0.0
        x.append(defocus - zero)
    defocus = np.concatenate(x)
    ends = np.array([defocus.min(), defocus.max()])
    series = (
        Series("measured", defocus, np.concatenate([run.centre for run in runs]), "."),
        Series("fit", ends, gain * ends, "-"),
    )
    return Plot("defocus from zero disparity (dioptres)", "disparity in the middle (px)", series)
