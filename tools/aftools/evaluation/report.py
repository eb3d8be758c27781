"""An evaluation as one HTML page: the winners, ranked scores, lens traces and the worst cases."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from afcore.frame import Pixels
from afcore.io.pictures import for_display
from aftools.evaluation.measuring import slice_scores
from aftools.evaluation.patches import Patch
from aftools.evaluation.plan import BAND_CONTRAST, Plan, Problem
from aftools.evaluation.ranking import describe_interval, describe_winner, rankings
from aftools.evaluation.scores import FALSE_LOCK_SLICES, SHARP_SLICES, Case, Scores
from aftools.evaluation.tables import problem_tables
from aftools.reports.html_report import HtmlReport, new_figure

Colour = tuple[float, float, float, float]
Colours = dict[str, Colour]
"""Each method's, the same in every panel."""

# The palette's strong colours, then their pale twins, less its greys.
_COLOURS = [colormaps["tab20"](n) for n in (*range(0, 20, 2), *range(1, 20, 2)) if n // 2 != 7]
_CURVES = (BAND_CONTRAST, "gradient_energy", "laplacian_energy")
_MOST_METHODS_PLOTTED = 6
_ABOUT = {
    Problem.FOCAL_STACK: "Each method sees every slice and picks one.",
    Problem.SINGLE_SLICE: "Each method sees one slice, and starts from each in turn.",
    Problem.MULTI_STEP: "Each method sees {steps} slices, choosing each after the first.",
    Problem.CLOSED_LOOP: (
        "Each controller drives the lens until its own verdict. Success is focused within "
        f"{SHARP_SLICES} slice, and a false lock is focused over {FALSE_LOCK_SLICES} slices away. "
        "Frames are the median and 90th percentile of the verdict's frame, counted from 0."
    ),
}


def build_report(title: str, plan: Plan, scores: Scores) -> HtmlReport:
    """The page. It reads the worst cases' stacks once more, for their pictures."""
    subtitle = f"{scores.patches} patches of {scores.stacks} stacks. Errors are in slices."
    report = HtmlReport(f"Autofocus on {title}", subtitle)
    for name, why in scores.unreadable.items():
        report.verdict(f"{name} was not scored: {why}", passed=False)
    ranked = rankings(scores)
    for problem, standings in ranked.items():
        is_clear = not any(each.ties_best for each in standings[1:])
        report.verdict(describe_winner(problem, standings), is_clear or "warning")
    for note in scores.notes:
        report.text(f"Note: {note}.")
    shown = {
        problem: [each.method for each in ranked[problem][:_MOST_METHODS_PLOTTED]]
        for problem in ranked
    }
    methods = dict.fromkeys(method for names in reversed(shown.values()) for method in names)
    colours = dict(zip(methods, cycle(_COLOURS)))
    caption = "Answers within each error, for each problem's best methods. Higher is better."
    report.figure(_error_shares(scores, shown, colours), caption)
    for problem, header, rows in problem_tables(scores):
        standings, is_loop = ranked[problem], problem is Problem.CLOSED_LOOP
        report.heading(problem.capitalize())
        report.text(
            f"{_ABOUT[problem].format(steps=plan.steps)} They are ranked by "
            f"{'success' if is_loop else 'MAE'}; green rows cannot be told from the best."
        )
        if is_loop:  # or the table is wider than the page
            kept = [n for n, title in enumerate(header) if not title.startswith("<=")]
            header, *rows = ([row[n] for n in kept] for row in (header, *rows))
        at = header.index("success" if is_loop else "MAE") + 1
        cells = [
            [place, *row[:at], describe_interval(problem, each), *row[at:]]
            for place, (row, each) in enumerate(zip(rows, standings, strict=True), 1)
        ]
        tones = [each.ties_best or None for each in standings]
        report.table(["rank", *header[:at], "95% interval", *header[at:]], cells, tones)
    if Problem.CLOSED_LOOP in shown:
        report.heading("Lens traces")
        caption = (
            f"Searches on one patch of each of {len(scores.samples)} stacks. Dots are verdicts."
        )
        report.figure(_lens_traces(scores.samples, shown[Problem.CLOSED_LOOP], colours), caption)
    for problem, (best, *_) in ranked.items():
        report.heading(f"Worst cases of {best.method}, the best on {problem}")
        if not (cases := scores.worst[problem, best.method]):
            report.text("Every answer was exact.")
        for case in cases:
            report.figure(_case(case, colours[best.method]), _describe(case))
    return report


def _describe(case: Case) -> str:
    patch = Patch(*case.measured["patch"])
    place = f"{patch.width}x{patch.height} px at x {patch.left}, y {patch.top}"
    verdict = ""
    if case.search is not None:
        state = "a false lock" if case.severity[0] else case.search["state"]
        verdict = f"{state} at frame {len(case.search['trace']) - 1}, "
    return f"{case.source.name}, {place}: {verdict}off by {case.error}."


def _error_shares(scores: Scores, shown: dict[Problem, list[str]], colours: Colours) -> Figure:
    figure = new_figure(height_in=3.0)
    panels = figure.subplots(1, len(shown), sharey=True, squeeze=False)[0]
    for axes, (problem, methods) in zip(panels, shown.items(), strict=True):
        for name in methods:
            shares = [scores.tallies[problem, name].within(slices) for slices in range(9)]
            axes.plot(shares, ".-", color=colours[name], label=name)
        axes.set(title=str(problem), xlabel="error, slices", ylim=(0, 1.02), xticks=range(0, 9, 2))
        axes.legend(fontsize=7, loc="lower right")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _lens_traces(cases: list[Case], methods: list[str], colours: Colours) -> Figure:
    figure = new_figure(height_in=3.0)
    panels = figure.subplots(1, len(methods), sharex=True, sharey=True, squeeze=False)[0]
    for axes, method in zip(panels, methods, strict=True):
        style: dict[str, Any] = {"color": colours[method], "alpha": 0.6, "linewidth": 1}
        for case in cases:
            for search in case.measured["searches"].get(method, ())[: 1 + 12 // len(cases)]:
                axes.plot(np.subtract(search["trace"], case.truth), ".-", markevery=[-1], **style)
        axes.axhline(0, color="black", linewidth=0.6)
        axes.set(title=method, xlabel="frame")
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    panels[0].set_ylabel("lens minus truth, slices")
    return figure


def _case(case: Case, colour: Colour) -> Figure:
    patch, black_level = Patch(*case.measured["patch"]), case.source.profile.black_level
    curves, shown = [], {}
    for number, one in enumerate(case.source.open().slices):
        views = tuple(patch.cut(view) for view in one.read(grey=True))
        curves.append(list(slice_scores(views, _CURVES, black_level).values()))
        if number in (case.truth, case.picked):
            shown[number] = np.mean(views, axis=0).astype(views[0].dtype)

    figure = new_figure(height_in=2.5)
    truth, picked, curve, *trace = figure.subplots(1, 3 + bool(case.search))
    for axes, title, number in ((truth, "truth", case.truth), (picked, "picked", case.picked)):
        picture = for_display(shown[number], black_level, like=shown[case.truth])
        axes.imshow(picture, cmap="gray", vmin=0, vmax=1)
        axes.set_title(f"{title}: slice {number}", fontsize=10)
        axes.set_axis_off()
    _focus_curves(curve, np.array(curves), case, colour)
    for axes in trace:
        axes.plot(case.search["trace"] if case.search else [], ".-", color=colour)
        axes.axhline(case.truth, color="black", linestyle="--", linewidth=1)
        axes.set(xlabel="frame", ylabel="slice")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


def _focus_curves(axes: Axes, curves: Pixels, case: Case, colour: Colour) -> None:
    curves = np.nan_to_num(curves, neginf=0)
    curves = curves / np.maximum(np.abs(curves).max(axis=0), 1e-30)
    for curve, name, grey in zip(curves.T, _CURVES, ("0.2", "0.5", "0.75"), strict=True):
        axes.plot(curve, color=grey, label=name, linewidth=1)  # colours stand for methods
    axes.axvline(case.truth, color="black", linestyle="--", linewidth=1, label="truth")
    axes.axvline(case.picked, color=colour, linewidth=1.5, label="picked")
    axes.set(xlabel="slice", ylabel="sharpness", yticks=[])
    axes.legend(fontsize=6)
