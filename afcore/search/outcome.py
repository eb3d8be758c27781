"""What a search stage proposes for one frame."""

from typing import NamedTuple

from afcore.control.decision import Failure, State


class Outcome(NamedTuple):
    """Where the lens should go, and how things stand."""

    target: float
    state: State = State.SCANNING
    subject: float | None = None
    sigma: float | None = None
    failure: Failure | None = None


def limit_failure(subject: float, limits: tuple[float, float]) -> Failure:
    """The failure for a subject that lies outside `limits`."""
    return Failure.FAR_LIMIT if subject < sum(limits) / 2 else Failure.NEAR_LIMIT
