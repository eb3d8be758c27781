"""What a rig test returns."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from afcore.calibration.results import FieldPlot, Plot


class NotApplicableError(Exception):
    """This bench or camera lacks what a test needs, so the test is skipped."""


class Status(StrEnum):
    """`ERROR` is a fault of the bench or an interruption, and says nothing of the module."""

    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    ERROR = "error"


class Metric(NamedTuple):
    """A measurement and its limit: the most that passes or, if `at_least`, the least."""

    name: str
    value: float
    limit: float | None = None
    unit: str = ""
    at_least: bool = False

    @property
    def passed(self) -> bool:
        """NaN never passes a limit."""
        if self.limit is None:
            return True
        return self.value >= self.limit if self.at_least else self.value <= self.limit

    @property
    def reading(self) -> str:
        """The value with its unit."""
        return f"{self.value:.3g} {self.unit}".strip()

    @property
    def bound(self) -> str:
        """The limit in words."""
        side = "at least" if self.at_least else "at most"
        return "" if self.limit is None else f"{side} {self.limit:.3g}"

    def __str__(self) -> str:
        return f"{self.name} {self.reading}" + (f" ({self.bound})" if self.bound else "")


class Findings(NamedTuple):
    """What one test measured."""

    metrics: tuple[Metric, ...]
    plots: tuple[Plot | FieldPlot, ...] = ()


@dataclass(frozen=True)
class Outcome:
    """One test's verdict."""

    name: str
    status: Status
    message: str
    findings: Findings = Findings(())  # noqa: RUF009 (a tuple)
    seconds: float = 0.0
