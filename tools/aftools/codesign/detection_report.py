"""The part of a co-design's page that shows what the detectors find and miss."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from torch import Tensor

from afmodels.codesign import Detection, Result
from afmodels.codesign.detection.matching import FALSE_ALARMS, match
from afmodels.codesign.detection.scenes import CENTRE, COUNTED, PICTURE_PX, SIZE, STATE
from aftools.codesign.summary import LABELS, LENSES
from aftools.reports.html_report import HtmlReport, new_figure

_SHOWN_PATCHES = 6
_RATES = np.geomspace(0.005, 0.5, 30)


def add_detections(page: HtmlReport, result: Result, task: Detection) -> None:
    """Misses against false alarms, and sample patches."""
    source = "procedural roads at night"
    if task.pictures:
        source = f"{len(task.pictures.scenes)} pictures at a scale of {task.pictures.scale:.2g}"
    page.text(
        f"The scenes are {source}, with these classes: {', '.join(task.classes)}. Every lens has "
        f"its own detector, trained for as long, and is scored at {FALSE_ALARMS:g} false alarms "
        "for each object. The interval covers the choice of scenes. Another --seed also shows how "
        "much training varies."
    )
    curves, patches = new_figure(9, 3.5), new_figure(9, 9 * len(LENSES) / _SHOWN_PATCHES)
    axes = curves.subplots()
    rows = patches.subplots(len(LENSES), _SHOWN_PATCHES, subplot_kw={"xticks": [], "yticks": []})
    for name, row in zip(LENSES, rows, strict=True):
        contender = result.contenders[name]
        trained = contender.task
        assert isinstance(trained, Detection)
        matches = trained.matches(result.judge.unseen_shots(contender.optics), contender.shares)
        axes.semilogx(
            _RATES, [100 * matches.miss_rate(rate) for rate in _RATES], label=LABELS[name]
        )
        shots = result.judge.unseen_shots(contender.optics, _SHOWN_PATCHES)
        row[0].set_ylabel(LABELS[name])
        pictures = trained.develop(shots, contender.shares)
        for cell, picture, objects in zip(row, pictures, shots.truth, strict=True):
            found = match(trained.detector.detect(picture[None]), objects[None])
            _draw_patch(cell, picture, objects, found.object_scores > matches.threshold())
    axes.axvline(FALSE_ALARMS, color="grey", linestyle=":")
    axes.set(xlabel="false alarms for each object", ylabel="missed, %", ylim=(0, None))
    axes.legend()
    page.figure(curves, "Misses against false alarms, on unseen scenes.")
    page.figure(patches, "Unseen patches. Objects that were missed have dashed yellow boxes.")


def _draw_patch(axes: Axes, picture: Tensor, objects: Tensor, found: np.ndarray) -> None:
    extent = (0, PICTURE_PX, PICTURE_PX, 0)
    axes.imshow(
        picture.clamp(0, 1).permute(1, 2, 0).numpy(), interpolation="nearest", extent=extent
    )
    axes.autoscale(False)
    for row, is_found in zip(objects[objects[:, STATE] == COUNTED].numpy(), found, strict=True):
        colour, style = ("cyan", "-") if is_found else ("yellow", "--")
        size = row[SIZE] + 2
        corner = tuple(row[CENTRE] - size / 2)
        axes.add_patch(Rectangle(corner, *size, fill=False, color=colour, linestyle=style))
