"""Small CSV and JSON tables, as people and spreadsheets save them."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from afcore.errors import InputError
from afcore.io.atomic import PathLike
from afcore.io.names import fold
from afcore.io.small_files import read_small_file

Rows = list[list[str]]

_DELIMITERS = "\t;,| "
_NUMBER = re.compile(r"[+-]?(\d[\d.,]*|[.,]\d+)(e[+-]?\d+)?|\+?inf(inity)?", re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,]\d{3})+")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def read_tables(path: PathLike) -> list[Rows]:
    """Each way to read a file as rows of text. The caller knows which one makes sense.

    A CSV gives one for each delimiter. JSON gives one for each list or mapping that could be a
    table, with its keys as a header row.
    """
    from charset_normalizer import from_bytes

    data = read_small_file(path)
    try:
        matches = from_bytes(data, threshold=9, cp_isolation=["utf_8", "utf_16", "cp1252"])
        # Nearly any bytes are valid Windows-1252, so it comes last.
        match = min(matches, key=lambda one: one.encoding == "cp1252", default=None)
        if match is None:
            raise ValueError("it is not text; save it as UTF-8")
        if Path(path).suffix.lower() == ".json":
            return _json_tables(json.loads(str(match)))
        return [_split(str(match), delimiter) for delimiter in _DELIMITERS]
    except (ValueError, RecursionError, csv.Error) as error:
        raise InputError(f"cannot read {path}: {error}") from error


def is_number(cell: str) -> bool:
    """Whether a cell looks like a number, with either decimal mark."""
    return bool(_NUMBER.fullmatch(_squeezed(cell)))


def parse_numbers(cells: Sequence[str]) -> list[float]:
    """A column of numbers. The column as a whole shows whether its decimal mark is `.` or `,`."""
    texts = [_squeezed(cell) for cell in cells]
    marked = [text for text in texts if "." in text or "," in text]
    plain = [text for text in texts if text.lstrip("+-").isdecimal()]
    telling = [text for text in marked if not _THOUSANDS.fullmatch(text)]
    if marked and not telling and any(len(text.lstrip("+-")) > 2 for text in plain):
        raise InputError(f"{marked[0]} could be a decimal or have a thousands mark; leave that out")
    marks = {re.findall("[.,]", text)[-1] for text in telling or marked}

    numbers = []
    for cell, text in zip(cells, texts, strict=True):
        whole = text.split(next(iter(marks), "."))[0]
        if len(marks) == 1 and _THOUSANDS.fullmatch(whole):
            text = re.sub("[.,]", "", whole) + text[len(whole) :]
        try:
            numbers.append(float(text.replace(",", ".") if is_number(text) else "?"))
        except ValueError:
            raise InputError(f"{cell!r} is not a number") from None
    return numbers


def format_csv(rows: Iterable[Sequence[object]]) -> str:
    """Rows as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [f"'{c}" if isinstance(c, str) and c.startswith(_FORMULA_STARTS) else c for c in row]
        for row in rows
    )
    return text.getvalue()


def _squeezed(cell: str) -> str:
    return re.sub(r"[\s'\u2019]", "", fold(cell)).replace("\u2212", "-")


def _split(text: str, delimiter: str) -> Rows:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    rows = ([cell.strip() for cell in row] for row in reader)
    return [row for row in rows if any(row)]


def _json_tables(value: Any) -> list[Rows]:
    """The whole value, and each of its members. Nothing deeper is searched for a table."""
    members = value.items() if isinstance(value, dict) else ()
    tables = (_json_rows(item, title) for title, item in (("", value), *members))
    return [[["" if c is None else str(c).strip() for c in row] for row in t] for t in tables if t]


def _json_rows(value: Any, title: str) -> list[Any]:
    if not isinstance(value, list | dict) or not value:
        return []
    header = [[title]] if title else []
    kinds = set(map(type, value.values() if isinstance(value, dict) else value))
    if kinds == {dict}:
        records = value if isinstance(value, list) else [{"file": k, **value[k]} for k in value]
        keys = list(dict.fromkeys(key for record in records[:100] for key in record))
        return [keys, *(list(map(record.get, keys)) for record in records)]
    if isinstance(value, list):
        return value if kinds == {list} else header + [[item] for item in value]
    if kinds.isdisjoint((list, dict)):
        return [["file", *row] for row in header] + list(value.items())
    columns = {key: item for key, item in value.items() if isinstance(item, list)}
    return [list(columns), *zip_longest(*columns.values())] if len(columns) > 1 else []
