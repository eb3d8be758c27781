"""Distances as people write them, and folders that are named after them."""

import math
import re
from collections.abc import Iterable
from pathlib import Path

from afcore.errors import InputError
from afcore.io.names import fold, visible_entries

_MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0}
_DISTANCE = re.compile(r"(\d{1,9}(?:\.\d{1,9})?|\.\d{1,9})[ _]?(mm|cm|m)")
_APERTURE = re.compile(r"f[_ ]?(\d{1,3}(?:\.\d{1,3})?)")
_LEAST_BARE_MM = 50  # smaller bare numbers count scenes or slices
_MOST_LIKELY_CM = 500  # charts stand within 5 m
_MOST_NESTING = 4


def parse_distance(text: str) -> float:
    """The dioptres of `600mm`, `60 cm`, `0.6m` or `inf`."""
    if (dioptres := _dioptres(text)) is None:
        raise InputError(f"write a distance with its unit, as 600mm, 0.6m or inf, not {text!r}")
    return dioptres


def describe_distance(dioptres: float) -> str:
    """A distance for a message."""
    return f"{1000 / dioptres:.0f} mm" if dioptres > 0 else "infinity"


def distance_folders(folder: Path) -> dict[Path, float]:
    """The folders below this one that are named after distances, with each one's dioptres.

    A bare number is in millimetres. Folders that hold just one other are looked through.
    """
    for _ in range(_MOST_NESTING):
        inner = [entry for entry in visible_entries(folder) if entry.is_dir()]
        numbers = [int(entry.name) for entry in inner if re.fullmatch(r"\d{1,9}", entry.name)]
        unit = "mm" if len(numbers) > 1 and min(numbers) >= _LEAST_BARE_MM else ""
        named = {entry: _dioptres(entry.name + unit * entry.name.isdigit()) for entry in inner}
        if found := {entry: value for entry, value in named.items() if value is not None}:
            return found
        if len(inner) != 1:
            break
        folder = inner[0]
    return {}


def check_unit_is_evident(folders: Iterable[Path]) -> None:
    """Refuse folders named by bare numbers that are as likely centimetres as millimetres."""
    bare = [folder for folder in folders if folder.name.isdigit()]
    if bare and max(int(folder.name) for folder in bare) < _MOST_LIKELY_CM:
        name = bare[0].name
        raise InputError(f"{bare[0]} could be {name}mm or {name}cm; add the unit to the names")


def aperture_folders(folder: Path) -> dict[float, Path]:
    """The folders in this one that are named like `f2.8`, by f-number."""
    return {
        float(found[1]): entry
        for entry in visible_entries(folder)
        if entry.is_dir() and (found := _APERTURE.fullmatch(fold(entry.name)))
    }


def _dioptres(text: str) -> float | None:
    text = fold(text).strip()
    if text in ("inf", "infinity"):
        return 0.0
    found = _DISTANCE.fullmatch(text)
    millimetres = float(found[1]) * _MM_PER_UNIT[found[2]] if found else math.nan
    return 1000 / millimetres if millimetres >= 1 else None
