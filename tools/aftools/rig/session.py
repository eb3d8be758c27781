"""One `afcore hil` run: open the bench, test, and write the results whatever happens."""

from collections.abc import Callable, Sequence
from pathlib import Path

from afcore.checks import check_text
from afcore.io.outputs import check_folder, check_outputs
from aftools.common.estimators import make_estimator
from aftools.common.signals import uninterrupted
from aftools.rig.bench import Bench
from aftools.rig.opening import open_bench
from aftools.rig.outcomes import Outcome, Status
from aftools.rig.reports import Run, write_junit, write_page
from aftools.rig.settings import Rig
from aftools.rig.suite import choose_tests, run_tests

_UNKNOWN_MODULE = "unnumbered"


def describe(bench: Bench) -> dict[str, str]:
    """What a report should say of the bench."""
    return {
        "rig": bench.rig.name,
        "camera": bench.profile.name or bench.rig.camera.source,
        "lens": bench.rig.lens.driver,
        "hardware": "real" if bench.simulation is None else "simulated",
    }


def input_files(rig: Rig, profile: str | None) -> list[Path]:
    """The files that describe a bench."""
    return [Path(each) for each in (rig.path, profile, rig.camera.profile) if each]


def run_session(
    rig: Rig,
    *,
    profile: str | None = None,
    estimator: str | None = None,
    serial_number: str | None = None,
    tests: Sequence[str] = (),
    folder: Path,
    junit: Path | None = None,
    html: Path | None = None,
    tell: Callable[[str], None] = print,
) -> Run:
    """Results go to `junit` and `html`, or else below `folder`, also if the run is cut short."""
    names, inputs = choose_tests(tests), input_files(rig, profile)
    check_text("the serial number", serial_number or "")
    check_outputs(junit, html, inputs=inputs, make_folders=True)
    if not (junit and html):
        check_folder(folder)
    run = None
    try:
        with open_bench(rig, profile) as bench:
            bench.estimator = make_estimator(estimator, bench.profile)
            run = Run(serial_number or bench.serial_number or _UNKNOWN_MODULE, describe(bench))
            for outcome in run_tests(bench, names):
                run.outcomes.append(outcome)
                tell(f"{outcome.name:<15} {outcome.status:<8} {outcome.message}")
    except BaseException as error:
        if run is not None and (left := names[len(run.outcomes) :]):
            is_fault = isinstance(error, Exception)
            run.outcomes.append(
                Outcome(left[0], Status.ERROR, str(error) if is_fault else "interrupted")
            )
            run.outcomes += [Outcome(name, Status.SKIPPED, "not reached") for name in left[1:]]
        raise
    finally:
        if run is not None:  # by now the stage has stopped and the lens is parked
            with uninterrupted():
                own = folder if junit and html else run.new_folder(folder)
                junit, html = junit or own / "junit.xml", html or own / "report.html"
                write_junit(run, junit, inputs)
                write_page(run, html, inputs)
                tell(f"{run.serial_number} {run.verdict}\nwrote {junit} and {html}")
    return run
