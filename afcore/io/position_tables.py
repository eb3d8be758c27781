"""Lens positions from a table beside the pictures."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from afcore.errors import InputError
from afcore.io.names import without_suffix
from afcore.io.picture_tags import plain_key
from afcore.io.pictures import PICTURE_SUFFIXES
from afcore.io.stack import DIOPTRES
from afcore.io.tables import Rows, is_number, parse_numbers, read_tables

TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".json"})

_METRES = {
    **{"nm": 1e-9, "um": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0},
    **{"inch": 0.0254, "ft": 0.3048},
}
_UNITS = {
    DIOPTRES: "diopt(re|er)s?|dpt|d|1m|m1",
    "nm": "nm",
    "um": "[u\u03bc]m|microns?|micromet(re|er)s?",
    "mm": "mm|millimet(re|er)s?",
    "cm": "cm|centimet(re|er)s?",
    "m": "m|met(re|er)s?",
    "inch": "in|inch(es)?",
    "ft": "ft|feet",
    "steps": "steps?|codes?",
}
# Column titles that give a position, the most definite first. A unit may follow any of them.
_LENS_POSITION, _POSITION, _DISTANCE, _SETTING, _OTHER = range(5)
_TITLES = [
    re.compile(f"(?:{quantity})(?:(?:in)?(?P<unit>{'|'.join(_UNITS.values())}))?")
    for quantity in (
        "lens(positions?|pos)|(lens|focus|position|pos)*diopt(re|er)s?",
        "(focus|focal|motor|stage|vcm|z)?(positions?|pos)",
        "(focus|focal|subject|object)?distances?",
        "focus(absolute)?|vcm|dac|z|(lens)?code|lenssteps?",
    )
]
_BRACKETED = re.compile(r"[(\[](.*)[)\]]\s*$")
_NAME_TITLE = re.compile(
    "(source)?(file|image|img|picture|photo|frame|slice|page|index)(name|no|number)?|name|path"
)


@dataclass(frozen=True)
class PositionTable:
    """Positions as the file lists them, with distances turned into dioptres."""

    path: Path
    positions: list[float]
    names: list[str] | None
    """The file name, stem or number on each row, if the table has them."""
    unit: str | None = None
    """`dioptres` or another unit that the title declares. Without one, the scale is unknown."""
    is_declared: bool = False
    """Whether its titles leave no doubt that the numbers are these pictures' positions."""

    @property
    def names_files(self) -> bool:
        """Whether its names are whole file names."""
        return any(map(_is_picture_name, self.names or ()))


def read_position_table(path: Path) -> PositionTable | None:
    """The positions in a CSV or JSON file, or None if it is about something else."""
    readings = read_tables(path)
    titled = [found for rows in readings if (found := _from_header(rows))]
    if titled:
        # A wrong delimiter leaves each line in one cell, and a space cuts names apart.
        header, rows = max(titled, key=lambda found: (_most_names(found[1])[0], _width(*found)))
    else:
        header, rows = [], max(map(_untitled, readings), key=len, default=[])
    if len(rows) < 2:
        return None
    try:
        return _table(path, header, rows)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _is_picture_name(cell: str) -> bool:
    return cell[len(without_suffix(cell)) :].lower() in PICTURE_SUFFIXES


def _meaning(title: str) -> tuple[int, str | None]:
    """Which of `_TITLES` a title is, and the unit that it declares."""
    bracketed = _BRACKETED.search(title[:200])
    key = plain_key(title[: bracketed.start()] if bracketed else title)
    for rank, known in enumerate(_TITLES):
        if found := known.fullmatch(key):
            spelt = plain_key(bracketed[1].removeprefix("in ")) if bracketed else found["unit"]
            if spelt is None:
                return rank, DIOPTRES if rank == _LENS_POSITION else None
            units = (unit for unit, spellings in _UNITS.items() if re.fullmatch(spellings, spelt))
            return rank, next(units, None)
    return _OTHER, None


def _rank(title: str) -> int:
    return _meaning(title)[0]


