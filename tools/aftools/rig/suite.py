"""The rig tests that ship, and running them."""

import time
from collections.abc import Callable, Iterator, Sequence

from afcore.calibration.results import UnsupportedError
from afcore.errors import InputError
from aftools.rig import focus_tests, module_tests
from aftools.rig.bench import Bench
from aftools.rig.outcomes import Findings, NotApplicableError, Outcome, Status
from aftools.rig.survey import Survey

RigTest = Callable[[Survey], Findings]

# Those that move the chart come last, which spares an operator's legs.
TESTS: dict[str, RigTest] = {
    test.__name__: test
    for test in (
        module_tests.step_response,
        module_tests.hysteresis,
        module_tests.field_tilt,
        module_tests.phase_polarity,
        module_tests.phase_gain,
        module_tests.sharpness,
        focus_tests.time_to_focus,
        focus_tests.repeatability,
        focus_tests.hunting,
        focus_tests.low_light,
        focus_tests.accuracy,
        focus_tests.tracking,
    )
}


def choose_tests(names: Sequence[str] = ()) -> list[str]:
    """The named tests in running order, or all of them."""
    wanted = {part.strip().lower().replace("-", "_") for name in names for part in name.split(",")}
    if unknown := wanted - TESTS.keys():
        raise InputError(f"there is no rig test {min(unknown)!r}; choose from {', '.join(TESTS)}")
    return [name for name in TESTS if name in wanted or not wanted]


def run_tests(bench: Bench, names: Sequence[str] = ()) -> Iterator[Outcome]:
    """Each test's outcome as it ends. A fault of the bench is raised, and ends the run."""
    survey = Survey(bench)
    for name in choose_tests(names):
        started_s, findings = time.monotonic(), Findings(())
        bench.set_light(1.0)
        try:
            findings = TESTS[name](survey)
            failed = [metric for metric in findings.metrics if not metric.passed]
            status = Status.FAILED if failed else Status.PASSED
            limited = [metric for metric in findings.metrics if metric.limit is not None]
            message = "; ".join(map(str, failed or limited[:1]))
        except NotApplicableError as reason:
            status, message = Status.SKIPPED, str(reason)
        except UnsupportedError as reason:  # a module that cannot be measured has not passed
            status, message = Status.FAILED, str(reason)
        yield Outcome(name, status, message, findings, time.monotonic() - started_s)
