"""Finding the stacks below a folder, without opening them."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from afcore.errors import InputError
from afcore.io.learnaf import LearnafStack, find_stacks, is_learnaf, read_description
from afcore.io.names import side_of, visible_entries
from afcore.io.pictures import list_pages
from afcore.io.stack import Stack
from afcore.io.stack_files import pictures_in, stack_files, videos_in, why_unread
from afcore.io.stack_reader import open_stack
from afcore.profile import CameraProfile
from aftools.common.options import profile_with

_MOST_DEPTH = 6


@dataclass(frozen=True)
class Source:
    """Where one stack is, small enough to send to a worker."""

    name: str
    place: Path | LearnafStack
    profile: CameraProfile
    near_m: float | None = None
    """The near end of its depth scale, if its set says."""

    @property
    def group(self) -> str:
        """Stacks of one group come from one camera model."""
        return str(self.place.root) if isinstance(self.place, LearnafStack) else ""

    @property
    def scene(self) -> str:
        """Stacks of one scene never calibrate each other."""
        return self.place.scene if isinstance(self.place, LearnafStack) else self.name

    @property
    def stretch(self) -> float:
        """True dioptres over those of its set's layout."""
        return getattr(self.place, "stretch", 1.0)

    def open(self) -> Stack:
        """Its slices."""
        return self.place.open() if isinstance(self.place, LearnafStack) else open_stack(self.place)

    def files(self) -> list[Path]:
        """What it is read from, as far as that can be told."""
        if isinstance(self.place, LearnafStack):
            return self.place.files()
        with suppress(InputError):
            return sorted(self.open().files)
        return []

    def fingerprint(self) -> str:
        """Changes when its profile or any of its files does."""
        stats = [
            (str(p), p.stat().st_size, p.stat().st_mtime_ns) for p in self.files() if p.exists()
        ]
        return hashlib.sha256(ascii((self.profile, stats)).encode()).hexdigest()


def find_sources(path: Path) -> list[Source]:
    """Every stack at or below `path`, in natural order."""
    if not path.exists():
        raise InputError(f"cannot read {path}: there is no such file or folder")
    top = path.resolve()
    sources = list(_sources(top, top, _MOST_DEPTH))
    if not sources:
        raise InputError(f"there are no focal stacks in {path}{why_unread(path)}")
    return sources


def find_sources_with(
    path: Path, profile: str | None, split: str | None, black_level: float | None
) -> list[Source]:
    """As `find_sources`, with a command's options laid over each stack's own profile."""
    chosen = cache(lambda own: profile_with(profile, own, split=split, black_level=black_level))
    return [replace(source, profile=chosen(source.profile)) for source in find_sources(path)]


def _sources(path: Path, top: Path, depth: int) -> Iterator[Source]:
    below = path.relative_to(top).parts
    if is_learnaf(path):
        own, near_m = read_description(path)
        for stack in find_stacks(path):
            yield Source("/".join((*below, stack.name)), stack, own, near_m)
        return
    name, nominal = "/".join(below) or top.name, CameraProfile()
    if path.is_file():
        yield Source(name, path, nominal)
        return
    pictures = pictures_in(path)
    paged = [file for file in pictures if _is_whole_stack(file)]
    inner = [entry for entry in visible_entries(path) if entry.is_dir()]
    inner += [] if pictures else videos_in(path)
    if paged and not _is_one_pair(paged):
        inner += paged
    elif len(files := stack_files(path)) > 1:
        yield Source(name, path, nominal)
        inner = [entry for entry in inner if all(file.parent != entry for file in files)]
    for entry in inner if depth else ():
        if entry.resolve() not in (path.resolve(), *path.resolve().parents):  # a link in a circle
            yield from _sources(entry, top, depth - 1)


def _is_whole_stack(file: Path) -> bool:
    try:
        return file.suffix.lower() in (".tif", ".tiff", ".npy") and len(list_pages(file)) > 1
    except InputError:
        return True  # so that opening it names the fault


def _is_one_pair(files: list[Path]) -> bool:
    return len(files) == 2 and {side_of(file.name) for file in files} == {"l", "r"}
