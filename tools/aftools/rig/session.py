"""Testing one module on an open bench, and filing its results whatever happens."""

import getpass
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from afcore.checks import check_extra, check_text
from afcore.errors import DeviceError, InputError
from afcore.io.outputs import check_folder, check_outputs
from afcore.profile import CameraProfile
from afdrivers.profiles import ProfileChoice, find_profile
from afdrivers.profiles.libcamera import read_tuning
from aftools.common.estimators import make_estimator
from aftools.common.signals import uninterrupted
from aftools.export.exporting import PROFILE_SUFFIXES, export_profile
from aftools.rig.bench import Bench
from aftools.rig.calibration_step import CalibrationStep
from aftools.rig.diagnosis import CALIBRATION
from aftools.rig.junit import write_junit
from aftools.rig.opening import Station, open_station
from aftools.rig.outcomes import Outcome, Status
from aftools.rig.page import write_page
from aftools.rig.provenance import describe, file_facts, input_files, software
from aftools.rig.record_format import RECORD_NAME, UNKNOWN_MODULE
from aftools.rig.results import Run, unit_folder
from aftools.rig.settings import Rig
from aftools.rig.suite import FOCUS_TESTS, MODULE_TESTS, attempt, choose_tests, run_tests

if TYPE_CHECKING:
    from afsim import ModuleSpec

DEFAULT_FOLDER = Path("hil-results")
_SERIAL_FIELD = "{serial}"


@dataclass(frozen=True, kw_only=True)
class Options:
    """What to do with each module. These are the options of `afcore hil`."""

    profile: str | None = None
    estimator: str | None = None
    tests: Sequence[str] = ()
    pytest: Sequence[str] = ()
    calibrate: bool = False
    export: Sequence[str] = ()
    base_tuning: Path | None = None
    operator: str | None = None
    seed: int | None = None
    folder: Path | None = None
    junit: Path | None = None
    html: Path | None = None


