"""Where the lens really focuses: hysteresis, infinity and the code map."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import polynomial

from afcore.calibration.regression import mean_of
from afcore.calibration.results import Estimate, Fit, Plot, Series, UnsupportedError
from afcore.calibration.sweeps import Sweep
from afcore.frame import Floats
from afcore.profile import CameraProfile

# The prior on position = infinity + slope * dioptres + bend * dioptres ** 2. The
# bend is real: distances run from the sensor, not the lens, and the tape may be a little out.
_NOMINAL = np.array([0.0, 1.0, 0.0])
_PRIOR_SIGMAS = np.array([1e3, 0.25, 0.01])
_PRIOR_SIGMAS_WITHOUT_OPTICS = np.array([1e3, 3.0, 0.03])
_MAP_POINTS = 9
_SPARE_DIOPTRES = 1.0  # kept past infinity, if the lens has it, for drift


@dataclass(frozen=True)
class LensScale:
    """Turns the positions that were commanded into the dioptres of the profile being written."""

    hysteresis: float = 0.0
    points: tuple[Floats, Floats] | None = None
    """Positions, and the true dioptres at each. None leaves positions as they are."""
    slope_error: float = 0.0

    @property
    def mean_slope(self) -> float:
        """True dioptres for each one commanded."""
        if self.points is None:
            return 1.0
        return float(np.ptp(self.points[1]) / np.ptp(self.points[0]))

    def dioptres(self, positions: Floats) -> Floats:
        """The same places on the new scale."""
        return positions if self.points is None else _broken_line(positions, *self.points)


def fit_hysteresis(sweeps: Sequence[Sweep]) -> Fit:
    """The gap between the contrast peaks of sweeps each way."""
    gaps = [(sweep, gap) for sweep in sweeps if (gap := sweep.hysteresis)]
    if not gaps:
        raise UnsupportedError("it needs a sweep through focus in each direction")
    gap = mean_of([gap.value for _, gap in gaps], [gap.sigma for _, gap in gaps])
    return Fit(
        {"hysteresis_dioptres": gap._replace(value=max(gap.value, 0.0))},
        (through_focus_plot(gaps[0][0], "contrast"),),
    )


def through_focus_plot(sweep: Sweep, label: str) -> Plot:
    """A sweep's sharpness, with a line for each direction."""
    series = []
    for way, name in ((1, "going nearer"), (-1, "going further")):
        chosen = np.flatnonzero(sweep.directions == way)
        chosen = chosen[np.argsort(sweep.positions[chosen])]
        series.append(Series(name, sweep.positions[chosen], sweep.sharpness[chosen], ".-"))
    return Plot("lens position (dioptres)", label, tuple(series))


def fit_lens_map(
    sweeps: Sequence[Sweep], profile: CameraProfile, hysteresis: float
) -> tuple[Fit, LensScale]:
    """Fit the sharpest position at each known distance against that distance."""
    subjects, positions, sigmas = _best_positions(sweeps, profile, hysteresis).T
    prior = _PRIOR_SIGMAS if profile.has_optics else _PRIOR_SIGMAS_WITHOUT_OPTICS
    design = polynomial.polyvander(subjects, 2)
    for _ in range(4):  # widen the errors until they account for the residuals
        weighted = design / sigmas[:, None] ** 2
        covariance = np.linalg.inv(weighted.T @ design + np.diag(prior**-2))
        curve = _NOMINAL + covariance @ weighted.T @ (positions - design @ _NOMINAL)
        residual = positions - design @ curve
        spare = subjects.size - np.trace(covariance @ weighted.T @ design)
        sigmas = sigmas * np.sqrt(max(1.0, np.sum((residual / sigmas) ** 2) / max(spare, 1.0)))
    infinity = Estimate(float(curve[0]), float(np.sqrt(covariance[0, 0])))
    if np.abs(residual).max() > 2 * profile.focus_tolerance or curve[1] <= 0:
        raise UnsupportedError("focus does not follow the stated distances: check them")
    if infinity.sigma > profile.focus_tolerance:
        raise UnsupportedError(
            f"infinity is known only to {infinity.sigma:.2f} dioptre: add a distant target"
        )

    dioptres = np.linspace(0, subjects.max() or 1.0, _MAP_POINTS)
    fitted = polynomial.polyval(dioptres, curve)
    if (np.diff(fitted) <= 0).any():
        raise UnsupportedError("focus does not follow the stated distances: check them")
    axes = ("subject (dioptres)", "sharpest position less subject")
    series = (
        Series("measured", subjects, positions - subjects),
        Series("fit", dioptres, fitted - dioptres, "-"),
    )
    estimates, plots = {"infinity_dioptres": infinity}, (Plot(*axes, series),)
    if profile.code_map is None:
        refused = {"code_map": "the starting profile does not say which codes were sent"}
        return Fit(estimates, plots, refused=refused), LensScale(hysteresis)

    mean_slope = np.array([0.0, 1.0, 2 * subjects.mean()])
    slope_error = np.sqrt(mean_slope @ covariance @ mean_slope) / (mean_slope @ curve)
    scale = LensScale(hysteresis, (fitted, dioptres), float(slope_error))
    codes = _broken_line(fitted, *np.array(profile.code_map).T)
    code_error = infinity.sigma * abs(np.diff(codes)[0] / np.diff(fitted)[0])
    also: dict[str, Any] = {
        "code_map": tuple(zip(dioptres.round(4).tolist(), codes.round(2).tolist(), strict=True)),
        "lens_range": _same_travel(profile.lens_range, scale),
    }
    estimates["code_map"] = Estimate(float(codes[0]), float(code_error))
    return Fit(estimates, plots, also), scale


def _best_positions(sweeps: Sequence[Sweep], profile: CameraProfile, hysteresis: float) -> Floats:
    """Rows of subject, sharpest position and its error."""
    rows, repeats = [], defaultdict(list)
    for sweep in sweeps:
        if sweep.subject is not None and (focus := sweep.focus):
            position = focus.value - np.mean(list(sweep.peaks)) * hysteresis / 2
            rows.append((sweep.subject, position, focus.sigma))
            repeats[sweep.subject].append(position)
    if not rows:
        raise UnsupportedError("it needs a sweep through focus on a target at a known distance")
    if (drift := max(np.ptp(each) for each in repeats.values())) > 1.5 * profile.focus_tolerance:
        raise UnsupportedError(
            f"focus drifted by {drift:.2f} dioptre between sweeps at one distance: "
            "let the module warm up, and hold the target still"
        )
    return np.array(rows)


def _same_travel(lens_range: tuple[float, float], scale: LensScale) -> tuple[float, float]:
    """The old limits on the new scale, so that calibrating never sends the lens further."""
    far, near = scale.dioptres(np.array(lens_range))
    far = max(far, min(lens_range[0], 0.0) - _SPARE_DIOPTRES)
    return float(np.ceil(far * 1000) / 1000), float(np.floor(near * 1000) / 1000)


def _broken_line(x: Floats, known_x: Floats, known_y: Floats) -> Floats:
    """Interpolate, and continue straight past both ends as the lens drivers do."""
    upper = np.clip(np.searchsorted(known_x, x), 1, len(known_x) - 1)
    slope = (np.diff(known_y) / np.diff(known_x))[upper - 1]
    return np.asarray(known_y[upper] + slope * (x - known_x[upper]))
