"""The before-and-after page of a co-design."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from afmodels.codesign import Detection, PictureQuality, Result
from afmodels.codesign.imaging import centred_on_core, render_psfs
from aftools.codesign.detection_report import add_detections
from aftools.codesign.summary import LABELS, LENSES, diffraction_notice, is_better, verdict
from aftools.lenses.drawing import draw_layout
from aftools.reports.html_report import HtmlReport, new_figure

_FIELDS = np.array([0, 0.3, 0.5, 0.7, 0.85, 1])
_SHOWN_PATCHES = 8
_PROPERTY_NAMES = {
    "efl_mm": "focal length, mm",
    "f_number": "F-number",
    "back_focus_mm": "back focus, mm",
    "track_mm": "first surface to sensor, mm",
    "spot_um": "RMS spot over the frame, um",
    "thinnest_glass_mm": "thinnest glass, mm",
    "thinnest_air_mm": "thinnest air, mm",
    "distortion_percent": "distortion, %",
    "corner_light_percent": "light in the corner, %",
    "sensitivity_nm_per_um": "wavefront error, nm for each um of misplacement",
}


def write_report(result: Result, summary: dict[str, Any], source: Path, path: Path) -> None:
    """Write the page for the lens that was read from `source`."""
    task, proxy = result.judge.task, result.fidelity
    page = HtmlReport(
        f"Co-design of {source.name}",
        f"{task.name} task, {result.bench.pixel_um:.3g} um pixels, {task.grey_e:g} electrons at "
        "mid grey. Everything is simulated.",
    )
    for notice in diffraction_notice(summary):
        page.verdict(notice, "warning")
    page.verdict(" ".join(verdict(summary)), is_better(summary))
    page.text(
        "Each lens has its own tuned processing, and is scored with the real tracer and the real "
        "processing on scenes that nothing was tuned on. Least spot is the usual workflow."
    )
    rows = [
        [LABELS[name], *map(_short, [score, *summary["settings"][name].values()])]
        for name, score in summary["scores"].items()
    ]
    page.table(["lens", f"score, {task.unit}", *(n.replace("_", " ") for n in task.ranges)], rows)
    if isinstance(task, PictureQuality):
        page.figure(
            _patches(result, task), "Unseen patches, from the frame's middle to its corner."
        )
    if isinstance(task, Detection):
        add_detections(page, result, task)

    page.heading("Before and after")
    rows = [
        [label, *(_short(summary["lenses"][name][key]) for name in LENSES)]
        for key, label in _PROPERTY_NAMES.items()
    ]
    page.table(["", *(LABELS[name] for name in LENSES)], rows)
    page.figure(_layouts(result), "The lenses.")
    page.figure(_psfs(result), "PSFs in red, green and blue, as the root of their light.")
    pairs = zip(result.bench.space.start.surfaces, result.lens.surfaces, strict=True)
    page.table(
        ["surface", "curvature, 1/mm", "after", "thickness, mm", "after"],
        [
            [n, *map(_short, (a.curvature, b.curvature, a.thickness_mm, b.thickness_mm))]
            for n, (a, b) in enumerate(pairs, 1)
        ],
    )

    page.heading("The search")
    page.figure(_progress(result), "The usual workflow, and the co-design that starts from it.")
    page.text(
        f"On designs that it had not seen, the lens proxy's PSFs correlate with the tracer's at "
        f"{proxy.mean:.4f} on average and {proxy.least:.4f} at worst. A proxy that ignored the "
        f"design would average {proxy.unlearned:.4f}."
    )
    page.write(path, [source])


def _short(value: float | None) -> str:
    return "" if value is None else f"{value:.4g}"


def _layouts(result: Result) -> Figure:
    figure = new_figure(9, 3)
    for axes, name in zip(figure.subplots(1, len(LENSES)), LENSES, strict=True):
        draw_layout(axes, result.contenders[name].lens)
        axes.set_title(LABELS[name])
    return figure


def _psfs(result: Result) -> Figure:
    camera, rows = result.judge.camera, {}
    for name in LENSES:
        rays = centred_on_core(result.contenders[name].optics(_FIELDS), camera.pixel_um)
        psfs = render_psfs(rays, camera.f_number, camera.pixel_um).flip(-2)
        rows[LABELS[name]] = (psfs / psfs.amax((1, 2, 3), keepdim=True)).sqrt()
    return _grid(rows, [f"{result.bench.widest_deg * field:.1f}°" for field in _FIELDS])


def _patches(result: Result, task: PictureQuality) -> Figure:
    rows = {}
    for name in LENSES:
        contender = result.contenders[name]
        shots = result.judge.unseen_shots(contender.optics, _SHOWN_PATCHES)
        rows["scene"], rows[LABELS[name]] = shots.truth, task.develop(shots, contender.shares)
    return _grid(rows, [""] * _SHOWN_PATCHES)


def _grid(rows: dict[str, torch.Tensor], titles: list[str]) -> Figure:
    figure = new_figure(9, 9 * len(rows) / len(titles))
    cells = figure.subplots(len(rows), len(titles), subplot_kw={"xticks": [], "yticks": []})
    for row, (label, pictures) in zip(cells, rows.items(), strict=True):
        row[0].set_ylabel(label)
        for axes, picture in zip(row, pictures, strict=True):
            axes.imshow(picture.clamp(0, 1).permute(1, 2, 0).numpy(), interpolation="nearest")
    for axes, title in zip(cells[0], titles, strict=True):
        axes.set_title(title)
    return figure


def _progress(result: Result) -> Figure:
    figure, task = new_figure(9, 3), result.judge.task
    usual, joint = figure.subplots(1, 2)
    usual.plot(result.spots_um, "o-")
    usual.set(xlabel="iteration", ylabel="RMS spot, um")
    joint.plot([task.score(error) for error in result.round_errors], "o-")
    joint.set(xlabel="round", ylabel=f"score on tuning scenes, {task.unit}")
    for axes in (usual, joint):
        axes.locator_params(axis="x", integer=True)
    return figure
