"""What the check says of each assumption."""

from enum import StrEnum
from typing import NamedTuple


class Outcome(StrEnum):
    """How a measurement compares with what is assumed."""

    AGREES = "agrees"
    DIFFERS = "differs"
    UNKNOWN = "unknown"


class Result(NamedTuple):
    """One assumption."""

    name: str
    outcome: Outcome
    what: str
    advice: str | None = None
    measured: float | None = None
    assumed: float | None = None


def compared(
    name: str,
    agrees: bool,
    what: str,
    advice: str,
    measured: float | None = None,
    assumed: float | None = None,
) -> Result:
    """A result that carries its advice only if it differs."""
    outcome = Outcome.AGREES if agrees else Outcome.DIFFERS
    return Result(name, outcome, what, None if agrees else advice, measured, assumed)


REPORT_IT = "please report this, with the files that the check saved"
