"""Which files in a folder make up a stack, and how they pair."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from afcore.errors import InputError
from afcore.io.names import (
    NaturalKey,
    exposure_name,
    fold,
    natural_key,
    side_of,
    strays,
    visible_entries,
    without_suffix,
)
from afcore.io.page import Page
from afcore.io.picture_formats import RAW_SUFFIXES, VIDEO_SUFFIXES
from afcore.io.pictures import PICTURE_SUFFIXES
from afcore.io.position_tables import PositionTable

_PREFERRED_LAST = (".jpg", ".jpeg", *RAW_SUFFIXES)  # of twins: lossy, then slow to develop
_UNREAD_PICTURES = (".heic", ".heif", ".hif", ".avif", ".jxl", ".jp2", ".gif", ".psd", ".x3f")
_CHANNEL_IN_NAME = re.compile(r"(?<![a-z])(?:c|ch|channel)_?\d+")
_Z_IN_NAME = re.compile(r"(?<![a-z])z_?\d+")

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


def frames_in(folder: Path, notes: list[str]) -> list[Path]:
    """A folder's pictures, or else its one video. Without either, say what it holds instead."""
    videos = videos_in(folder)
    if files := stack_files(folder):
        unread = [(kind, n) for kind, n in _kinds(folder).items() if kind in _UNREAD_PICTURES]
        notes += [f"left out {n} {kind} files, a type that is not read" for kind, n in unread]
        return _leave_out(files, videos, "a video among pictures", notes)
    if len(videos) > 1:
        raise InputError(f"{folder} holds {len(videos)} videos; name one")
    if not videos:
        raise InputError(f"there is no stack of pictures directly in {folder}{why_unread(folder)}")
    return videos


def videos_in(folder: Path) -> list[Path]:
    """The videos directly in a folder."""
    entries = visible_entries(folder)
    return [one for one in entries if one.suffix.lower() in VIDEO_SUFFIXES and not one.is_dir()]


def why_unread(folder: Path) -> str:
    """The end of a message, which counts a folder's files by type if none is a picture."""
    kinds = _kinds(folder)
    if not kinds or kinds.keys() & PICTURE_SUFFIXES:
        return ""
    held = ", ".join(f"{n} {kind or 'without a suffix'}" for kind, n in kinds.most_common(4))
    return f": its files ({held}) are of no type that is read; convert them to TIFF, PNG or JPEG"


def _kinds(folder: Path) -> Counter[str]:
    return Counter(one.suffix.lower() for one in visible_entries(folder) if not one.is_dir())


def without_results(
    files: list[Path], pages_of: Callable[[Path], list[Page]], least_left: int, notes: list[str]
) -> list[Path]:
    """Without what afcore computed earlier, unless that is the stack, as when fusing in slabs."""
    results, left = [], 0
    for file in files:
        with suppress(InputError):  # it is named later, if it turns out to be needed
            if pages_of(file)[0].is_result:
                results.append(file)
            else:
                left += len(pages_of(file))
    if left < least_left:
        return files
    return _leave_out(files, results, "an earlier result of afcore's", notes)


def without_strays(files: list[Path], tables: list[PositionTable], notes: list[str]) -> list[Path]:
    """Without pictures that are not named like the rest, unless a table lists them."""
    stems = {fold(without_suffix(Path(name).name)) for one in tables for name in one.names or ()}
    unrelated = sorted(file for file in strays(files) if fold(file.stem) not in stems)
    return _leave_out(files, unrelated, "which is not named like the rest", notes)


def _leave_out(files: list[Path], unwanted: list[Path], why: str, notes: list[str]) -> list[Path]:
    notes += [f"left out {file.name}, {why}" for file in unwanted]
    dropped = set(unwanted)
    return [file for file in files if file not in dropped]


def check_one_channel(files: list[Path]) -> None:
    """Refuse a microscope's export of one file to each slice and channel, such as `z01_ch00`."""
    names = [name for file in files if _Z_IN_NAME.search(name := fold(file.stem))]
    channels = {found[0] for name in names if (found := _CHANNEL_IN_NAME.search(name))}
    if len(channels) > 1:
        raise InputError(
            f"by their names, these pictures are {len(channels)} channels; "
            f"give the files of one, such as *{min(channels)}*"
        )


def group_exposures(files: Sequence[Path], notes: list[str]) -> list[Exposure]:
    """Pair up the files, in natural order. `notes` gains a line for each that is left out."""
    root = os.path.commonpath([file.absolute().parent for file in files])
    names = {file: file.absolute().relative_to(root).as_posix() for file in files}
    sides = {file: side_of(name) for file, name in names.items()}
    paired = {"l", "r"} <= set(sides.values())
    if not paired and all(sides[f] and re.search("left|right", fold(n)) for f, n in names.items()):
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


def _one_format(twins: list[Path], notes: list[str]) -> list[Path]:
    """Of one exposure saved in several formats, as by a camera set to RAW+JPEG, keep one."""
    suffixes = sorted({file.suffix.lower() for file in twins})
    if len(suffixes) < 2:
        return twins
    best = min(suffixes, key=lambda s: _PREFERRED_LAST.index(s) if s in _PREFERRED_LAST else -1)
    kept = [file for file in twins if file.suffix.lower() == best]
    notes += [f"left out {f.name}, a twin of {kept[0].name}" for f in twins if f not in kept]
    return kept
