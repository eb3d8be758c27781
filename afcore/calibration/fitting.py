"""From evidence to a profile."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from afcore.calibration.breathing import fit_breathing
from afcore.calibration.dynamics import fit_dynamics
from afcore.calibration.evidence import Evidence
from afcore.calibration.flat_field import fit_flat_field
from afcore.calibration.lens_fits import LensScale, fit_hysteresis, fit_lens_map
from afcore.calibration.noise import fit_noise
from afcore.calibration.phase_fit import fit_phase
from afcore.calibration.results import Estimate, Fit, UnsupportedError
from afcore.profile import CameraProfile

KEYS_BY_FIT = {
    "Lens map": ("infinity_dioptres", "code_map"),
    "Timing": ("latency_frames", "first_frame_shortfall", "settling_time_ms"),
    "Hysteresis": ("hysteresis_dioptres",),
    "Phase": ("disparity_per_dioptre", "disparity_offset"),
    "Flat field": ("flat_field",),
    "Noise": ("shot_noise", "read_noise"),
    "Breathing": ("breathing_per_dioptre",),
}
_ABOUT_FOCUS = ("Phase", "Lens map", "Timing", "Hysteresis", "Breathing")


@dataclass
class Calibration:
    """The new profile, the fits behind it by title, and why each other key went unmeasured."""

    profile: CameraProfile
    fits: dict[str, Fit] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)

    @property
    def estimates(self) -> Mapping[str, Estimate]:
        """Each measured value, by profile key. For a map it is the middle, or infinity's code."""
        return {key: each for fit in self.fits.values() for key, each in fit.estimates.items()}


def calibrate(
    evidence: Evidence, profile: CameraProfile, *, lens_path: str | None = None
) -> Calibration:
    """Fit all that `evidence` supports, over the profile that the lens was driven by.

    The latency is also filed under `lens_path`. Raises `UnsupportedError` if the evidence says
    nothing about focus.
    """
    samples = (sample for sweep in evidence.sweeps for sample in sweep.samples)
    if shape := next((sample.view_shape for sample in samples if sample.view_shape), None):
        profile = replace(profile.for_shape(shape), picture_size=(shape[1], shape[0]))
    result, sweeps, scale = Calibration(profile), evidence.sweeps, LensScale()

    def attempt(title: str, make_fit: Callable[[], Fit]) -> None:
        try:
            result.fits[title] = make_fit()
            result.refused |= result.fits[title].refused
        except UnsupportedError as error:
            result.refused |= dict.fromkeys(KEYS_BY_FIT[title], str(error))

    def map_lens() -> Fit:
        nonlocal scale
        fit, scale = fit_lens_map(sweeps, profile, scale.hysteresis)
        return fit

    attempt("Timing", lambda: fit_dynamics(evidence.steps))
    attempt("Hysteresis", lambda: fit_hysteresis(sweeps))
    gap = result.estimates.get("hysteresis_dioptres")
    scale = LensScale(gap.value if gap else profile.hysteresis_dioptres)
    attempt("Lens map", map_lens)
    if gap:  # it was measured in commands, and the new profile counts in true dioptres
        true_gap = Estimate(*(scale.mean_slope * each for each in gap))
        result.fits["Hysteresis"] = replace(
            result.fits["Hysteresis"], estimates={"hysteresis_dioptres": true_gap}
        )
    attempt("Phase", lambda: fit_phase(sweeps, scale, profile.blur_px_per_dioptre))
    attempt("Flat field", lambda: fit_flat_field(sweeps))
    attempt("Noise", lambda: fit_noise(evidence.noise))
    attempt("Breathing", lambda: fit_breathing(sweeps, scale))
    if result.fits.keys().isdisjoint(_ABOUT_FOCUS):
        reasons = (f"{t.lower()}: {result.refused[KEYS_BY_FIT[t][0]]}" for t in _ABOUT_FOCUS[:2])
        raise UnsupportedError(f"the data cannot support a calibration ({'; '.join(reasons)})")
    result.profile = _with_fits(result, lens_path)
    return result


def _with_fits(result: Calibration, lens_path: str | None) -> CameraProfile:
    base, estimates = result.profile, result.estimates
    values: dict[str, Any] = {key: _rounded(each.value, 5) for key, each in estimates.items()}
    for fit in result.fits.values():
        values |= fit.also
    if "latency_frames" in values:
        values["latency_frames"] = latency = int(values["latency_frames"])
        if lens_path:
            values["path_latency_frames"] = {**base.path_latency_frames, lens_path: latency}
    # Keep what an earlier calibration measured.
    uncertainty = {**base.uncertainty, **{k: _rounded(e.sigma, 2) for k, e in estimates.items()}}
    keys = dict.fromkeys(chain(*KEYS_BY_FIT.values(), base.unmeasured))
    unmeasured = tuple(key for key in keys if key not in uncertainty and key not in values)
    return replace(base, **values, uncertainty=uncertainty, unmeasured=unmeasured)


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
