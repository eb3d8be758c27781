"""Running a user's pytest tests on the open bench, as part of `afcore hil`."""

import io
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from afcore.errors import DeviceError, InputError
from aftools.rig.bench import Bench
from aftools.rig.outcomes import Findings, Outcome, Status
from aftools.rig.suite import TESTS

# A project's own options, such as -x or -n, are not meant for a bench.
_OPTIONS = (
    *("-o", "addopts=", "-q", "-s", "--tb=short", "-p", "no:cacheprovider"),
    *("-p", "no:afcore", "-p", "aftools.pytest_plugin"),
    *("-W", "ignore::pytest.PytestAssertRewriteWarning"),
)


class OwnTests:
    """The tests in these files or folders, collected before any bench opens."""

    def __init__(self, paths: Sequence[str]) -> None:
        for path in paths:
            if not Path(path).exists():
                raise InputError(f"cannot read the tests {path}: there is no such file")
        self._paths = [str(Path(path).absolute()) for path in paths]
        self._names: dict[str, str] = {}
        collector = _Collector()
        output = self._pytest(collector, "--collect-only")
        if collector.errors or not collector.items:
            cause = next(iter(collector.errors), output).strip().splitlines() or [""]
            raise InputError(
                f"cannot collect tests from {', '.join(paths)}: {cause[-1].lstrip('E ')}"
            )
        uses = Counter([*TESTS, *(item.name for item in collector.items)])
        self._names = {i.nodeid: i.name if uses[i.name] == 1 else i.nodeid for i in collector.items}

    @property
    def names(self) -> list[str]:
        """In running order."""
        return list(self._names.values())

    def run(self, bench: Bench, names: Sequence[str], add: Callable[[Outcome], None]) -> None:
        """Give each outcome to `add`. A fault of the bench is raised, and ends the run."""
        runner = _Runner(bench, {k: name for k, name in self._names.items() if name in names}, add)
        self._pytest(runner)
        if runner.stopped_by is not None:
            raise runner.stopped_by

    def _pytest(self, plugin: object, *options: str) -> str:
        with redirect_stdout(io.StringIO()) as output:
            pytest.main([*_OPTIONS, *options, *self._paths], [plugin])
        return output.getvalue()


class _Collector:
    def __init__(self) -> None:
        self.items: list[pytest.Item] = []
        self.errors: list[str] = []

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.errors.append(report.longreprtext)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.items = session.items


class _Runner:
    __name__ = "afcore-hil"  # by which the `rig` fixture finds it

    def __init__(self, bench: Bench, names: dict[str, str], add: Callable[[Outcome], None]) -> None:
        self.bench, self._names, self._add = bench, names, add
        self.stopped_by: BaseException | None = None
        self._reports: list[tuple[pytest.TestReport, str]] = []
        self._started_s = 0.0

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if item.nodeid in self._names]

    def pytest_runtest_logstart(self) -> None:
        self._reports, self._started_s = [], time.monotonic()
        self.bench.measurements.clear()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Iterator[None]:
        made = yield
        error = call.excinfo.value if call.excinfo else None
        if isinstance(error, DeviceError | SystemExit):
            self.stopped_by, item.session.shouldstop = error, "the bench stopped"
        is_plain = isinstance(error, AssertionError | pytest.skip.Exception | pytest.fail.Exception)
        message = str(error) if is_plain else f"{type(error).__name__}: {error}"
        self._reports.append((made.get_result(), message))  # type: ignore[attr-defined]

    def pytest_keyboard_interrupt(self) -> None:
        self.stopped_by = self.stopped_by or KeyboardInterrupt()

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        if self.stopped_by is not None:
            return
        name, seconds = self._names[nodeid], time.monotonic() - self._started_s
        findings = Findings(tuple(self.bench.measurements))
        outcome = Outcome.judged(name, findings, seconds)
        for report, message in self._reports:
            if not report.passed and outcome.status is not Status.FAILED:
                # A fixture that breaks says nothing of the module.
                failure = Status.FAILED if report.when == "call" else Status.ERROR
                status = Status.SKIPPED if report.skipped else failure
                outcome = Outcome(name, status, message.partition("\n")[0], findings, seconds)
        self._add(outcome)
