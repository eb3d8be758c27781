"""A run of rig tests, as JUnit XML and as a page."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from afcore.io.atomic import PathLike, atomic_path
from aftools.reports.html_report import HtmlReport
from aftools.rig.outcomes import Outcome, Status
from aftools.rig.plots import draw
from aftools.rig.suite import TESTS

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_TAGS = {Status.FAILED: "failure", Status.ERROR: "error", Status.SKIPPED: "skipped"}
_LONGEST_FOLDER_NAME = 100


@dataclass
class Run:
    """The tests of one module so far."""

    serial_number: str
    facts: dict[str, str]
    outcomes: list[Outcome] = field(default_factory=list)
    started: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def counts(self) -> Counter[Status]:
        """How many tests ended each way."""
        return Counter(outcome.status for outcome in self.outcomes)

    @property
    def passed(self) -> bool:
        """Whether something was tested, and nothing went wrong."""
        return self.counts.keys() - {Status.SKIPPED} == {Status.PASSED}

    @property
    def verdict(self) -> str:
        """One line for the whole run."""
        counts = self.counts
        word = "PASSED" if self.passed else "FAILED" if counts[Status.FAILED] else "INCOMPLETE"
        return f"{word}: " + ", ".join(f"{counts[each]} {each}" for each in Status if counts[each])

    def new_folder(self, parent: Path) -> Path:
        """Make a folder for this run below its module's, so that no earlier result is replaced."""
        name = re.sub(r"[^A-Za-z0-9_.-]|^\.", "_", self.serial_number)[:_LONGEST_FOLDER_NAME]
        stamp, repeat = self.started.strftime("%Y%m%dT%H%M%SZ"), 1
        while (folder := parent / name / (stamp + f"-{repeat}" * (repeat > 1))).exists():
            repeat += 1
        folder.mkdir(parents=True)
        return folder

    def to_plain(self) -> dict[str, Any]:
        """For JSON."""
        tests = [
            {
                "name": outcome.name,
                "status": outcome.status,
                "message": outcome.message,
                "metrics": [
                    {
                        "name": metric.name,
                        "value": float(metric.value) if abs(metric.value) < float("inf") else None,
                        "unit": metric.unit,
                        "limit": metric.limit,
                        "passed": bool(metric.passed),
                    }
                    for metric in outcome.findings.metrics
                ],
            }
            for outcome in self.outcomes
        ]
        return {"serial_number": self.serial_number, "passed": self.passed, "tests": tests}


def write_junit(run: Run, path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """One test suite, named after the module, with each measurement as a property."""

    def add(parent: ElementTree.Element, tag: str, **values: object) -> ElementTree.Element:
        clean = {key: _NOT_XML.sub("\ufffd", str(value)) for key, value in values.items()}
        return ElementTree.SubElement(parent, tag, clean)

    def add_properties(parent: ElementTree.Element, values: dict[str, Any]) -> None:
        properties = add(parent, "properties")
        for name, value in values.items():
            add(properties, "property", name=name, value=value)

    root, counts = ElementTree.Element("testsuites"), run.counts
    suite = add(
        root,
        "testsuite",
        name=run.serial_number,
        tests=len(run.outcomes),
        failures=counts[Status.FAILED],
        errors=counts[Status.ERROR],
        skipped=counts[Status.SKIPPED],
        time=f"{sum(outcome.seconds for outcome in run.outcomes):.3f}",
        timestamp=run.started.strftime("%Y-%m-%dT%H:%M:%S"),
    )
    add_properties(suite, {"serial_number": run.serial_number, **run.facts})
    for outcome in run.outcomes:
        seconds = f"{outcome.seconds:.3f}"
        case = add(suite, "testcase", classname="afcore.hil", name=outcome.name, time=seconds)
        if metrics := outcome.findings.metrics:
            add_properties(case, {metric.name: metric.reading for metric in metrics})
        if outcome.status in _TAGS:
            add(case, _TAGS[outcome.status], message=outcome.message)
    ElementTree.indent(root)
    with atomic_path(path, inputs) as temporary:
        ElementTree.ElementTree(root).write(temporary, "utf-8", xml_declaration=True)


def write_page(run: Run, path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """The verdict, then each test's measurements and plots."""
    page = HtmlReport(f"Rig tests of {run.serial_number}", f"{run.started:%Y-%m-%d %H:%M} UTC")
    page.verdict(run.verdict, run.passed)
    page.facts(run.facts)
    page.table(
        ["test", "result", "detail"],
        [(outcome.name, outcome.status, outcome.message) for outcome in run.outcomes],
        [None if o.status is Status.SKIPPED else o.status is Status.PASSED for o in run.outcomes],
    )
    for outcome in run.outcomes:
        metrics, plots = outcome.findings
        if not metrics:
            continue
        page.heading(outcome.name.replace("_", " ").capitalize())
        page.table(
            ["measurement", "value", "limit"],
            [(metric.name, metric.reading, metric.bound) for metric in metrics],
            [None if metric.limit is None else bool(metric.passed) for metric in metrics],
        )
        page.figure(draw(plots), TESTS[outcome.name].__doc__ or "")
    page.write(path, inputs)
