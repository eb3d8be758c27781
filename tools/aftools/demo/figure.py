"""The demo's picture: before, after, and each contender's lens trace."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from afcore.control.decision import Mode, State
from afcore.frame import DISPLAY_GAMMA
from aftools.demo.runs import Run
from aftools.reports.figure_files import write_figure
from aftools.reports.html_report import new_figure

_COLOURS = ("#0b6fd6", "#d9730d", "#8c8c8c")
_SUBJECT_COLOUR = "#2e9e5b"


def save_figure(runs: Sequence[Run], path: Path, inputs: Iterable[Path] = ()) -> None:
    """Draw the first run's frames and every run's trace, in the format of the path's suffix."""
    ours = runs[0]
    figure = new_figure(11, 8.4)
    figure.set_layout_engine("constrained", h_pad=0.12)
    axes = figure.subplot_mosaic([["before", "after"], ["trace", "trace"]], height_ratios=(6, 5))
    figure.suptitle(f"Simulated camera: {ours.scenario.title}", fontsize=14, parse_math=False)
    index = ours.shown_frame
    white = max(float(np.percentile(ours.pictures[index].astype(np.float32), 99)), 1e-3)
    _show(axes["before"], ours, 0, white, "Before: frame 0")
    _show(axes["after"], ours, index, white, f"After: frame {index}, {ours.episode.states[index]}")
    _trace(axes["trace"], runs)
    write_figure(figure, path, inputs)


def _show(axes: Axes, run: Run, index: int, white: float, title: str) -> None:
    picture = np.clip(run.pictures[index].astype(np.float32) / white, 0, 1) ** (1 / DISPLAY_GAMMA)
    axes.imshow(picture, cmap="gray", vmin=0, vmax=1)
    x, y, width, height = run.scenario.window
    colour = _SUBJECT_COLOUR if run.episode.states[index] is State.FOCUSED else _COLOURS[0]
    box = Rectangle((x, 1 - y - height), width, height, fill=False, color=colour, linewidth=1.5)
    box.set_transform(axes.transAxes)
    axes.add_patch(box)
    axes.set_title(title)
    axes.set_axis_off()


def _trace(axes: Axes, runs: Sequence[Run]) -> None:
    longest = max(runs, key=lambda run: len(run.pictures))
    frames, subject = np.arange(len(longest.pictures)), longest.episode.subject
    sharp = longest.episode.sharp_dioptres
    band, label = (subject - sharp, subject + sharp), "sharp"
    if longest.depths is not None:
        band = tuple(np.percentile(longest.depths, [25, 75]))
        label = "the middle half of the window's depths"
    if longest.scenario.wanted is State.FOCUSED:
        axes.fill_between(frames, *band, color=_SUBJECT_COLOUR, alpha=0.25, lw=0, label=label)
    for order, (run, colour) in enumerate(zip(runs, _COLOURS, strict=False)):
        focus, index, layer = run.episode.focus, run.shown_frame, 10 - order
        label = f"{run.name}: {run.describe()}"
        axes.plot(
            focus, color=colour, linewidth=2.5 if order == 0 else 1.5, label=label, zorder=layer
        )
        if run.scenario.mode is Mode.AUTO:
            axes.plot(index, focus[index], "o", color=colour, ms=10, mec="white", zorder=layer)
    axes.set(xlabel="frame", ylabel="true focus (dioptres)", xlim=(0, frames[-1]))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2, frameon=False)
