"""The one rule for what afcore may replace.

It replaces only a file that the user named as the output, and never one that is an input, is
write-protected, looks like one of the input's frames, or holds another unit's calibration. Default
and derived names never replace anything. `atomic_path` applies the rule to every write, and
commands call `check_outputs` to apply it before the work too.
"""

import os
import stat
import tomllib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from afcore.errors import InputError
from afcore.io.names import fold, name_pattern, side_of, strays

if TYPE_CHECKING:
    _Path = Path
else:
    _Path = type(Path())  # before Python 3.12, only the concrete class can be subclassed

_MOST_PROFILE_BYTES = 8 << 20


class NewPath(_Path):
    """A name that afcore chose and the user did not. Writing to it never replaces a file."""


def unused_name(path: Path, *companions: str) -> NewPath:
    """`name.ext`, or else `name-2.ext` and so on: the first that is free.

    It must also be free with each of the `companions` as its suffix.
    """
    names = (path.with_stem(f"{path.stem}-{n}") if n > 1 else path for n in count(1))
    return NewPath(
        next(
            name
            for name in names
            if not any(map(os.path.lexists, (name, *map(name.with_suffix, companions))))
        )
    )


def check_outputs(
    *outputs: Path | None,
    inputs: Iterable[str | os.PathLike[str] | None] = (),
    suffixes: Sequence[str] = (),
    serial_number: str | None = None,
    make_folders: bool = False,
) -> None:
    """Refuse any output that cannot be written, is named twice, or would replace what must stay.

    `serial_number` is the unit whose calibration is being written, if one is.
    """
    named = [path for path in outputs if path]
    sources = [Path(one) for one in inputs if one] if any(map(os.path.exists, named)) else []
    for number, path in enumerate(named):
        if suffixes and path.suffix.lower() not in suffixes:
            raise InputError(f"cannot write {path}: name it {', '.join(suffixes)}")
        if any(_is_same(path, other) for other in named[:number]):
            raise InputError(f"two outputs have the same name, {path}; give them different names")
        if path.exists():
            _check_replaceable(path, sources, serial_number)
        if isinstance(path, NewPath) and os.path.lexists(path):
            raise InputError(f"will not write over {path}: remove it, or name another output")
        folder = Path(os.path.realpath(path)).parent
        if not (make_folders or folder.is_dir()):
            raise InputError(f"cannot write {path}: its folder does not exist")
        check_folder(folder)


def check_folder(folder: Path) -> None:
    """Make a folder for results if it is missing, and refuse one that cannot be written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from error
    if not os.access(folder, os.W_OK):
        raise InputError(f"cannot write in {folder}: permission denied")


def check_unprotected(path: Path) -> None:
    """Renaming ignores a file's permissions, and so does root."""
    if not (path.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP) and os.access(path, os.W_OK)):
        raise InputError(f"will not write over {path}, which is write-protected")


def _is_same(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    # Cameras' cards, and the disks of Windows and macOS, ignore case.
    return fold(os.path.realpath(first)) == fold(os.path.realpath(second))


def _check_replaceable(path: Path, inputs: list[Path], serial_number: str | None) -> None:
    if not path.is_file():
        raise InputError(f"cannot write {path}: it is {'a folder' * path.is_dir() or 'no file'}")
    if any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"will not write over the input {path}")
    check_unprotected(path)
    if (held := _calibrated_unit(path)) not in (None, serial_number):
        raise InputError(f"will not write over {path}, which holds the calibration of unit {held}")
    if _looks_like_a_frame(path, inputs):
        raise InputError(
            f"will not write over {path}, which looks like one of the frames; "
            "name another output, or remove it first"
        )


def _calibrated_unit(path: Path) -> str | None:
    if path.stat().st_size <= _MOST_PROFILE_BYTES:
        with suppress(OSError, ValueError, RecursionError):  # it is no profile
            from afcore.io.eeprom import MAGIC, decode_image

            data = path.read_bytes()
            is_image = data.startswith(MAGIC)
            table = decode_image(data) if is_image else tomllib.loads(data.decode("utf-8-sig"))
            serial_number = table.get("serial_number")
            return str(serial_number) if serial_number else None
    return None


def _looks_like_a_frame(path: Path, inputs: list[Path]) -> bool:
    """Whether it lies among the input pictures, with their kind of name or their size.

    `fuse -o *.png`, with the output's name forgotten, makes the first frame the output.
    """
    from afcore.io.picture_formats import PICTURE_FORMATS, read_pages

    folder = path.absolute().parent
    frames = [
        source
        for source in inputs
        if source.suffix.lower() in PICTURE_FORMATS and source.is_file()
        if (parent := source.absolute().parent).samefile(folder)
        # Each slice, or each view, may have a folder of its own.
        or (name_pattern(source) == name_pattern(path) and parent.parent.samefile(folder.parent))
    ]
    if not frames or path.suffix.lower() not in PICTURE_FORMATS:
        return False
    named_alike = name_pattern(path) in map(name_pattern, frames)
    try:
        own, theirs = read_pages(path)[0], read_pages(frames[0])[0]
    except InputError:
        return named_alike
    if own.is_result:
        return named_alike and theirs.is_result
    if named_alike or all(side_of(frame.name) for frame in frames):
        return named_alike or side_of(path.name) is not None
    return own.shape == theirs.shape and path not in strays([*frames, path])
