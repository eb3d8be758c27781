"""What a rig test returns."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from afcore.calibration.results import FieldPlot, Plot, UnsupportedError


class NotApplicableError(Exception):
    """This bench or camera lacks what a test needs, so the test is skipped."""


class FaultError(UnsupportedError):
    """The module cannot be measured, in a way that points to one of the diagnosis's causes."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class Status(StrEnum):
    """`ERROR` is a fault of the bench or an interruption, and says nothing of the module."""

    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    NOT_RUN = "not run"
    ERROR = "error"


class Metric(NamedTuple):
    """A measurement, the least and the most that pass, and the value that the design gives."""

    name: str
    value: float
    unit: str = ""
    low: float | None = None
    high: float | None = None
    expected: float | None = None

    @classmethod
    def error(cls, name: str, value: float, unit: str, limit: float) -> "Metric":
        """A signed error, which passes within `limit` either way."""
        return cls(name, value, unit, 0 - limit, limit, 0)

    @property
    def is_limited(self) -> bool:
        """Whether it can fail."""
        return self.low is not None or self.high is not None

    @property
    def passed(self) -> bool:
        """NaN never passes a limit."""
        is_above = self.low is None or self.value >= self.low
        return bool(is_above and (self.high is None or self.value <= self.high))

    @property
    def reading(self) -> str:
        """The value with its unit, in enough digits to tell it from a limit that it fails."""
        limits = [limit for limit in (self.low, self.high) if limit is not None]
        is_close = not self.passed and self.format(self.value) in map(self.format, limits)
        return self.format(self.value, 6 if is_close else 3)

    @property
    def bound(self) -> str:
        """The limits in words."""
        if self.low is None:
            return "" if self.high is None else f"at most {self.format(self.high)}"
        if self.high is None:
            return f"at least {self.format(self.low)}"
        if self.low == self.high:
            return f"exactly {self.format(self.high)}"
        if self.low == -self.high:
            return f"within {self.format(self.high)}"
        return f"from {self.format(self.low)} to {self.format(self.high)}"

    def format(self, value: float, digits: int = 3) -> str:
        """A value in this measurement's unit."""
        number = f"{value:.0f}" if 10**digits <= abs(value) < 1e9 else f"{value + 0:.{digits}g}"
        return (
            f"{number} {'frame' if (number, self.unit) == ('1', 'frames') else self.unit}".strip()
        )

    def __str__(self) -> str:
        return f"{self.name} {self.reading}" + (f" ({self.bound})" if self.bound else "")


class Findings(NamedTuple):
    """What one test measured. `notes` give the reason for each search that failed."""

    metrics: tuple[Metric, ...]
    plots: tuple[Plot | FieldPlot, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Outcome:
    """One test's verdict."""

    name: str
    status: Status
    message: str
    findings: Findings = Findings(())  # noqa: RUF009 (a tuple)
    seconds: float = 0.0
    cause: str | None = None
    """If the module could not be measured, the fault that this points to."""

    @classmethod
    def judged(cls, name: str, findings: Findings, seconds: float = 0.0) -> "Outcome":
        """Passed if every measurement is within its limits."""
        failed = [metric for metric in findings.metrics if not metric.passed]
        limited = [metric for metric in findings.metrics if metric.is_limited]
        message = "; ".join(map(str, failed or limited[:1]))
        return cls(name, Status.FAILED if failed else Status.PASSED, message, findings, seconds)
