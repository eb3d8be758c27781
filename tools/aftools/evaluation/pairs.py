"""An evaluation of depth and deblurring, from the scenes to the published scores."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from afcore.errors import InputError
from afcore.io.pair_sets import PairScene
from aftools.common.options import print_notes
from aftools.common.workers import core_count, progress, run_jobs
from aftools.evaluation.outputs import hand_over
from aftools.evaluation.pair_scoring import PairResult, Trial
from aftools.evaluation.tables import aligned
from aftools.reports.html_report import HtmlReport, new_figure

Groups = dict[tuple[str, str, str], list[PairResult]]
"""By problem, unit and method."""

_COLUMNS = {
    "aiwe1": ("AIWE1", ".4f"),
    "aiwe2": ("AIWE2", ".4f"),
    "rank_error": ("1-|Spearman|", ".3f"),
    "input_db": ("input", ".2f"),
    "result_db": ("result", ".2f"),
    "gain_db": ("gain", "+.2f"),
}
_MOST_PICTURES = 5


def evaluate_pairs(
    path: Path,
    scenes: Sequence[PairScene],
    trial: Trial,
    jobs: int | None,
    scheduler: str | None,
    *,
    csv: Path | None,
    html: Path | None,
    json: bool,
) -> None:
    """Score, print and save, then raise if any scene could not be read."""
    if not scenes:
        raise InputError(f"there are no dual-pixel pairs with a truth in {path}")
    outcomes = {}
    with progress("pairs", len(scenes)) as advance:
        workers = min(jobs or core_count(), len(scenes))
        for scene, outcome in run_jobs(trial.score, scenes, workers, scheduler):
            outcomes[scene] = outcome
            advance()
    groups: Groups = {}
    unreadable = {}
    for scene in scenes:
        if isinstance(outcome := outcomes[scene], str):
            unreadable[scene.name] = outcome
            continue
        for result in outcome:
            groups.setdefault((result.problem, result.unit, result.method), []).append(result)
    print_notes(f"{name} was not scored: {why}" for name, why in unreadable.items())
    if not groups:
        hint = "" if unreadable else ": deblurring needs all-in-focus pictures"
        raise InputError(f"nothing could be scored{hint}")

    rows = [
        {"problem": problem, "method": method, "unit": unit, "scene": scene}
        | {column: scores.get(column) for column in _COLUMNS}
        for (problem, unit, method), results in groups.items()
        for scene, scores in _with_mean(results)
    ]
    summary = {"pairs": len(scenes), "scores": rows, "unreadable": unreadable}
    text = "\n\n".join("\n".join(aligned(_table(results))) for results in groups.values())
    inputs = [file for scene in scenes for file in scene.files()]
    inputs += [Path(name) for name in (*trial.methods, trial.profile) if name]
    hand_over(rows, summary if json else text, csv, inputs)
    if html:
        _report(path.resolve().name, groups).write(html, inputs)
    if unreadable:
        raise InputError(f"{len(unreadable)} of {len(scenes)} pairs could not be read")


def _with_mean(results: list[PairResult]) -> list[tuple[str, dict[str, float]]]:
    means = {key: fmean(result.scores[key] for result in results) for key in results[0].scores}
    return [*((result.scene, result.scores) for result in results), ("mean", means)]


def _table(results: list[PairResult]) -> list[list[str]]:
    first = results[0]
    title = f"{first.problem} by {first.method} ({first.unit})"
    rows = [
        [f"  {scene}", *(format(value, _COLUMNS[key][1]) for key, value in scores.items())]
        for scene, scores in _with_mean(results)
    ]
    return [[title, *(_COLUMNS[key][0] for key in first.scores)], *rows]


def _report(title: str, groups: Groups) -> HtmlReport:
    report = HtmlReport(title, "Depth and deblurring")
    for results in groups.values():
        (heading, *header), *rows = _table(results)
        report.heading(heading)
        report.table(["scene", *header], rows)
        worst = sorted(results, key=lambda r: r.scores.get("gain_db", -r.scores.get("aiwe1", 0)))
        figure = new_figure(height_in=1.6)
        for number, result in enumerate(worst[:_MOST_PICTURES], 1):
            axes = figure.add_subplot(1, _MOST_PICTURES, number)
            axes.imshow(result.thumbnail, cmap="gray")
            axes.set_axis_off()
        report.figure(figure, "Worst first: " + ", ".join(r.scene for r in worst[:_MOST_PICTURES]))
    return report
