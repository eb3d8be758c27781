"""Drawing the plots that fits and rig tests describe."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from afcore.calibration.results import FieldPlot, Plot
from aftools.reports.html_report import new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def draw(plots: Sequence[Plot | FieldPlot]) -> "Figure":
    """The plots side by side."""
    figure = new_figure(height_in=2.8)
    for axes, plot in zip(figure.subplots(1, len(plots), squeeze=False)[0], plots, strict=True):
        if isinstance(plot, FieldPlot):
            figure.colorbar(axes.imshow(np.asarray(plot.values)), ax=axes, shrink=0.8)
            axes.set_anchor("C")
            axes.set(xticks=[], yticks=[], xlabel=plot.label)
        else:
            _draw_series(axes, plot)
    return figure


def _draw_series(axes: "Axes", plot: Plot) -> None:
    for series in plot.series:
        axes.plot(series.x, series.y, series.style, label=series.label)
    for limit in plot.limits:
        axes.axhline(limit, color="firebrick", linestyle="--", linewidth=1)
    axes.set(xlabel=plot.x_label, ylabel=plot.y_label)
    axes.ticklabel_format(useOffset=False)
    axes.grid(alpha=0.3)
    if any(series.label for series in plot.series):
        axes.legend(fontsize="small")