class Session:
    """Checks everything that can be checked before a bench opens, then tests modules on one."""

    def __init__(self, rig: Rig, options: Options, *, is_lot: bool = False) -> None:
        self.rig, self.options, self.is_lot = rig, options, is_lot
        self.runs: list[Run] = []
        self.folder = options.folder or DEFAULT_FOLDER
        self.inputs = [*input_files(rig, options.profile), *map(Path, options.pytest)]
        self.inputs += filter(None, [options.base_tuning])
        self._operator = check_text("the operator", options.operator or _user())
        self._suffixes = _export_suffixes(options.export)
        self._tuning = read_tuning(options.base_tuning) if options.base_tuning else None
        self._read = lru_cache(maxsize=1)(find_profile)
        self._own = None
        if paths := [*rig.tests.pytest, *options.pytest]:
            check_extra("test", "running your own tests", "pytest")
            from aftools.rig.own_tests import OwnTests

            self._own = OwnTests(paths)
        own = self._own.names if self._own else []
        steps = [CALIBRATION] * options.calibrate
        self._order = [*MODULE_TESTS, *steps, *FOCUS_TESTS, *own]
        self._chosen = {*choose_tests(options.tests, own), *steps}
        self._required = {*choose_tests(rig.tests.require or (), own), *steps}
        check_outputs(options.junit, options.html, inputs=self.inputs, make_folders=True)
        self._keeps_folder = bool(is_lot or options.folder or options.calibrate or options.export)
        if self._keeps_folder or not (options.junit and options.html):
            check_folder(self.folder)

    def profile_for(self, serial_number: str | None) -> tuple[str | None, str | None]:
        """The profile to use and the module's serial number. Another unit's profile is refused."""
        check_text("the serial number", serial_number or "")
        choice = self.options.profile or self.rig.camera.profile
        if choice and _SERIAL_FIELD in choice:
            if not serial_number:
                raise InputError(f"the profile {choice} needs a serial number: give --serial")
            choice = choice.replace(_SERIAL_FIELD, unit_folder(Path(), serial_number).name)
        owner = self._read(choice).serial_number
        if owner and serial_number and owner != serial_number:
            raise InputError(
                f"{choice} is the calibration of unit {owner}, not of {serial_number}: "
                "give that unit's own, or its model's profile"
            )
        if self._suffixes and not (owner or self.options.calibrate):
            raise InputError("--export needs --calibrate, or each unit's calibration as --profile")
        return choice, serial_number or owner

    def test_unit(
        self,
        station: Station,
        serial_number: str | None,
        noise_seed: int,
        tell_outcome: Callable[[Outcome], None],
    ) -> Run:
        """Test the module that is on the bench. A fault is raised once the results are filed."""
        choice, serial_number = self.profile_for(serial_number)
        facts = {"operator": self._operator, "software": software(), "rig": self.rig.name}
        facts |= file_facts("rig_file", self.rig.path, "none")
        facts |= file_facts("profile", choice, "the camera's own")
        facts["calibration"] = (
            "this unit's, as the profile" if self._read(choice).uncertainty else "none"
        )
        run = Run(serial_number or UNKNOWN_MODULE, facts, set(self._required))
        step, exported = CalibrationStep(), None

        def add(outcome: Outcome) -> None:
            run.outcomes.append(outcome)
            tell_outcome(outcome)

        @contextmanager
        def loaded(profile: ProfileChoice, spec: "ModuleSpec | None") -> Iterator[Bench]:
            with station.load(
                profile, serial_number=serial_number, spec=spec, noise_seed=noise_seed
            ) as bench:
                bench.estimator = make_estimator(self.options.estimator, bench.profile)
                yield bench

        try:
            # Calibration would hide a module's faults, so its own tests use the given profile.
            with loaded(choice, None) as bench:
                run.serial_number = serial_number or bench.serial_number or UNKNOWN_MODULE
                facts |= describe(bench) | ({"seed": str(noise_seed)} if bench.simulation else {})
                exported = bench.profile
                if not self.options.calibrate:
                    self._run(bench, self._order, add)
                else:
                    self._run(bench, list(MODULE_TESTS), add)
                    own_serial = serial_number or bench.serial_number
                    add(attempt(CALIBRATION, lambda: step.run(bench, own_serial)))
            if self.options.calibrate:
                spec = bench.simulation.module.spec if bench.simulation else None
                with loaded(step.profile or choice, spec) as bench:
                    self._run(bench, self._order[len(MODULE_TESTS) :], add)
        except BaseException as error:
            # With no module opened there is nothing to file, unless a lot must account for it.
            if exported or (self.is_lot and isinstance(error, DeviceError)):
                self._close(run, str(error) if isinstance(error, Exception) else "interrupted")
                self._file(run, step.profile, None)
            raise
        self._close(run, None)
        self._file(run, step.profile, step.profile or exported)
        return run

    def _run(self, bench: Bench, names: Sequence[str], add: Callable[[Outcome], None]) -> None:
        names = [name for name in names if name in self._chosen]
        if shipped := [name for name in names if name in MODULE_TESTS | FOCUS_TESTS]:
            for outcome in run_tests(bench, shipped):
                add(outcome)
        if self._own and set(names) & set(self._own.names):
            self._own.run(bench, names, add)

    def _close(self, run: Run, error: str | None) -> None:
        """Give an outcome to each test, and each of the rig's own limits, that has none."""
        outcomes = {outcome.name: outcome for outcome in run.outcomes}
        left = [name for name in self._order if name in self._chosen and name not in outcomes]
        if error is not None:
            broken = left[0] if left else "closing"
            outcomes[broken] = Outcome(broken, Status.ERROR, error)
        reasons = {
            name: "not reached" if name in left else "left out by --test" for name in self._order
        }
        unrun = {name: Outcome(name, Status.NOT_RUN, why) for name, why in reasons.items()}
        run.outcomes = list((unrun | outcomes).values())
        measured = {
            metric.name
            for each in run.outcomes
            for metric in each.findings.metrics
            if metric.is_limited
        }
        for name in self.rig.tests.limits:
            if name not in measured:
                run.required.add(key := f"limits.{name}")
                run.outcomes.append(Outcome(key, Status.NOT_RUN, "no test made this measurement"))

    def _file(
        self, run: Run, calibration: CameraProfile | None, exported: CameraProfile | None
    ) -> None:
        """By now the stage has stopped and the lens is parked."""
        junit, html = (None, None) if self.is_lot else (self.options.junit, self.options.html)
        with uninterrupted():
            self.runs.append(run)
            if self._keeps_folder or not (junit and html):
                own = run.new_folder(self.folder)
                junit, html = junit or own / "junit.xml", html or own / "report.html"
                if calibration is not None:
                    calibration.save(path := own / "calibration.toml")
                    run.facts |= file_facts("calibration", path, "")
                    run.files.append(path)
                if exported is not None and run.passed:
                    self._export(run, exported, own)
                run.write_record(own / RECORD_NAME)
            write_junit([run], junit, self.inputs)
            write_page(run, html, self.inputs)
            run.files += [junit, html]
        # A lot keeps its runs for one JUnit file, which needs no plots.
        run.outcomes = [replace(o, findings=o.findings._replace(plots=())) for o in run.outcomes]

    def _export(self, run: Run, profile: CameraProfile, folder: Path) -> None:
        for path in (folder / f"calibration{suffix}" for suffix in self._suffixes):
            try:
                export_profile(profile, path, self.inputs, self._tuning)
                run.files.append(path)
            except InputError as error:
                run.outcomes.append(Outcome(f"export{path.suffix}", Status.ERROR, str(error)))


