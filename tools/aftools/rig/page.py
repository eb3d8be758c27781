"""One module's run as a page: the verdict and its cause, the measurements, then the plots."""

from collections.abc import Iterable, Iterator

from afcore.io.atomic import PathLike
from aftools.reports.html_report import HtmlReport, Link, Tone
from aftools.rig.diagnosis import CALIBRATION
from aftools.rig.outcomes import Outcome, Status
from aftools.rig.plots import draw
from aftools.rig.record_format import Verdict
from aftools.rig.results import Run

_TONES: dict[Verdict, Tone] = {
    Verdict.PASSED: True,
    Verdict.FAILED: False,
    Verdict.INCOMPLETE: "warning",
}
_CAPTIONS = {
    "step_response": "How much of each of four lens steps the picture shows, frame by frame.",
    "hysteresis": "Sweeps through focus each way. The gap between their peaks is the hysteresis.",
    "field_tilt": "Where each part of the frame is sharpest. A slope across it is tilt.",
    "phase_polarity": "Disparity against defocus. The sign of its slope is the polarity.",
    "phase_gain": "The measured phase gain, and the disparity in focus, over the frame.",
    "sharpness": "Each slanted edge's MTF at best focus. MTF50 is where it meets the dashed line.",
    "time_to_focus": "Frames to each search's verdict. The dashed line is the limit.",
    "repeatability": "Where each search ended.",
    "hunting": "The lens's position in continuous mode, on a still chart.",
    "low_light": "Each search's distance from best focus. Dashed lines are the limits.",
    "accuracy": "One search at each distance, against a sweep. Dashed lines are the limits.",
    "tracking": "The lens's position in continuous mode, while the stage moves the chart.",
    CALIBRATION: "The fits behind this unit's calibration.",
}


def write_page(run: Run, path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Write the page atomically, and never over `inputs`."""
    subtitle = f"{run.started:%Y-%m-%d %H:%M} UTC. Tests: {run.tally}. D is dioptres."
    page = HtmlReport(f"Rig tests of {run.serial_number}", subtitle)
    page.verdict(run.headline, _TONES[run.verdict])
    effects = {test for cause in run.causes for test in cause.effects}
    for cause in run.causes:
        page.heading(f"Likely cause: {cause.summary}")
        facts = {
            f"Shown by {cause.test}": cause.evidence,
            "Also explains": ", ".join(cause.effects),
            "What to do": cause.advice,
        }
        page.facts({name: text for name, text in facts.items() if text})
    if run.missing:
        page.heading("Required tests without a result")
        reasons = dict.fromkeys(outcome.message for outcome in run.missing)
        page.items(
            f"{', '.join(o.name for o in run.missing if o.message == reason)}: {reason}."
            for reason in reasons
        )

    page.heading("Measurements")
    # Failures lead, causes before their effects.
    order = sorted(
        enumerate(run.outcomes),
        key=lambda each: (each[1].status is not Status.FAILED, each[1].name in effects),
    )
    rows = [row for at, each in order for row in _rows(run, each, f"test-{at}", effects)]
    header = ["test", "measurement", "measured", "expected", "limit", "result"]
    page.table(header, [cells for cells, _ in rows], [tone for _, tone in rows])
    for at, outcome in order:
        if _has_section(outcome):
            page.heading(f"{outcome.name}: {outcome.status}", f"test-{at}")
            if outcome.status is Status.FAILED:
                page.text(outcome.message)
            page.items(outcome.findings.notes)
            if outcome.findings.plots:
                page.figure(draw(outcome.findings.plots), _CAPTIONS[outcome.name])
    page.heading("Record")
    page.facts({name.replace("_", " "): text for name, text in run.facts.items()})
    page.write(path, inputs)


def _has_section(outcome: Outcome) -> bool:
    return bool(outcome.findings.plots or outcome.findings.notes)


def _rows(
    run: Run, outcome: Outcome, anchor: str, effects: set[str]
) -> Iterator[tuple[list[object], Tone]]:
    name: object = Link(outcome.name, anchor) if _has_section(outcome) else outcome.name
    failure: tuple[str, Tone] = ("failed", False)
    if outcome.name in effects:
        failure = ("failed, as an effect", "warning")
    metrics = outcome.findings.metrics
    is_unexplained = outcome.status is not Status.PASSED and all(each.passed for each in metrics)
    if is_unexplained or not metrics:
        tones: dict[Status, tuple[str, Tone]] = {
            Status.PASSED: ("passed", True),
            Status.FAILED: failure,
        }
        result, tone = tones.get(outcome.status, (outcome.status, None))
        is_missing = any(outcome is each for each in run.missing)
        yield [name, outcome.message, "", "", "", result], "warning" if is_missing else tone
        name = ""
    for metric in sorted(metrics, key=lambda each: each.passed):
        result, tone = ("passed", True) if metric.passed else failure
        expected = "" if metric.expected is None else metric.format(metric.expected)
        cells = [name, metric.name, metric.reading, expected, metric.bound]
        yield ([*cells, result], tone) if metric.is_limited else ([*cells, ""], None)
        name = ""
