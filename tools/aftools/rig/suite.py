"""The rig tests that ship, and running them."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from afcore.calibration.results import UnsupportedError
from afcore.errors import InputError
from aftools.rig import focus_tests, module_tests
from aftools.rig.bench import Bench
from aftools.rig.outcomes import FaultError, Findings, NotApplicableError, Outcome, Status
from aftools.rig.survey import Survey

RigTest = Callable[[Survey], Findings]

MODULE_TESTS: dict[str, RigTest] = {
    test.__name__: test
    for test in (
        module_tests.step_response,
        module_tests.hysteresis,
        module_tests.field_tilt,
        module_tests.phase_polarity,
        module_tests.phase_gain,
        module_tests.sharpness,
    )
}
# Those that move the chart come last, which spares an operator's legs.
FOCUS_TESTS: dict[str, RigTest] = {
    test.__name__: test
    for test in (
        focus_tests.time_to_focus,
        focus_tests.repeatability,
        focus_tests.hunting,
        focus_tests.low_light,
        focus_tests.accuracy,
        focus_tests.tracking,
    )
}
TESTS = MODULE_TESTS | FOCUS_TESTS


def choose_tests(names: Sequence[str] = (), own: Sequence[str] = ()) -> list[str]:
    """The named tests in running order, or all of them. `own` are the user's.

    A test with parameters is chosen whole by its bare name.
    """
    known, chosen = [*TESTS, *own], set()
    for part in (part for name in names for part in ([name] if name in own else name.split(","))):
        found = {name for name in known if _key(part) in (_key(name), _key(name.split("[")[0]))}
        if not found:
            raise InputError(f"there is no rig test {part!r}; choose from {', '.join(known)}")
        chosen |= found
    return [name for name in known if name in chosen or not names]


def run_tests(bench: Bench, names: Sequence[str] = ()) -> Iterator[Outcome]:
    """Each test's outcome as it ends. A fault of the bench is raised, and ends the run."""
    survey = Survey(bench)
    for name in choose_tests(names):
        bench.set_light(1.0)
        yield attempt(name, partial(TESTS[name], survey))


def attempt(name: str, test: Callable[[], Findings]) -> Outcome:
    """Run one test and judge what it finds."""
    started_s = time.monotonic()
    try:
        outcome = Outcome.judged(name, test())
    except NotApplicableError as reason:
        outcome = Outcome(name, Status.SKIPPED, str(reason))
    except UnsupportedError as reason:  # a module that cannot be measured has not passed
        cause = reason.cause if isinstance(reason, FaultError) else None
        outcome = Outcome(name, Status.FAILED, str(reason), cause=cause)
    return replace(outcome, seconds=time.monotonic() - started_s)


def _key(name: str) -> str:
    return name.strip().lower().replace("-", "_")
