"""Which text files beside a stack give its lens positions."""

import os
import re
from contextlib import suppress
from pathlib import Path

from afcore.errors import InputError
from afcore.io.names import fold, visible_entries, without_suffix
from afcore.io.position_tables import TABLE_SUFFIXES, PositionTable, read_position_table
from afcore.io.stack_files import pictures_in

_DECLARING_NAME = re.compile("position|focus|diopt")
_SNIFFED_BYTES = 4096


def text_files(folder: Path) -> list[Path]:
    """The files in a folder that could be tables."""
    entries = visible_entries(folder)
    return [
        entry for entry in entries if entry.suffix.lower() in TABLE_SUFFIXES and entry.is_file()
    ]


def named_table(path: Path) -> PositionTable:
    """The table that the user chose."""
    if table := read_position_table(path):
        return table
    raise InputError(f"{path} has no lens positions; give it the columns file and lens_position")


def find_tables(candidates: list[Path], files: list[Path], notes: list[str]) -> list[PositionTable]:
    """The tables that say, by a column's title or their own name, that they hold positions."""
    if not candidates:
        return []
    # A text file named after a picture belongs to that picture, which may be a stack of pages.
    foreign = {fold(file.stem) for file in pictures_in(candidates[0].parent)}
    if len(files) <= 2:
        foreign -= {fold(file.stem) for file in files}
    own = [path for path in candidates if fold(without_suffix(path.stem)) not in foreign]
    return [table for path in own if (table := _declared_table(path, files[0], notes))]


def _declared_table(path: Path, picture: Path, notes: list[str]) -> PositionTable | None:
    is_named_so = bool(_DECLARING_NAME.search(fold(path.stem)))
    is_csv = path.suffix.lower() in (".csv", ".tsv")
    try:
        table = read_position_table(path)
    except InputError as error:
        # If a broken table was to place these pictures, name order would be a guess.
        is_titled = error.__cause__ is None and is_csv
        if "position" in fold(path.stem) or is_titled or _holds(path, "position", picture.suffix):
            raise
        notes.append(f"ignored a file: {error}")
        return None
    if table and (is_named_so or table.is_declared):
        return table
    if table:
        notes.append(
            f"ignored {path.name}, whose numbers may not be lens positions; if they are, "
            f"title them lens_position or name the file positions{path.suffix}"
        )
    elif "position" in fold(path.stem) or is_csv or _holds(path, picture.name):
        notes.append(f"ignored {path.name}, which holds no lens positions")
    return None


def _holds(path: Path, *words: str) -> bool:
    with suppress(OSError), path.open("rb") as file:
        start = file.read(_SNIFFED_BYTES).lower()
        return all(os.fsencode(word).lower() in start for word in words)
    return False
