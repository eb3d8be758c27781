"""Phase gain and offset over the field."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress

import numpy as np

from afcore.calibration.lens_fits import LensScale
from afcore.calibration.phase_runs import (
    NEAR_FOCUS_PX,
    SCENE_SPREAD,
    Run,
    centred,
    fit_slopes,
    make_run,
    make_runs,
)
from afcore.calibration.regression import Surface, as_field_map, fit_surface, mean_of, solve
from afcore.calibration.results import Estimate, FieldPlot, Fit, Plot, Series, UnsupportedError
from afcore.calibration.samples import MIDDLE
from afcore.calibration.sweeps import Sweep
from afcore.frame import Floats

_MOST_ERROR = 0.1
_LEAST_SPAN_PX = 0.3
_LEAST_EXPLAINED = 0.7
_LEAST_GAIN_SHARE = 0.1
_LEAST_NEAR_SAMPLES = 4
_KNOTS_PX = np.array([2.5, 5.0, 10.0, 20.0, 40.0])  # of blur
_CENTROID_BLUR_PX, _SENSOR_BLUR_PX = 3.6, 4.3  # how far from focus each gives the gain
# Errors that every tile shares, which their scatter cannot show.
_GAIN_ERROR, _OFFSET_ERROR_PX = 0.007, 0.015

_Curve = tuple[tuple[float, float], ...]


def fit_phase(sweeps: Sequence[Sweep], scale: LensScale, blur_px_per_dioptre: float) -> Fit:
    """Fit the phase gain, a tile's slope of disparity on defocus, and the disparity in focus."""
    slopes, information, runs = fit_slopes(make_runs(sweeps, scale))
    overall = fit_surface(slopes, information)
    _check_support(runs, overall)
    factors = np.maximum(overall.values / overall.centre.value, _LEAST_GAIN_SHARE)
    knots, gain, curve = _KNOTS_PX / blur_px_per_dioptre, overall.centre, None
    with suppress(UnsupportedError):  # then one straight line must serve at every defocus
        gain = _gain_near_focus(runs, gain.value, blur_px_per_dioptre)
        curve = _gain_curve(runs, gain.value, factors, knots)
    error = float(np.linalg.norm([gain.sigma / gain.value, scale.slope_error, _GAIN_ERROR]))

    estimates = {"disparity_per_dioptre": Estimate(gain.value, abs(gain.value) * error)}
    also = {
        "gain_map": as_field_map(factors),
        "gain_curve": curve,
        "gain_uncertainty": round(float(np.hypot(error, SCENE_SPREAD)), 3),
    }
    plots = (_line_plot(runs, gain.value, curve), FieldPlot("gain (px/D)", gain.value * factors))
    try:
        offset = _offsets(runs, gain.value * factors)
    except UnsupportedError:
        reason = "it needs a contrast peak, or the distance at which the lens was focused"
        return Fit(estimates, plots, also, {"disparity_offset": reason})
    sigma = float(np.hypot(offset.centre.sigma, _OFFSET_ERROR_PX))
    estimates["disparity_offset"] = offset.centre._replace(sigma=sigma)
    also["offset_map"] = as_field_map(offset.values - offset.centre.value)
    return Fit(estimates, (*plots, FieldPlot("offset (px)", offset.values)), also)


def _check_support(runs: list[Run], gain: Surface) -> None:
    value, sigma = gain.centre
    if (span_px := abs(value) * max(np.ptp(run.defocus) for run in runs)) < _LEAST_SPAN_PX:
        raise UnsupportedError(f"disparity changes by only {span_px:.2f} px: check the split")
    unexplained = total = 0.0
    for run in runs:
        disparity = centred(run.disparity, run.weight)
        residual = disparity - gain.values * centred(run.defocus, run.weight)
        unexplained += np.sum(run.weight * residual**2)
        total += np.sum(run.weight * disparity**2)
    if not (sigma < _MOST_ERROR * abs(value) and unexplained < (1 - _LEAST_EXPLAINED) * total):
        raise UnsupportedError("disparity does not follow defocus: the scene needs more detail")


def _gain_near_focus(runs: list[Run], rough_gain: float, px_per_dioptre: float) -> Estimate:
    """The optical phase gain, from the blur centroids if the frames have pixels."""
    near_runs: list[Run] = []
    for run in runs:
        reach_px = _CENTROID_BLUR_PX if run.samples[0].centroids else _SENSOR_BLUR_PX
        is_near = np.abs(run.from_zero(rough_gain)) * px_per_dioptre < reach_px
        samples = [replace(s, phase=s.centroids or s.phase) for s in compress(run.samples, is_near)]
        if len(samples) >= _LEAST_NEAR_SAMPLES:
            near_runs += filter(None, [make_run(samples, run.defocus.ravel()[is_near])])
    if not near_runs:
        raise UnsupportedError("too few samples are near focus")
    gain = fit_surface(*fit_slopes(near_runs)[:2]).centre
    repeats = [fit_surface(*fit_slopes([run])[:2]).centre.value for run in near_runs]
    gain = gain._replace(sigma=float(np.hypot(gain.sigma, mean_of(repeats, 0.0).sigma)))
    if not (gain.sigma < _MOST_ERROR * abs(gain.value) and 0.5 < gain.value / rough_gain < 2):
        raise UnsupportedError("the samples near focus are too noisy")
    return gain


def _gain_curve(runs: list[Run], gain: float, factors: Floats, knots: Floats) -> _Curve | None:
    """The ratio of the matcher's gain to the optical one, at each size of defocus."""
    middle, parts = (..., *MIDDLE.slices(factors.shape)), []
    for run in runs:
        apparent = (run.disparity / (gain * factors))[middle]
        weight = run.weight[middle] / (1 + (apparent / knots[1]) ** 2)
        if np.abs(run.from_zero(gain)).min() < knots[1]:
            defocus = centred(run.defocus - apparent, weight**3) + apparent  # 0 at no disparity
            parts.append([each.ravel() for each in (defocus, apparent, weight)])
    if not parts:
        return None
    defocus, apparent, weight = np.concatenate(parts, axis=1)
    knots = knots[: max(1, np.searchsorted(knots, 1.4 * np.percentile(np.abs(defocus), 95)))]
    hats = np.column_stack([np.interp(np.abs(defocus), knots, hat) for hat in np.eye(len(knots))])
    found = solve(hats * defocus[:, None], apparent, weight).coefficients.round(4)
    if not (found[0] > 0 and (np.diff(knots * found) > 0.01 * knots[0]).all()):
        return None
    return tuple(zip(knots.round(4).tolist(), found.tolist(), strict=True))


def _offsets(runs: list[Run], gains: Floats) -> Surface:
    shifts = np.concatenate([gains * (run.defocus - run.sharp_at) for run in runs])
    left = np.concatenate([run.disparity for run in runs]) - shifts
    weight = np.concatenate([run.weight for run in runs]) / (1 + (shifts / NEAR_FOCUS_PX) ** 2)
    total = np.nansum(weight, axis=0)
    return fit_surface(np.nansum(weight * left, axis=0) / (total + 1e-12), total)


def _line_plot(runs: list[Run], gain: float, curve: _Curve | None) -> Plot:
    defocus = np.concatenate([run.from_zero(gain) for run in runs])
    x = np.sort(defocus[np.isfinite(defocus)])
    factor = 1.0 if curve is None else np.interp(np.abs(x), *np.array(curve).T)
    series = (
        Series("measured", defocus, [each.disparity for run in runs for each in run.samples], "."),
        Series("fit", x, gain * factor * x, "-"),
    )
    return Plot("defocus (dioptres)", "disparity in the middle (px)", series)
