"""A lot's serial numbers, from a file or a scanner."""

import re
import sys
from pathlib import Path

from afcore.errors import InputError
from afcore.io.tables import read_tables

MAX_UNITS = 1_000_000
_HEADER = re.compile(r"(serial([ _-]?(number|num|no\.?|#))?|s/?n)s?", re.IGNORECASE)
_MANGLED = re.compile(r"\d[.,]\d+E\+\d+")


def read_serials(path: Path) -> list[str]:
    """One on each line, or the column headed `serial` of a table."""
    tables = [rows for rows in read_tables(path)[:4] if rows]  # a space does not divide columns
    headed = [
        [row[column] for row in rows[1:] if column < len(row)]
        for rows in sorted(tables, key=lambda rows: -len(rows[0]))
        for column, title in enumerate(rows[0])
        if _HEADER.fullmatch(title)
    ]
    if headed:
        serials = headed[0]
    elif any(sum(map(bool, row)) > 1 for rows in tables for row in rows):
        raise InputError(f"{path} has several columns: head the right one `serial`")
    else:
        widest = max(tables, key=lambda rows: len(rows[0]), default=[])
        serials = ["".join(row) for row in widest]
    if not (serials := [serial for serial in serials if serial]):
        raise InputError(f"{path} holds no serial numbers")
    if mangled := next(filter(_MANGLED.fullmatch, serials), None):
        raise InputError(f"{path}: a spreadsheet has rounded {mangled}; save the column as text")
    return serials


def scan_serial(prompt: str) -> str | None:
    """The next line from a scanner or a keyboard, or None once standard input ends."""
    while True:
        print(f"{prompt}: ", end="", file=sys.stderr, flush=True)
        try:
            line = sys.stdin.readline()
        except (OSError, UnicodeError) as error:
            raise InputError(f"cannot read a serial number: {error}") from error
        if not (line and sys.stdin.isatty()):
            print(file=sys.stderr)
        if not line:
            return None
        # Scanners may frame a code with control characters, and end it with CR and LF both.
        if serial := "".join(filter(str.isprintable, line)).strip():
            return serial
