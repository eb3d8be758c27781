"""Deciding where the lens was for each slice of a stack."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from afcore.errors import InputError
from afcore.io.names import NaturalKey, exposure_name, fold, natural_key, without_suffix
from afcore.io.picture_tags import position_in_tags
from afcore.io.position_tables import PositionTable
from afcore.io.small_files import read_small_file
from afcore.io.stack import Slice
from afcore.io.tables import is_number


def place_slices(
    slices: list[Slice], tables: Sequence[PositionTable], tags: Sequence[Path], notes: list[str]
) -> tuple[list[Slice], str | None]:
    """The slices with their positions, and where those came from. None means name order.

    A table comes before the pictures' metadata, since it is the only way to correct that.
    `tags` are JSON files that may each describe the picture of the same name.
    """
    fitting = {}
    for table in tables:
        if placed := _by_table(slices, table):
            fitting[table.path.name] = placed
        else:
            notes.append(f"ignored {table.path.name}, whose rows do not match the pictures")
    if len({tuple(placed) for placed in fitting.values()}) > 1:
        raise InputError(f"{' and '.join(fitting)} give different lens positions; choose one")
    if fitting:
        source, placed = next(iter(fitting.items()))
    else:
        source, placed = "metadata", _by_metadata(slices, tags)
        if len({one.position for one in placed}) <= max(len(slices) / 2, 1):
            if placed and len(slices) > 1:
                notes.append("too few pictures record a lens position of their own: using names")
            return slices, None
    kept = {one.views for one in placed}
    notes += [
        f"left out {one.name}, which has no lens position in {source}"
        for one in slices
        if one.views not in kept
    ]
    return sorted(placed, key=lambda one: one.position), source


def _key(name: str) -> NaturalKey:
    return natural_key(without_suffix(name))


def _by_table(slices: list[Slice], table: PositionTable) -> list[Slice]:
    paged = any(one.views[0].number is not None for one in slices)
    if table.names and not paged and (placed := _by_name(slices, table, table.names)):
        return placed
    names, count = table.names, len(table.positions)
    if names and not paged and not all(map(is_number, names)):
        return []
    if count != len(slices):
        if count > 3 and abs(count - len(slices)) <= max(1, len(slices) // 4):
            raise InputError(f"{table.path} has {count} positions for {len(slices)} pictures")
        return []
    rows = list(range(count))
    if names:
        rows.sort(key=lambda row: _key(names[row]))
    return [replace(one, position=table.positions[r]) for one, r in zip(slices, rows, strict=True)]


def _by_name(slices: list[Slice], table: PositionTable, names: list[str]) -> list[Slice]:
    numbers: dict[NaturalKey, set[int]] = {}
    for number, one in enumerate(slices):
        tails = ["/".join(view.path.parts[-depth:]) for view in one.views for depth in (1, 2)]
        shared = [exposure_name(tail) for tail in tails] if len(one.views) == 2 else []
        for name in tails + shared:
            numbers.setdefault(_key(name), set()).add(number)

    positions: dict[int, float] = {}
    missing = []
    for name, position in zip(names, table.positions, strict=True):
        parts = PurePosixPath(name).parts
        found = numbers.get(_key("/".join(parts[-2:]))) or numbers.get(_key("".join(parts[-1:])))
        if not found or len(found) > 1:
            missing.append(name)
        elif positions.setdefault(min(found), position) != position:
            raise InputError(f"{table.path} gives {name} two lens positions")
    if missing and positions and table.names_files:
        raise InputError(f"{table.path} lists {missing[0]}, which is missing")
    if missing:
        return []
    return [replace(slices[number], position=positions[number]) for number in sorted(positions)]


def _by_metadata(slices: list[Slice], tags: Sequence[Path]) -> list[Slice]:
    by_name = {fold(without_suffix(path.stem)): path for path in tags}
    placed = []
    for one in slices:
        page = one.views[0]
        position = page.lens_position
        beside = by_name.get(fold(page.path.stem)) or by_name.get(
            fold(exposure_name(page.path.name))
        )
        if beside and page.number is None:
            with suppress(ValueError, AttributeError, RecursionError):  # it is about something else
                found = position_in_tags(json.loads(read_small_file(beside)))
                position = position if found is None else found
        if position is not None:
            placed.append(replace(one, position=position))
    return placed
