"""Reading the results that `afcore hil` files."""

import json
import math
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from afcore.checks import check_version
from afcore.errors import InputError
from afcore.io.small_files import MAX_SMALL_FILE_BYTES
from aftools.rig.record_format import FORMAT_VERSION, RECORD_NAME, Verdict

FACTS = ("operator", "software", "rig", "rig_file_sha256", "camera", "hardware")
MAX_RESULTS = 500_000
_NUMBERS = (float, int)


class Scale(NamedTuple):
    """A measurement's unit and limits."""

    unit: str
    low: float | None
    high: float | None


class Record(NamedTuple):
    """What the statistics need of one run."""

    serial_number: str
    started: datetime
    verdict: Verdict
    causes: tuple[tuple[str, str], ...]
    """Each one's code and summary, the likeliest first."""
    facts: tuple[str, ...]
    """The values of `FACTS`."""
    values: dict[str, float]
    scales: dict[str, Scale]

    @property
    def operator(self) -> str:
        """Who ran it."""
        return self.facts[0]

    @classmethod
    def of(cls, result: dict[str, Any]) -> "Record":
        """From a result as JSON holds it. A measurement is named `test: measurement`."""
        check_version("result", result["version"], FORMAT_VERSION)
        values, scales = {}, {}
        for test in result["tests"]:
            for metric in test["metrics"]:
                if type(value := metric["value"]) in _NUMBERS and math.isfinite(value):
                    name, low, high = (
                        f"{test['name']}: {metric['name']}",
                        metric["low"],
                        metric["high"],
                    )
                    values[name] = value
                    scales[name] = Scale(
                        str(metric["unit"]), low and float(low), high and float(high)
                    )
        return cls(
            str(result["serial_number"]),
            datetime.fromisoformat(result["started"]).astimezone(UTC),
            Verdict(result["verdict"]),
            tuple((str(cause["code"]), str(cause["summary"])) for cause in result["causes"]),
            tuple(str(result.get(fact, "")) for fact in FACTS),
            values,
            scales,
        )


class Folder(NamedTuple):
    """The results below some folders."""

    records: list[Record]
    files: list[Path]
    notes: list[str]
    unreadable: dict[str, str]
    """Why, by file."""


def read_results(folders: list[Path]) -> Folder:
    """Every result below these folders. A copy of one counts once."""
    files, older = _find(folders)
    records: dict[tuple[str, datetime], Record] = {}
    unreadable: dict[str, str] = {}
    scales: dict[str, Scale] = {}
    for path in files:
        try:
            with path.open("rb") as file:
                if os.fstat(file.fileno()).st_size > MAX_SMALL_FILE_BYTES:
                    raise ValueError(f"it is over the limit of {MAX_SMALL_FILE_BYTES >> 20} MB")
                record = Record.of(json.loads(file.read()))
        except KeyError as error:
            unreadable[str(path)] = f"it has no {error}"
        except (OSError, ValueError, TypeError, OverflowError, RecursionError) as error:
            unreadable[str(path)] = str(error)
        else:
            if record.scales != scales:  # most results share them, which saves memory
                scales = record.scales
            records[record.serial_number, record.started] = record._replace(scales=scales)
    notes = [f"left out {older} runs that have a junit.xml but no {RECORD_NAME}"] * bool(older)
    if copies := len(files) - len(unreadable) - len(records):
        notes.append(f"left out {copies} copies of results")
    if not records:
        cause = next((f"cannot read {path}: {why}" for path, why in unreadable.items()), "")
        where = ", ".join(map(str, folders))
        raise InputError(cause or "; ".join([f"{where} holds no results of `afcore hil`", *notes]))
    return Folder(list(records.values()), files, notes, unreadable)


def _find(folders: list[Path]) -> tuple[list[Path], int]:
    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    files, older = [], 0
    for folder in folders:
        for root, _, names in os.walk(folder, onerror=refuse):
            if RECORD_NAME in names:
                files.append(Path(root, RECORD_NAME))
            else:
                older += "junit.xml" in names and "report.html" in names
            if len(files) > MAX_RESULTS:
                raise InputError(f"{folder} holds over {MAX_RESULTS:,} results, which is the limit")
    return files, older
