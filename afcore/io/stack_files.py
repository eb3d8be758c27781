"""Which files in a folder make up a stack, and how they pair."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from afcore.errors import InputError
from afcore.io.names import (
    NaturalKey,
    exposure_name,
    fold,
    natural_key,
    side_of,
    visible_entries,
    without_suffix,
)
from afcore.io.pictures import PICTURE_SUFFIXES

_PREFERRED_LAST = (".jpg", ".jpeg", ".dng")  # of twins: lossy, then slow to develop

Exposure = tuple[Path, ...]
"""A picture file, or the left and right files of a dual-pixel pair."""


def pictures_in(folder: Path) -> list[Path]:
    """The picture files directly in a folder."""
    return [
        entry
        for entry in visible_entries(folder)
        if entry.suffix.lower() in PICTURE_SUFFIXES and not entry.is_dir()
    ]


def stack_files(folder: Path) -> list[Path]:
    """A stack's pictures: in left and right folders, in the folder, or in one folder a slice."""
    inner = [entry for entry in visible_entries(folder) if entry.is_dir()]
    sided = [entry for entry in inner if side_of(entry.name)]
    twins = Counter(fold(exposure_name(entry.name)) for entry in sided)
    if len(sided) == 2 and len(twins) == 1:
        return [file for entry in sided for file in pictures_in(entry)]
    if files := pictures_in(folder):
        return files
    for entry in inner:
        found = pictures_in(entry)
        if len(found) > 2 or (len(found) == 2 and not all(side_of(file.name) for file in found)):
            return []
        if len(found) == 1 and found[0].suffix.lower() in (".tif", ".tiff", ".npy"):
            return []  # these may be whole stacks
        files += found
    return files


def group_exposures(files: Sequence[Path], notes: list[str]) -> list[Exposure]:
    """Pair up the files, in natural order. `notes` gains a line for each that is left out."""
    root = os.path.commonpath([file.absolute().parent for file in files])
    names = {file: file.absolute().relative_to(root).as_posix() for file in files}
    sides = {file: side_of(name) for file, name in names.items()}
    paired = {"l", "r"} <= set(sides.values())
    if not paired and all(re.search("left|right", fold(name)) for name in names.values()):
        notes.append(f"{names[files[0]]} and the rest have no partner: read as plain pictures")

    groups: dict[NaturalKey, list[Path]] = defaultdict(list)
    for file, name in names.items():
        if paired and sides[file] is None:
            notes.append(f"left out {name}, which is neither a left nor a right view")
        else:
            groups[natural_key(exposure_name(name) if paired else without_suffix(name))].append(
                file
            )

    exposures: list[Exposure] = []
    for key in sorted(groups):
        group = groups[key]
        if not paired:
            exposures += [(file,) for file in _one_format(group, notes)]
            continue
        views = [_one_format([f for f in group if sides[f] == side], notes) for side in "lr"]
        for side, view in zip(("left", "right"), views, strict=True):
            if not view:
                raise InputError(f"{group[0]} has no {side} partner")
            if len(view) > 1:
                raise InputError(f"{view[0]} and {view[1]} are both the same {side} view")
        exposures.append((views[0][0], views[1][0]))
    return exposures


def strays(files: Sequence[Path]) -> set[Path]:
    """Unnumbered pictures with names of their own among numbered ones, such as `preview.jpg`."""

    def words(file: Path) -> str:
        return re.sub(r"[\W\d_]", "", fold(file.stem))

    numbered = {file for file in files if re.search(r"\d", file.stem)}
    if len(numbered) < max(3, 0.6 * len(files)):
        return set()
    known = {words(file) for file in numbered}
    return {file for file in files if words(file) not in known}


def _one_format(twins: list[Path], notes: list[str]) -> list[Path]:
    """Of one exposure saved in several formats, as by a camera set to RAW+JPEG, keep one."""
    suffixes = sorted({file.suffix.lower() for file in twins})
    if len(suffixes) < 2:
        return twins
    best = min(suffixes, key=lambda s: _PREFERRED_LAST.index(s) if s in _PREFERRED_LAST else -1)
    kept = [file for file in twins if file.suffix.lower() == best]
    notes += [f"left out {f.name}, a twin of {kept[0].name}" for f in twins if f not in kept]
    return kept
