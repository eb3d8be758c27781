"""Runs of rig tests as JUnit XML."""

import re
from collections.abc import Iterable, Sequence
from typing import Any
from xml.etree import ElementTree

from afcore.io.atomic import PathLike, atomic_path
from aftools.rig.outcomes import Outcome, Status
from aftools.rig.record_format import Verdict
from aftools.rig.results import Run

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_TAGS = {
    Status.FAILED: "failure",
    Status.ERROR: "error",
    Status.SKIPPED: "skipped",
    Status.NOT_RUN: "skipped",
}


def write_junit(runs: Sequence[Run], path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """A test suite for each run, named after its module, with each measurement as a property."""
    root = ElementTree.Element("testsuites")
    for run in runs:
        _add_suite(root, run)
    ElementTree.indent(root)
    with atomic_path(path, inputs) as temporary:
        ElementTree.ElementTree(root).write(temporary, "utf-8", xml_declaration=True)


def _add_suite(root: ElementTree.Element, run: Run) -> None:
    outcomes = list(run.outcomes)
    if run.verdict is Verdict.INCOMPLETE and not run.counts[Status.ERROR]:
        # CI servers show skipped tests as green.
        outcomes.append(Outcome("required_tests", Status.ERROR, run.headline))
    tags = [_TAGS.get(outcome.status) for outcome in outcomes]
    suite = _add(
        root,
        "testsuite",
        name=run.serial_number,
        tests=len(outcomes),
        failures=tags.count("failure"),
        errors=tags.count("error"),
        skipped=tags.count("skipped"),
        time=f"{sum(outcome.seconds for outcome in outcomes):.3f}",
        timestamp=run.started.strftime("%Y-%m-%dT%H:%M:%S"),
    )
    _add_properties(
        suite, {"serial_number": run.serial_number, "verdict": run.headline} | run.facts
    )
    causes = {test: each for each in run.causes[::-1] for test in (each.test, *each.effects)}
    for outcome, tag in zip(outcomes, tags, strict=True):
        seconds = f"{outcome.seconds:.3f}"
        case = _add(suite, "testcase", classname="afcore.hil", name=outcome.name, time=seconds)
        if metrics := outcome.findings.metrics:
            _add_properties(case, {metric.name: metric.reading for metric in metrics})
        if tag:
            cause = [f"Likely cause: {causes[outcome.name].summary}."] if tag == "failure" else []
            text = "\n".join([*cause, *outcome.findings.notes])
            _add(case, tag, message=outcome.message).text = _NOT_XML.sub("\ufffd", text)


def _add(parent: ElementTree.Element, tag: str, **values: object) -> ElementTree.Element:
    clean = {key: _NOT_XML.sub("\ufffd", str(value)) for key, value in values.items()}
    return ElementTree.SubElement(parent, tag, clean)


def _add_properties(parent: ElementTree.Element, values: dict[str, Any]) -> None:
    properties = _add(parent, "properties")
    for name, value in values.items():
        _add(properties, "property", name=name, value=value)