def run_session(
    rig: Rig,
    options: Options,
    serial_number: str | None = None,
    tell: Callable[[str], None] = print,
) -> Run:
    """Open the bench, test one module, and say how it did."""
    session = Session(rig, options)
    _, serial_number = session.profile_for(serial_number)
    seed = options.seed
    if seed is None and rig.camera.source == "sim":  # a first run is repeatable; a retest differs
        from aftools.rig.simulated_units import simulated_serial

        own = unit_folder(session.folder, serial_number or simulated_serial(rig.sim.seed))
        seed = len(list(own.glob(f"*/{RECORD_NAME}")))
    try:
        with open_station(rig) as station:
            return session.test_unit(
                station,
                serial_number,
                seed or 0,
                lambda outcome: tell(f"{outcome.name:<15} {outcome.status:<8} {outcome.message}"),
            )
    finally:
        for run in session.runs:
            tell("\n".join(_summary(run)))


def _summary(run: Run) -> Iterator[str]:
    yield f"\n{run.serial_number} {run.headline}"
    for cause in run.causes:
        yield f"  {cause.test}: {cause.evidence}"
        if cause.effects:
            yield f"  This also explains {', '.join(cause.effects)}."
        if cause.advice:
            yield f"  {cause.advice}"
    yield from dict.fromkeys(f"  {note}" for o in run.outcomes for note in o.findings.notes)
    if run.missing:
        yield f"  Required, with no result: {', '.join(each.name for each in run.missing)}."
        if all(each.status is Status.SKIPPED for each in run.missing):
            yield "  If this bench cannot run them, list the others as the rig's tests.require."
    yield f"wrote {', '.join(map(str, run.files))}"


def _export_suffixes(names: Sequence[str]) -> list[str]:
    parts = (part for name in names for part in re.split(r"[,\s]+", name.lower()) if part)
    suffixes = list(dict.fromkeys(f".{part.lstrip('.')}" for part in parts))
    if unknown := [suffix for suffix in suffixes if suffix not in PROFILE_SUFFIXES]:
        raise InputError(f"--export takes h, bin and json, not {unknown[0][1:]!r}")
    return suffixes


def _user() -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return "unknown"
