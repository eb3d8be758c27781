"""Opening a folder, a multi-page file or a list of files as a focal stack."""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from afcore.errors import InputError
from afcore.io.atomic import PathLike
from afcore.io.names import fold, visible_entries, without_suffix
from afcore.io.pictures import MAX_PAGES, list_pages
from afcore.io.position_tables import TABLE_SUFFIXES, PositionTable, read_position_table
from afcore.io.stack import Slice, Stack
from afcore.io.stack_files import Exposure, group_exposures, pictures_in, stack_files, strays
from afcore.io.stack_positions import place_slices

MAX_SLICES = MAX_PAGES

_SNIFFED_BYTES = 4096


def open_stack(source: PathLike | Sequence[PathLike], positions: PathLike | None = None) -> Stack:
    """Find a stack's pictures and lens positions, from headers alone.

    `positions` names the table to use. Without it, any table beside the pictures is considered.
    """
    paths = [Path(source)] if isinstance(source, str | os.PathLike) else list(map(Path, source))
    for path in paths:
        if not path.exists():
            raise InputError(f"cannot read {path}: there is no such file or folder")
    whole_folder = len(paths) == 1 and paths[0].is_dir()
    files = stack_files(paths[0]) if whole_folder else paths
    if not files:
        where = paths[0] if paths else "an empty list"
        raise InputError(f"there is no stack of pictures directly in {where}")
    if len(files) > 2 * MAX_SLICES:
        raise InputError(f"{len(files):,} pictures are over the limit of {MAX_SLICES:,} slices")
    folder = (
        paths[0] if whole_folder else Path(os.path.commonpath([p.absolute().parent for p in paths]))
    )

    notes: list[str] = []
    beside = [
        e for e in visible_entries(folder) if e.suffix.lower() in TABLE_SUFFIXES and e.is_file()
    ]
    tables = [_named_table(Path(positions))] if positions else _tables(beside, files, notes)
    if whole_folder:
        listed = {fold(without_suffix(Path(n).name)) for table in tables for n in table.names or ()}
        unrelated = {file for file in strays(files) if fold(file.stem) not in listed}
        notes += [f"left out {f.name}, which is not named like the rest" for f in sorted(unrelated)]
        files = [file for file in files if file not in unrelated]

    slices: list[Slice] = []
    for exposure in group_exposures(files, notes):
        slices += _slices(exposure, folder, len(slices))
        if len(slices) > MAX_SLICES:
            raise InputError(f"{folder} holds over {MAX_SLICES:,} slices, which is the limit")
    tags = [path for path in beside if path.suffix.lower() == ".json"]
    slices, origin = place_slices(slices, tables, tags, notes)
    if positions and origin != Path(positions).name:
        raise InputError(f"the rows of {positions} do not match the pictures in {folder}")
    notes += [
        f"{first.name} and {second.name} have the same lens position"
        for first, second in pairwise(slices)
        if first.position == second.position
    ]
    return Stack(tuple(slices), origin, tuple(notes), tuple(table.path for table in tables))


def _named_table(path: Path) -> PositionTable:
    if table := read_position_table(path):
        return table
    raise InputError(f"{path} has no lens positions; give it the columns file and lens_position")


def _tables(candidates: list[Path], files: list[Path], notes: list[str]) -> list[PositionTable]:
    """The tables of positions among a folder's text files."""
    # A text file named after a picture belongs to that picture, which may be a stack of pages.
    neighbours = (
        {fold(file.stem) for file in pictures_in(candidates[0].parent)} if candidates else set()
    )
    own = {fold(file.stem) for file in files}
    foreign = neighbours if len(files) > 2 else neighbours - own
    tables: list[PositionTable] = []
    for path in candidates:
        if fold(without_suffix(path.stem)) in foreign:
            continue
        try:
            if table := read_position_table(path):
                tables.append(table)
            elif "position" in fold(path.stem):
                notes.append(f"ignored {path.name}, which holds no lens positions")
        except InputError as error:
            if _is_meant_for(path, files, readable=error.__cause__ is None):
                raise
            notes.append(f"ignored a file: {error}")
    return tables


def _is_meant_for(table: Path, files: list[Path], *, readable: bool) -> bool:
    """Whether a broken table was to place these pictures, so that name order would be a guess."""
    if "position" in fold(table.stem) or (readable and table.suffix.lower() in (".csv", ".tsv")):
        return True
    with suppress(OSError), table.open("rb") as file:
        start = file.read(_SNIFFED_BYTES).lower()
        return b"position" in start and os.fsencode(files[0].suffix.lower()) in start
    return False


def _slices(exposure: Exposure, folder: Path, first_position: int) -> list[Slice]:
    pages = [list_pages(file) for file in exposure]
    if len(pages[0]) != len(pages[-1]):
        left, right = exposure
        raise InputError(f"{left} has {len(pages[0])} pages, but {right} has {len(pages[1])}")
    name = exposure[0].absolute().relative_to(folder.absolute()).as_posix()
    return [
        Slice(
            name if views[0].number is None else f"{name}, page {views[0].number + 1}",
            float(first_position + number),
            views,
        )
        for number, views in enumerate(zip(*pages, strict=True))
    ]
