"""The phase grid and the ISP's regions, against the picture's own pixels."""

import math
from collections.abc import Iterator

import numpy as np

from afcore.calibration.phase_runs import fit_slopes, make_run
from afcore.frame import Floats
from afcore.profile import CameraProfile
from aftools.boards.check.results import REPORT_IT, Outcome, Result, compared
from aftools.boards.check.staircase import Staircase

_NEAR_FOCUS_DIOPTRES = 4.0  # phase flattens out further from focus
_LEAST_TILE_AGREEMENT = 0.8
_MOST_OFFSET_TOLERANCES = 2.0
_LEAST_DEPTH_DIOPTRES = 1.0
_LEAST_TEXTURE_RATIO = 2.0
_LEAST_TILES = 8
_LEAST_CORRELATION = 0.5
_LEAST_MARGIN = 0.5  # of the correlation, in Fisher's z
_FLIPS = {"left to right": -1, "top to bottom": -2}
_OFF_CENTRE = "put something near, or something plain, in one corner of the picture"


def check_phase(stairs: Staircase, profile: CameraProfile) -> Iterator[Result]:
    """Its gain and sign, where it reads zero, and which way round its grid is."""
    phases = [sample.phase for sample in stairs.samples if sample.phase]
    run = make_run(stairs.samples, -stairs.positions)
    if run is None:
        return
    sharp_at = stairs.peaks(stairs.picture_contrast(phases[0].shape))
    focus = np.nanmedian(sharp_at) if np.isfinite(sharp_at).any() else stairs.positions.mean()
    is_near = np.abs(run.defocus + focus) <= _NEAR_FOCUS_DIOPTRES
    slopes, information, (trusted,) = fit_slopes([run._replace(weight=run.weight * is_near)])
    is_known = np.isfinite(slopes) & (information >= 0.25 * information.max())
    gain = float(np.median(slopes[is_known])) if is_known.any() else 0.0
    if not gain or np.mean(slopes[is_known] * gain > 0) < _LEAST_TILE_AGREEMENT:
        yield Result("phase gain", Outcome.DIFFERS, "phase does not follow the lens", REPORT_IT)
        return
    yield _gain(gain, profile)

    weight = trusted.weight / (1 + (run.disparity / gain) ** 2) + 1e-30
    zero_at = (weight * (run.disparity / gain - run.defocus)).sum(axis=0) / weight.sum(axis=0)
    zero_at[~is_known] = np.nan
    if zero_at.size < _LEAST_TILES:  # one pooled value, for the middle
        return
    if np.isfinite(zero_at - sharp_at).any():
        yield _offset(float(np.nanmedian(zero_at) - np.nanmedian(sharp_at)), gain, profile)
    yield _orientation("phase grid", stairs, zero_at, run.weight.mean(axis=0))


def check_regions(stairs: Staircase) -> Iterator[Result]:
    """Whether the ISP's focus values are those of the picture, and lie the same way round."""
    if (theirs := stairs.isp_contrast) is None:
        return
    ours = stairs.picture_contrast(theirs.shape[1:])
    overall = _correlation(theirs.mean(axis=(1, 2)), ours.mean(axis=(1, 2)))
    if overall < _LEAST_CORRELATION:
        what = "the ISP's focus values do not follow the picture's sharpness"
        yield Result("ISP regions", Outcome.DIFFERS, what, REPORT_IT, overall)
    else:
        texture = np.log(theirs.max(axis=0) + 1e-9)
        yield _orientation("ISP regions", stairs, stairs.peaks(theirs), texture)


def _gain(gain: float, profile: CameraProfile) -> Result:
    assumed, what = profile.disparity_per_dioptre, f"{gain:+.2f} pixels a dioptre"
    if assumed is None:
        return Result("phase gain", Outcome.AGREES, f"{what}; none is assumed", None, gain)
    what += f", assumed {assumed:+.2f}" + ": the sign is the opposite" * (gain * assumed < 0)
    agrees = abs(gain / assumed - 1) <= min(profile.gain_uncertainty, 0.9)
    advice = f"run `afcore calibrate`, and {REPORT_IT}"
    return compared("phase gain", agrees, what, advice, gain, assumed)


def _offset(dioptres: float, gain: float, profile: CameraProfile) -> Result:
    assumed = profile.disparity_offset / gain + 0.0
    what = (
        f"it reads zero {dioptres:+.2f} dioptre from the sharpest picture, assumed {assumed:+.2f}"
    )
    agrees = abs(dioptres - assumed) <= _MOST_OFFSET_TOLERANCES * profile.focus_tolerance
    return compared("phase offset", agrees, what, "run `afcore calibrate`", dioptres, assumed)


def _orientation(name: str, stairs: Staircase, depth: Floats, texture: Floats) -> Result:
    """Compare a grid's maps of depth and of texture with the picture's, where those vary.

    An axis is decided if mirroring the best fit along it makes the fit clearly worse.
    """
    contrast = stairs.picture_contrast(depth.shape)
    true_depth, true_texture = stairs.peaks(contrast), np.log(contrast.max(axis=0) + 1e-9)
    cues = [(depth, true_depth)] * _varies(true_depth, _LEAST_DEPTH_DIOPTRES)
    cues += [(texture, true_texture)] * _varies(true_texture, math.log(_LEAST_TEXTURE_RATIO))
    turns: list[tuple[int, ...]] = [(), (-1,), (-2,), (-2, -1)]
    mirrored: dict[str, bool] = {}
    for theirs, ours in cues:
        fits = {turn: _correlation(np.flip(theirs, turn), ours) for turn in turns}
        best = max(turns, key=fits.__getitem__)
        for way, axis in _FLIPS.items() if fits[best] >= _LEAST_CORRELATION else ():
            rival = max(fits[turn] for turn in turns if (axis in turn) != (axis in best))
            if _fisher_z(fits[best]) - _fisher_z(rival) >= _LEAST_MARGIN:
                mirrored.setdefault(way, axis in best)
    if wrong := [way for way in mirrored if mirrored[way]]:
        what = f"mirrored {' and '.join(wrong)} against the picture, so windows miss their subject"
        return Result(name, Outcome.DIFFERS, what, REPORT_IT)
    if unknown := [way for way in _FLIPS if way not in mirrored]:
        what = f"the scene is too symmetric {' and '.join(unknown)} to show a flip"
        return Result(name, Outcome.UNKNOWN, what, _OFF_CENTRE)
    return Result(name, Outcome.AGREES, "the same way round as the picture")


def _fisher_z(correlation: float) -> float:
    return math.atanh(0.97 * correlation)  # bounded, since two near-perfect fits do not differ


def _varies(values: Floats, least: float) -> bool:
    known = values[np.isfinite(values)]
    return known.size >= _LEAST_TILES and bool(np.ptp(np.percentile(known, (10, 90))) >= least)


def _correlation(first: Floats, second: Floats) -> float:
    known = np.isfinite(first + second)
    first, second = first[known], second[known]
    if first.size < _LEAST_TILES or not (np.ptp(first) and np.ptp(second)):
        return 0.0
    return float(np.corrcoef(first, second)[0, 1])
