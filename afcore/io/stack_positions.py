"""Deciding where the lens was for each slice of a stack."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from afcore.errors import InputError
from afcore.io.names import NaturalKey, exposure_name, fold, natural_key, without_suffix
from afcore.io.picture_tags import position_in_tags
from afcore.io.position_tables import PositionTable
from afcore.io.small_files import read_small_file
from afcore.io.stack import DIOPTRES, Slice
from afcore.io.tables import is_number


class Placed(NamedTuple):
    """Slices by rising position, where the positions came from, and their unit if it is known."""

    slices: list[Slice]
    source: str | None = None
    """None means name order."""
    unit: str | None = None


def place_slices(
    slices: list[Slice], tables: Sequence[PositionTable], beside: Sequence[Path], notes: list[str]
) -> Placed:
    """A table comes before the pictures' metadata, since it is the only way to correct that.

    A JSON file `beside` the pictures may describe the one of the same name.
    """
    placed = (
        _from_tables(slices, tables, notes)
        or _from_z_axis(slices)
        or _from_metadata(slices, beside, notes)
    )
    if placed is None:
        return Placed(slices)
    kept = {one.views for one in placed.slices}
    notes += [
        f"left out {one.name}, which has no lens position in {placed.source}"
        for one in slices
        if one.views not in kept
    ]
    return placed._replace(slices=sorted(placed.slices, key=lambda one: one.position))


def _from_tables(
    slices: list[Slice], tables: Sequence[PositionTable], notes: list[str]
) -> Placed | None:
    fitting = []
    for table in tables:
        if placed := _by_table(slices, table):
            fitting.append(Placed(placed, table.path.name, table.unit))
        else:
            notes.append(f"ignored {table.path.name}, whose rows do not match the pictures")
    if len({tuple(one.slices) for one in fitting}) > 1:
        names = " and ".join(str(one.source) for one in fitting)
        raise InputError(f"{names} give different lens positions; choose one")
    return fitting[0] if fitting else None


def _from_z_axis(slices: list[Slice]) -> Placed | None:
    pages = [one.views[0] for one in slices]
    scale, indices = pages[0].scale, [p.z_index for p in pages if p.z_index is not None]
    if not (scale and scale.z_step) or len(set(indices)) < len(slices):
        return None
    heights = [round(index * scale.z_step, 12) for index in indices]
    placed = [replace(one, position=z) for one, z in zip(slices, heights, strict=True)]
    return Placed(placed, "metadata", scale.z_unit)


def _from_metadata(slices: list[Slice], beside: Sequence[Path], notes: list[str]) -> Placed | None:
    placed = _by_metadata(slices, [path for path in beside if path.suffix.lower() == ".json"])
    if len({one.position for one in placed}) > max(len(slices) / 2, 1):
        return Placed(placed, "metadata", DIOPTRES)
    if placed and len(slices) > 1:
        notes.append("too few pictures record a lens position of their own: using names")
    return None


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
