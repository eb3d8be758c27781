"""An evaluation as one HTML page: scores, lens traces, focus curves and the worst cases."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from afcore.frame import Pixels
from afcore.io.pictures import for_display
from aftools.evaluation.measuring import slice_scores
from aftools.evaluation.patches import Patch
from aftools.evaluation.plan import BAND_CONTRAST, Plan, Problem
from aftools.evaluation.scores import FALSE_LOCK_SLICES, SHARP_SLICES, Case, Scores
from aftools.evaluation.tables import problem_tables
from aftools.reports.html_report import HtmlReport, new_figure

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
    for note in scores.notes:
        report.text(f"Note: {note}.")
    report.figure(
        _error_shares(scores), "Answers within each error, for each problem's best methods."
    )
    for problem, header, rows in problem_tables(scores):
        report.heading(problem.capitalize())
        report.text(_ABOUT[problem].format(steps=plan.steps))
        report.table(header, rows)
    if any(case.measured["searches"] for case in scores.samples):
        report.heading("Lens traces")
        caption = (
            f"Searches on one patch of each of {len(scores.samples)} stacks. Dots are verdicts."
        )
        report.figure(_lens_traces(scores.samples), caption)
    if scores.featured:
        problem, method = scores.featured
        report.heading(f"Worst cases of {method}, {problem}")
        for case in scores.worst:
            patch = Patch(*case.measured["patch"])
            place = f"{patch.width}x{patch.height} px at x {patch.left}, y {patch.top}"
            report.figure(_case(case), f"{case.source.name}, {place}: off by {case.error}.")
    return report


def _error_shares(scores: Scores) -> Figure:
    problems = list(dict.fromkeys(problem for problem, _ in scores.tallies))
    figure = new_figure(height_in=3.0)
    panels = figure.subplots(1, len(problems), sharey=True, squeeze=False)[0]
    for axes, problem in zip(panels, problems, strict=True):
        tallies = {name: tally for (on, name), tally in scores.tallies.items() if on is problem}
        ranked = sorted(tallies, key=lambda name: -sum(map(tallies[name].within, range(9))))
        for name in ranked[:_MOST_METHODS_PLOTTED]:
            axes.plot([tallies[name].within(slices) for slices in range(9)], ".-", label=name)
        axes.set(title=str(problem), xlabel="error, slices", ylim=(0, 1.02))
        axes.legend(fontsize=7, loc="lower right")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _lens_traces(cases: list[Case]) -> Figure:
    methods = list(dict.fromkeys(name for case in cases for name in case.measured["searches"]))
    methods = methods[:_MOST_METHODS_PLOTTED]
    figure = new_figure(height_in=3.0)
    panels = figure.subplots(1, len(methods), sharex=True, sharey=True, squeeze=False)[0]
    for number, (axes, method) in enumerate(zip(panels, methods, strict=True)):
        for case in cases:
            for search in case.measured["searches"].get(method, ())[: 1 + 12 // len(cases)]:
                errors = np.subtract(search["trace"], case.truth)
                axes.plot(errors, f"C{number}.-", alpha=0.5, linewidth=1, markevery=[-1])
        axes.axhline(0, color="black", linewidth=0.6)
        axes.set(title=method, xlabel="frame")
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    panels[0].set_ylabel("lens minus truth, slices")
    return figure


def _case(case: Case) -> Figure:
    patch, black_level = Patch(*case.measured["patch"]), case.source.profile.black_level
    curves, shown = [], {}
    for number, one in enumerate(case.source.open().slices):
        views = tuple(patch.cut(view) for view in one.read(grey=True))
        curves.append(list(slice_scores(views, _CURVES, black_level).values()))
        if number in (case.truth, case.picked):
            shown[number] = np.mean(views, axis=0).astype(views[0].dtype)

    figure = new_figure(height_in=2.5)
    truth, picked, curve, *trace = figure.subplots(1, 3 + bool(case.measured["searches"]))
    for axes, title, number in ((truth, "truth", case.truth), (picked, "picked", case.picked)):
        picture = for_display(shown[number], black_level, like=shown[case.truth])
        axes.imshow(picture, cmap="gray", vmin=0, vmax=1)
        axes.set_title(f"{title}: slice {number}", fontsize=10)
        axes.set_axis_off()
    _focus_curves(curve, np.array(curves), case)
    for number, (method, searches) in enumerate(case.measured["searches"].items()):
        worst = max(searches, key=lambda search: abs(search["best"] - case.truth))
        if not method.startswith("libcamera"):  # its long scans would squeeze the rest
            label = f"{method}: {worst['state']}"
            trace[0].plot(worst["trace"], ".-", label=label, linewidth=1.2 if number else 4)
    for axes in trace:
        axes.axhline(case.truth, color="black", linestyle="--", linewidth=1)
        axes.set(xlabel="frame", ylabel="slice")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        if axes.get_legend_handles_labels()[0]:
            axes.legend(fontsize=6)
    return figure


def _focus_curves(axes: Axes, curves: Pixels, case: Case) -> None:
    curves = np.nan_to_num(curves, neginf=0)
    axes.plot(curves / np.maximum(np.abs(curves).max(axis=0), 1e-30), label=_CURVES, linewidth=1)
    axes.axvline(case.truth, color="black", linestyle="--", linewidth=1)
    axes.axvline(case.picked, color="red", linestyle=":", linewidth=1)
    axes.set(xlabel="slice", ylabel="sharpness", yticks=[])
    axes.legend(fontsize=6)
