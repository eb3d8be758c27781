"""One module's run of tests: its verdict, and the record that is filed of it."""

import json
import math
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any

from afcore.io.atomic import atomic_path
from aftools.rig.diagnosis import Cause, diagnose
from aftools.rig.outcomes import Metric, Outcome, Status
from aftools.rig.record_format import FORMAT_VERSION, Verdict

_LONGEST_FOLDER_NAME = 100


@dataclass
class Run:
    """The tests of one module so far."""

    serial_number: str
    facts: dict[str, str]
    """The software, rig file, calibration and operator."""
    required: set[str]
    outcomes: list[Outcome] = field(default_factory=list)
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    files: list[Path] = field(default_factory=list)
    """What was written of it."""

    @property
    def counts(self) -> Counter[Status]:
        """How many tests ended each way."""
        return Counter(outcome.status for outcome in self.outcomes)

    @property
    def missing(self) -> list[Outcome]:
        """The tests whose lack of a result keeps the module from passing."""
        return [
            outcome
            for outcome in self.outcomes
            if outcome.status not in (Status.PASSED, Status.FAILED)
            if outcome.name in self.required or outcome.status is Status.ERROR
        ]

    @property
    def verdict(self) -> Verdict:
        """Of the module."""
        if self.counts[Status.FAILED]:
            return Verdict.FAILED
        is_complete = self.counts[Status.PASSED] and not self.missing
        return Verdict.PASSED if is_complete else Verdict.INCOMPLETE

    @property
    def passed(self) -> bool:
        """Whether every required test ran, and nothing went wrong."""
        return self.verdict is Verdict.PASSED

    @property
    def causes(self) -> list[Cause]:
        """Of the failed tests, the likeliest first."""
        return diagnose(self.outcomes)

    @property
    def tally(self) -> str:
        """The counts in words."""
        counts = self.counts
        return ", ".join(f"{counts[each]} {each}" for each in Status if counts[each])

    @property
    def headline(self) -> str:
        """The verdict and its reason, in one line."""
        errors = [outcome.message for outcome in self.outcomes if outcome.status is Status.ERROR]
        reason = self.tally
        if self.verdict is Verdict.FAILED:
            reason = ". ".join(cause.summary for cause in self.causes)
        elif errors:
            reason = f"the run was cut short: {errors[0]}"
        elif missing := len(self.missing):
            tests = "test has" if missing == 1 else "tests have"
            reason = f"{missing} required {tests} no result, so this is not a pass"
        return f"{self.verdict.upper()}: {reason}"

    def new_folder(self, parent: Path) -> Path:
        """Make a folder for this run below its module's, so that no earlier result is replaced."""
        stamp = self.started.strftime("%Y%m%dT%H%M%SZ")
        (own := unit_folder(parent, self.serial_number)).mkdir(parents=True, exist_ok=True)
        repeats = count(2)
        folder = own / stamp
        while True:
            try:
                folder.mkdir()
            except FileExistsError:
                folder = own / f"{stamp}-{next(repeats)}"
            else:
                return folder

    def to_plain(self) -> dict[str, Any]:
        """For JSON."""
        tests = [
            {
                "name": outcome.name,
                "status": outcome.status,
                "required": outcome.name in self.required,
                "message": outcome.message,
                "notes": outcome.findings.notes,
                "metrics": [_plain_metric(metric) for metric in outcome.findings.metrics],
            }
            for outcome in self.outcomes
        ]
        return {
            "version": FORMAT_VERSION,
            "serial_number": self.serial_number,
            "verdict": self.verdict,
            "passed": self.passed,
            "causes": [cause._asdict() for cause in self.causes],
            "started": self.started.isoformat(timespec="microseconds"),
            **self.facts,
            "tests": tests,
        }

    def write_record(self, path: Path) -> None:
        """The record that `afcore yield` reads."""
        with atomic_path(path) as temporary:
            temporary.write_text(json.dumps(self.to_plain(), allow_nan=False) + "\n")


def unit_folder(parent: Path, serial_number: str) -> Path:
    """Where a module's runs are filed."""
    return parent / re.sub(r"[^A-Za-z0-9_.-]|^\.", "_", serial_number)[:_LONGEST_FOLDER_NAME]


def _plain_metric(metric: Metric) -> dict[str, Any]:
    return metric._asdict() | {
        "value": float(metric.value) if math.isfinite(metric.value) else None,
        "limit": metric.low if metric.high is None else metric.high,
        "passed": metric.passed,
    }
