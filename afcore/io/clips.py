"""A dual-pixel clip on disk: two folders of views or a recording, read a frame at a time."""

from collections.abc import Iterator
from pathlib import Path

from afcore.errors import InputError
from afcore.io.names import NaturalKey, exposure_name, natural_key, without_suffix
from afcore.io.pictures import list_pages, read_pair
from afcore.io.recording import Recording
from afcore.io.stack import Views
from afcore.io.stack_files import pictures_in, why_unread, without_strays


class FolderClip:
    """Views paired by name, less any mark of their side, in natural order."""

    def __init__(self, left: Path, right: Path, notes: list[str]) -> None:
        lefts, rights = _by_exposure(left, notes), _by_exposure(right, notes)
        if left.samefile(right):
            raise InputError(f"{left} is given for both views; each needs its own folder")
        for own, others, folder in ((lefts, rights, right), (rights, lefts, left)):
            if lone := [file for key, file in own.items() if key not in others]:
                raise InputError(f"{lone[0]} has no partner in {folder}")
        self.pairs = [(lefts[key], rights[key]) for key in sorted(lefts)]
        self.names = [_shared_name(*pair) for pair in self.pairs]
        first = self.pairs[0][0]
        self.shape = list_pages(first)[0].shape[:2]
        for file in (file for pair in self.pairs for file in pair):
            rows, columns = list_pages(file)[0].shape[:2]
            if (rows, columns) != self.shape:
                size = f"{self.shape[1]}x{self.shape[0]}"
                raise InputError(f"{file} is {columns}x{rows}, but {first} is {size}")

    def __iter__(self) -> Iterator[Views]:
        return (read_pair(*pair) for pair in self.pairs)


class RecordedClip:
    """A recording's dual-pixel frames, named by the sensor's frame count."""

    def __init__(self, path: Path, notes: list[str]) -> None:
        self._recording = Recording(path)
        self.profile = self._recording.profile
        self.names: list[str] = []
        self.shape: tuple[int, ...] = ()
        without = 0
        for step in self._recording:
            if step.frame.left is None:
                without += 1
            else:
                self.names.append(f"{step.frame.index:06d}")
                self.shape = step.frame.left.shape
        if not self.names:
            raise InputError(f"{path} holds no dual-pixel frames")
        if without:
            notes.append(f"left out {without} frames that hold no dual-pixel pair")
        if not self._recording.complete:
            notes.append(f"{path} is cut short or damaged, so it is read as far as it is sound")

    def __iter__(self) -> Iterator[Views]:
        for step in self._recording:
            if step.frame.left is not None and step.frame.right is not None:
                yield step.frame.left, step.frame.right


def _by_exposure(folder: Path, notes: list[str]) -> dict[NaturalKey, Path]:
    files = without_strays(pictures_in(folder), [], notes)
    if not files:
        raise InputError(f"there are no pictures directly in {folder}{why_unread(folder)}")
    found: dict[NaturalKey, Path] = {}
    for file in files:
        if (twin := found.setdefault(natural_key(exposure_name(file.name)), file)) != file:
            raise InputError(f"{twin} and {file} are both the same frame; keep one")
    return found


def _shared_name(left: Path, right: Path) -> str:
    name = without_suffix(left.name)
    return name if name == without_suffix(right.name) else exposure_name(left.name) or name
