"""A run's results, for programs and for people."""

from typing import Any

import numpy as np

from afmodels.codesign import Detection, Result
from afmodels.codesign.black_box import named
from afmodels.codesign.detection.matching import FALSE_ALARMS
from afmodels.codesign.diffraction import Diffraction
from afmodels.codesign.imaging import LIGHT
from afmodels.codesign.limits import gaps_mm
from afmodels.codesign.spot import is_settled
from afmodels.codesign.survey import survey
from afsim.lenses import Prescription

LABELS = {
    "start": "as given",
    "usual": "least spot",
    "refocused": "least spot, refocused",
    "joint": "joint design",
    "flawless": "no aberrations",
}
LENSES = ("start", "usual", "joint")


def summarise(result: Result) -> dict[str, Any]:
    """What `--json` prints."""
    task, contenders = result.judge.task, result.contenders
    summary = {
        "task": task.name,
        "unit": task.unit,
        "gain_unit": task.gain_unit,
        "pixel_pitch_um": result.bench.pixel_um,
        "electrons": task.grey_e,
        "scores": {name: result.score(name) for name in contenders},
        "gain": result.gain()._asdict(),
        "gain_over_refocused": result.gain("refocused")._asdict(),
        "gain_over_start": result.gain("start")._asdict(),
        "gain_if_flawless": result.gain(of="flawless")._asdict(),
        "diffraction_limited": result.diffraction.is_limit,
        "least_spot_settled": is_settled(result.spots_um.tolist()),
        "settings": {name: named(each.shares, task.ranges) for name, each in contenders.items()},
        "lenses": {name: _properties(result, contenders[name].lens) for name in LENSES},
        "proxy": result.fidelity._asdict(),
    }
    if isinstance(task, Detection):
        summary |= {"classes": list(task.classes), "false_alarms_per_object": FALSE_ALARMS}
        summary |= {"picture_scale": task.pictures.scale} if task.pictures else {}
    return summary


def diffraction_notice(summary: dict[str, Any]) -> list[str]:
    """A line to start with if diffraction leaves nothing to gain, with the measured bound."""
    if not summary["diffraction_limited"]:
        return []
    lens, bound = summary["lenses"]["usual"], summary["gain_if_flawless"]
    return [
        f"{Diffraction(lens['spot_um'], lens['f_number']).notice()} With no aberrations at all it "
        f"would gain {bound['value']:.2f} {summary['gain_unit']} (95% interval {bound['low']:.2f} "
        f"to {bound['high']:.2f})."
    ]


def describe(summary: dict[str, Any]) -> list[str]:
    """The scores, and the verdict."""
    scores = [
        f"{LABELS[name]:<22} {score:8.4g} {summary['unit']}"
        for name, score in summary["scores"].items()
    ]
    heading = f"{summary['task']} task, on unseen scenes with the real tracer and processing:"
    return [*diffraction_notice(summary), heading, *scores, *verdict(summary)]


def verdict(summary: dict[str, Any]) -> list[str]:
    """What the joint design gains, and how far to trust that."""
    unit, gain = summary["gain_unit"], summary["gain"]
    lines = [
        f"The joint design gains {gain['value']:.2f} {unit} on the least spot (95% interval "
        f"{gain['low']:.2f} to {gain['high']:.2f}), and "
        f"{summary['gain_over_refocused']['value']:.2f} {unit} if that is refocused."
    ]
    if not _beats(summary, "gain", "gain_over_refocused"):
        lines.append("That is no clear gain over the usual workflow.")
    if not _beats(summary, "gain_over_start"):
        lines.append("It is not clearly better than the lens as given.")
    if not summary["least_spot_settled"]:
        lines.append("The least spot had not settled: raise --effort for a fair comparison.")
    return lines


def is_better(summary: dict[str, Any]) -> bool:
    """Whether the joint design beats the given lens, and the least spot at either focus."""
    return _beats(summary, "gain", "gain_over_refocused", "gain_over_start")


def _beats(summary: dict[str, Any], *gains: str) -> bool:
    """Whether the improvement is statistically significant."""
    return all(summary[gain]["low"] > 0 for gain in gains)


def _properties(result: Result, lens: Prescription) -> dict[str, float | None]:
    bench = result.bench
    found = survey([lens], bench.angles_deg, bench.rays)
    gaps, shaped = gaps_mm(lens, found.radii_mm[0]).min(axis=1), bench.space.shaped
    glass, air = (
        [gaps[n] for n in bench.space.spaced if bool(lens.surfaces[n].glass) == solid]
        for solid in (True, False)
    )
    light = found.rays[0, ..., LIGHT].sum((1, 2))
    return {
        "efl_mm": lens.efl_mm,
        "f_number": lens.f_number,
        "back_focus_mm": sum(surface.thickness_mm for surface in lens.surfaces[shaped[-1] :]),
        "track_mm": lens.track_mm,
        "spot_um": float(np.linalg.norm(bench.landings_um(found.rays))),
        "thinnest_glass_mm": min(glass, default=None),
        "thinnest_air_mm": min(air, default=None),
        "distortion_percent": 100 * np.abs(bench.margins.distortion(found)).max(),
        "corner_light_percent": 100 * light[-1] / light[0],
        "sensitivity_nm_per_um": found.sensitivity[0],
    }
