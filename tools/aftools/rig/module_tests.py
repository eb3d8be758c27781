"""Rig tests of the module itself. They drive the lens directly, without autofocus."""

import numpy as np

from afcore.calibration.lens_fits import LensScale, fit_hysteresis, through_focus_plot
from afcore.calibration.phase_fit import fit_phase
from afcore.calibration.regression import fit_plane
from afcore.calibration.results import FieldPlot, Fit, Plot, Series
from aftools.rig.outcomes import FaultError, Findings, Metric, NotApplicableError
from aftools.rig.survey import Survey

_NYQUIST = 0.5


def step_response(survey: Survey) -> Findings:
    """The lens answers after as many frames as its profile says, and settles in time."""
    fit, limits = survey.timing, survey.limits
    latency, expected = fit.estimates["latency_frames"].value, survey.bench.profile.latency_frames
    settling_ms = fit.estimates["settling_time_ms"].value
    metrics = (
        Metric("latency", latency, "frames", expected=expected),
        Metric.error("latency error", latency - expected, "frames", limits.latency_error_frames),
        Metric("settling time", settling_ms, "ms", high=limits.settling_ms),
    )
    return Findings(metrics, fit.plots)


def hysteresis(survey: Survey) -> Findings:
    """Focus comes at the same command from either side."""
    gap = _hysteresis(survey)
    limit = survey.limit(survey.limits.hysteresis_dioptres, 1.0)
    plot = through_focus_plot(survey.reference, "MTF50" if survey.has_edges else "contrast")
    return Findings((Metric("hysteresis", gap, "D", high=limit),), (plot,))


def field_tilt(survey: Survey) -> Findings:
    """The edges of the frame focus with its middle. The chart must be square to the camera."""
    peaks = survey.reference.focus_map(_hysteresis(survey))
    if peaks is None or min(peaks.shape) < 3:
        raise NotApplicableError("the camera gives no contrast for separate regions")
    middle, right, bottom = fit_plane(peaks).coefficients
    limit = survey.limit(survey.limits.tilt_dioptres, 1.0)
    metrics = (
        Metric("tilt, middle to edge", float(np.hypot(right, bottom)), "D", high=limit),
        Metric("right edge", right, "D", expected=0),
        Metric("bottom edge", bottom, "D", expected=0),
    )
    return Findings(
        metrics, (FieldPlot("sharpest position less the middle's (D)", peaks - middle),)
    )


def phase_polarity(survey: Survey) -> Findings:
    """Disparity runs the way that the profile says, so the views are not swapped."""
    fit, nominal = _phase(survey)
    gain = fit.estimates["disparity_per_dioptre"].value
    agreement = Metric("sign against the profile's", np.sign(gain * nominal), low=1, expected=1)
    metrics, (line, *_) = (
        (agreement, Metric("signed gain", gain, "px/D", expected=nominal)),
        fit.plots,
    )
    if isinstance(line, Plot):
        defocus = np.asarray(line.series[-1].x)
        expected = Series("expected", defocus, nominal * defocus, "--")
        line = line._replace(series=(*line.series, expected))
    return Findings(metrics, (line,))


def phase_gain(survey: Survey) -> Findings:
    """Disparity per dioptre, and disparity in focus, are as the profile says."""
    (fit, nominal), limits = _phase(survey), survey.limits
    gain = fit.estimates["disparity_per_dioptre"].value
    metrics = [
        Metric("gain", abs(gain), "px/D", expected=abs(nominal)),
        Metric.error("gain error", 100 * (abs(gain / nominal) - 1), "%", 100 * limits.gain_error),
    ]
    if offset := fit.estimates.get("disparity_offset"):
        error = (offset.value - survey.bench.profile.disparity_offset) / gain
        limit = survey.limit(limits.offset_dioptres, 1.0)
        metrics.append(Metric.error("offset error", error, "D", limit))
    return Findings(tuple(metrics), fit.plots[1:])


def sharpness(survey: Survey) -> Findings:
    """At best focus, the slanted edges resolve enough."""
    if not survey.has_edges:
        raise NotApplicableError("MTF needs frames with pixels, and target.edges")
    sweep = survey.reference
    best = sweep.peaks[1].value if 1 in sweep.peaks else survey.best_position(sweep.subject)
    survey.probe.settle_at(survey.bench.lens.limits[0])  # come from the side that `best` is for
    curves = survey.bench.judge.curves(survey.frame_at(best))
    series = []
    for number, curve in enumerate(curves, 1):
        shown = curve.frequency <= 1.5 * _NYQUIST
        series.append(Series(f"edge {number}", curve.frequency[shown], curve.response[shown], "-"))
    worst = min(curve.mtf50 for curve in curves)
    metric = Metric("MTF50", worst, "cycles/px", low=survey.limits.mtf50)
    return Findings((metric,), (Plot("cycles per pixel", "MTF", tuple(series), (0.5,)),))


def _hysteresis(survey: Survey) -> float:
    if survey.reference.hysteresis is None:
        raise FaultError("sticky-coil", "focus shows in only one direction of travel")
    return fit_hysteresis([survey.reference]).estimates["hysteresis_dioptres"].value


def _phase(survey: Survey) -> tuple[Fit, float]:
    survey.need_phase()
    profile = survey.bench.profile
    if profile.disparity_per_dioptre is None:
        raise NotApplicableError("the profile has no disparity_per_dioptre to compare with")
    scale = LensScale(_hysteresis(survey))
    fit = fit_phase([survey.reference], scale, profile.blur_px_per_dioptre)
    return fit, profile.disparity_per_dioptre
