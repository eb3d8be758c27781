"""`afcore hil --units`: one module after another on an open bench."""

import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from afcore.checks import check_count
from afcore.errors import DeviceError, InputError
from aftools.common.options import print_notes
from aftools.common.signals import uninterrupted
from aftools.lots.records import Record
from aftools.lots.serials import MAX_UNITS, read_serials, scan_serial
from aftools.lots.summary import summarise
from aftools.rig.junit import write_junit
from aftools.rig.opening import Station, open_station
from aftools.rig.session import Options, Session
from aftools.rig.settings import Rig

SCANNER = Path("-")
_MOST_FAULTS_IN_A_ROW = 3
_MOST_REPEATS = 100


@dataclass(frozen=True)
class Lot:
    """Which modules to test."""

    units: int | None
    serials: Path | None
    repeats: int = 1

    def listed(self, rig: Rig) -> list[str] | None:
        """The serial numbers, or None if they are to be scanned."""
        check_count("--repeats", self.repeats, 1, _MOST_REPEATS)
        if self.units is not None:
            check_count("--units", self.units, 1, MAX_UNITS)
        if self.serials not in (None, SCANNER):
            serials = read_serials(self.serials or SCANNER)
            if len(serials) < (self.units or 0):
                raise InputError(
                    f"{self.serials} holds {len(serials)} serial numbers, not {self.units}"
                )
            return serials[: self.units]
        if self.serials is None and rig.camera.source == "sim":
            from aftools.rig.simulated_units import simulated_serial

            return [simulated_serial(rig.sim.seed + number) for number in range(self.units or 1)]
        return None


def run_lot(rig: Rig, options: Options, lot: Lot, tell: Callable[[str], None]) -> dict[str, Any]:
    """Test and file each module. `--junit` and `--html` get the whole lot, also if it is cut short.

    Returns the lot's summary, with `complete` false if the scanner stopped early.
    """
    listed = lot.listed(rig)
    session = Session(rig, options, is_lot=True)
    for serial in listed or ():
        session.profile_for(serial)
    seed = secrets.randbits(32) if options.seed is None else options.seed
    faults = 0
    try:
        with open_station(rig) as station:
            for number, serial in enumerate(_loadings(station, session, lot, listed)):
                filed = len(session.runs)
                try:
                    session.test_unit(station, serial, seed + number, lambda _: None)
                    faults = 0
                except DeviceError as error:  # one dead module must not stop the line
                    faults += 1
                    if faults == _MOST_FAULTS_IN_A_ROW:
                        raise DeviceError(f"{error}; that is {faults} units in a row") from error
                    station.check_stage()
                finally:
                    for run in session.runs[filed:]:
                        tell(f"{run.serial_number} {run.headline}")
    finally:
        if session.runs:
            summary = _finish(session, tell)
    if not session.runs:
        raise InputError("no serial number was scanned")
    is_complete = listed is not None or len(session.runs) >= (lot.units or 0) * lot.repeats
    if not is_complete:
        print_notes([f"the input ended after {len(session.runs)} serial numbers"])
    return summary | {"complete": is_complete}


def _loadings(
    station: Station, session: Session, lot: Lot, listed: list[str] | None
) -> Iterator[str]:
    """Each serial number, once its module is on the bench. Repeats go round the whole lot."""
    for serial in (listed or []) * lot.repeats:
        if station.rig.camera.source != "sim":
            station.operator(f"Load unit {serial}")
        yield serial
    total, done = lot.units and lot.units * lot.repeats, 0
    while listed is None and done != total:
        place = f"{done + 1} of {total}" if total else f"{done + 1} (or end with Ctrl-D)"
        if (scanned := scan_serial(f"Load unit {place}, and scan its serial number")) is None:
            return
        try:
            session.profile_for(scanned)
        except InputError as error:  # likely a misread, so ask again
            print_notes([str(error)])
            continue
        done += 1
        yield scanned


def _finish(session: Session, tell: Callable[[str], None]) -> dict[str, Any]:
    options = session.options
    with uninterrupted():
        results = [run.to_plain() for run in session.runs]
        summary = summarise([Record.of(result) for result in results])
        if options.junit:
            write_junit(session.runs, options.junit, session.inputs)
        if options.html:
            from aftools.lots.report import build_report

            build_report(session.rig.name, summary).write(options.html, session.inputs)
    tell(
        f"{summary.passed} of {summary.units} units passed. Their results are in {session.folder}; "
        f"`afcore yield {session.folder}` gives the statistics."
    )
    return summary.to_plain() | {"results": results}