def _cell(row: list[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def _width(header: list[str], rows: Rows) -> int:
    return sum(len(row) == len(header) for row in rows) * min(len(header), 2)


def _most_names(rows: Rows) -> tuple[int, int]:
    """How many picture names the column with the most has, and which column that is."""
    counts = Counter(n for row in rows for n, cell in enumerate(row) if _is_picture_name(cell))
    return max(counts.values(), default=0), max(counts, key=counts.__getitem__, default=0)


def _from_header(rows: Rows) -> tuple[list[str], Rows] | None:
    """The first row that titles a column of positions, and the rows below it."""
    for number, row in enumerate(rows[:100]):
        if sum(map(bool, row)) == 1 and _most_names(rows[number + 1 : number + 2])[0]:
            continue  # a title, since it has no column for the names
        named = any(_NAME_TITLE.fullmatch(plain_key(title)) for title in row)
        for column, title in enumerate(row):
            below = [_cell(other, column) for other in rows[number + 1 : number + 4]]
            retitled = any(_rank(cell) < _OTHER for cell in below[:2])
            if _rank(title) < _OTHER and (named or any(map(is_number, below))) and not retitled:
                return row, [other for other in rows[number + 1 :] if other != row]
    return None


def _untitled(rows: Rows) -> Rows:
    """The rows of a table with no header: each a picture's name and a number, or just a number."""
    rows = [[cell for cell in row if cell] for row in rows]
    if all(len(row) == 1 and is_number(row[0]) for row in rows):
        return rows
    named = [row for row in rows if any(map(_is_picture_name, row))]
    above = rows[: rows.index(named[0])] if named else []
    if above and len(above[-1]) == 2 and _NAME_TITLE.fullmatch(plain_key(above[-1][0])):
        return []  # it has a header after all, and the numbers are something else
    pairs = [sorted(row, key=is_number) for row in named if len(row) == 2]
    return pairs if len(pairs) == len(named) and any(is_number(row[1]) for row in pairs) else []


def _position_column(header: list[str]) -> int:
    best = min(map(_rank, header))
    columns = [column for column, title in enumerate(header) if _rank(title) == best]
    if len(columns) > 1:
        titles = " and ".join(repr(header[column]) for column in columns)
        raise InputError(f"{titles} could each be the position; title one of them lens_position")
    return columns[0]


def _table(path: Path, header: list[str], rows: Rows) -> PositionTable:
    column = _position_column(header) if header else len(rows[0]) - 1
    rank, unit = _meaning(header[column]) if header else (_OTHER, None)
    rows, name_column = _picture_rows(header, rows, column)
    positions = _numbers(header, rows, column)
    if rank == _DISTANCE and unit != DIOPTRES:  # without a known unit, the order still holds
        positions = [1 / (z * _METRES.get(unit or "", 1)) if z > 0 else math.nan for z in positions]
        unit = DIOPTRES if unit in _METRES else None
    for row, position in zip(rows, positions, strict=True):
        if not abs(position) < 1e12:
            raise InputError(f"the row {row} has no usable lens position")
    names = None
    if name_column is not None:
        names = [PureWindowsPath(_cell(row, name_column)).as_posix() for row in rows]
    # `z` or `code` may be anything in a wide log that names no pictures, or if it mostly repeats.
    is_about_pictures = names is not None or sum(map(bool, header)) <= 2
    is_sweep = rank != _OTHER and is_about_pictures and 2 * len(set(positions)) > len(positions)
    return PositionTable(path, positions, names, unit, rank == _LENS_POSITION or is_sweep)


def _picture_rows(header: list[str], rows: Rows, column: int) -> tuple[Rows, int | None]:
    """Without rows of units, totals or comments; and the column that names the pictures, if any."""
    count, name_column = _most_names(rows)
    if count:
        return [row for row in rows if _is_picture_name(_cell(row, name_column))], name_column
    titled = [n for n, title in enumerate(header) if _NAME_TITLE.fullmatch(plain_key(title))]
    if not titled:
        return [row for row in rows if _cell(row, column) and not row[0].startswith("#")], None
    named = [row for row in rows if _cell(row, titled[0])]
    numbered = [row for row in named if is_number(row[titled[0]])]
    return numbered if 2 * len(numbered) > len(rows) else named, titled[0]


def _numbers(header: list[str], rows: Rows, column: int) -> list[float]:
    for row in rows:
        if header and any(row[len(header) :]):
            raise InputError(f"the row {row} has more cells than the header; quote decimal commas")
        if not is_number(_cell(row, column)):
            raise InputError(f"the row {row} has no number for the lens position")
    return parse_numbers([row[column] for row in rows])
