"""Opening a folder, a multi-page file, a video or a list of files as a focal stack."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

from afcore.errors import InputError
from afcore.io.atomic import PathLike
from afcore.io.page import MAX_PAGES, Page
from afcore.io.pictures import list_pages
from afcore.io.stack import Slice, Stack
from afcore.io.stack_files import (
    Exposure,
    check_one_channel,
    frames_in,
    group_exposures,
    without_results,
    without_strays,
)
from afcore.io.stack_positions import place_slices
from afcore.io.stack_tables import find_tables, named_table, text_files

MAX_SLICES = MAX_PAGES


def open_stack(source: PathLike | Sequence[PathLike], positions: PathLike | None = None) -> Stack:
    """Find a stack's pictures and lens positions, from headers alone.

    `positions` names the table to use. Without it, any table beside the pictures is considered.
    """
    notes: list[str] = []
    folder, files, is_whole_folder = _locate(source, notes)
    beside = text_files(folder)
    tables = [named_table(Path(positions))] if positions else find_tables(beside, files, notes)
    pages_of = cache(list_pages)
    files = without_results(files, pages_of, 1 if is_whole_folder else 2, notes)
    if is_whole_folder:
        files = without_strays(files, tables, notes)
    check_one_channel(files)

    slices = _slices(group_exposures(files, notes), pages_of, folder)
    placed = place_slices(slices, tables, beside, notes)
    if positions and placed.source != Path(positions).name:
        raise InputError(f"the rows of {positions} do not match the pictures in {folder}")
    notes += _remarks(placed.slices)
    paths = tuple(table.path for table in tables)
    return Stack(tuple(placed.slices), placed.source, tuple(notes), paths, placed.unit)


def _locate(
    source: PathLike | Sequence[PathLike], notes: list[str]
) -> tuple[Path, list[Path], bool]:
    """The stack's folder, the files that may belong to it, and whether that is all of them."""
    paths = [Path(source)] if isinstance(source, str | os.PathLike) else list(map(Path, source))
    if not paths:
        raise InputError("there is no stack of pictures in an empty list")
    for path in paths:
        if not path.exists():
            raise InputError(f"cannot read {path}: there is no such file or folder")
    is_whole_folder = len(paths) == 1 and paths[0].is_dir()
    files = frames_in(paths[0], notes) if is_whole_folder else paths
    if len(files) > 2 * MAX_SLICES:
        raise InputError(f"{len(files):,} pictures are over the limit of {MAX_SLICES:,} slices")
    if is_whole_folder:
        return paths[0], files, True
    return Path(os.path.commonpath([path.absolute().parent for path in paths])), files, False


def _slices(
    exposures: list[Exposure], pages_of: Callable[[Path], list[Page]], folder: Path
) -> list[Slice]:
    """In name order, then page order, with positions that count them."""
    slices: list[Slice] = []
    for exposure in exposures:
        pages = [pages_of(file) for file in exposure]
        if len(pages[0]) != len(pages[-1]):
            left, right = exposure
            raise InputError(f"{left} has {len(pages[0])} pages, but {right} has {len(pages[1])}")
        if len(exposures) > 1 and len(pages[0]) > 1 and pages[0][0].z_index is not None:
            raise InputError(
                f"{exposure[0]} is a whole z-stack among other pictures; name one file"
            )
        name = exposure[0].absolute().relative_to(folder.absolute()).as_posix()
        for views in zip(*pages, strict=True):
            page = "" if views[0].number is None else f", page {views[0].number + 1}"
            slices.append(Slice(name + page, float(len(slices)), views))
        if len(slices) > MAX_SLICES:
            raise InputError(f"{folder} holds over {MAX_SLICES:,} slices, which is the limit")
    if len(slices) == 1 and (channels := slices[0].views[0].channels):
        raise InputError(
            f"{channels[0]} declares {len(channels)} channels and one slice; "
            "if they are slices, save it with the axes ZYX"
        )
    return slices


def _remarks(slices: list[Slice]) -> list[str]:
    return sorted({page.note for one in slices for page in one.views if page.note}) + [
        f"{first.name} and {second.name} have the same lens position"
        for first, second in pairwise(slices)
        if first.position == second.position
    ]
