"""Writing a file whole or not at all."""

import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from afcore.errors import InputError
from afcore.io.outputs import NewPath, check_outputs

PathLike = str | os.PathLike[str]

_BLOCK_BYTES = 4096
_SCRATCH_NAME = re.compile(r"\.afcore-[0-9a-f]{12}(\.\w+)?")


@contextmanager
def atomic_path(
    path: PathLike, inputs: Iterable[PathLike] = (), *, serial_number: str | None = None
) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that becomes `path` if the block succeeds.

    `afcore.io.outputs` has the rule for what may be replaced. A file that is replaced keeps its
    permissions.
    """
    named = path if isinstance(path, Path) else Path(path)
    try:
        check_outputs(named, inputs=inputs, serial_number=serial_number)
        target = Path(os.path.realpath(named))
        with scratch_path(target.parent, named.suffix.lower()) as temporary:
            yield temporary
            _check_and_sync(temporary)
            if isinstance(named, NewPath):
                _create(temporary, target)
                return
            with suppress(OSError):  # it is new, or on a file system without permissions
                shutil.copymode(target, temporary)
            temporary.replace(target)
    except FileExistsError:
        raise InputError(f"will not write over {path}, which another job has just made") from None
    except OSError as error:
        cause = error.strerror or str(error)
        if " requested and " in cause:  # numpy's words for a write that was cut short
            cause = "the disk is full"
        raise InputError(f"cannot write {path}: {cause}") from error


@contextmanager
def scratch_path(folder: Path, suffix: str = "", *, is_folder: bool = False) -> Iterator[Path]:
    """A hidden file or folder that goes after the block, or at the next write here after a kill.

    It is locked while in use, which is how another job tells it from one that was left behind.
    """
    for name in filter(_SCRATCH_NAME.fullmatch, _names_in(folder)):
        with suppress(OSError), _locked(folder / name, os.O_RDONLY) as is_locked:
            if is_locked:
                _remove(folder / name)
    while True:
        path = folder / f".afcore-{secrets.token_hex(6)}{suffix}"
        (path.mkdir if is_folder else path.touch)(exist_ok=False)
        try:
            with _locked(path, os.O_RDONLY if is_folder else os.O_RDWR, own=True):
                if path.exists():  # or another job took it for a leftover before it was locked
                    yield path
                    return
        finally:
            _remove(path)


@contextmanager
def _locked(path: Path, flags: int, *, own: bool = False) -> Iterator[bool]:
    """Whether a lock was had. The owner waits for an exclusive one, and others try a shared one."""
    with ExitStack() as stack:
        is_locked = False
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # it is in use or gone, or the file system has no locks
                descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX if own else fcntl.LOCK_SH | fcntl.LOCK_NB)
                is_locked = True
        yield is_locked


def _names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208 (a Path for each of many frames is slow)
    except OSError:
        return []


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _create(temporary: Path, target: Path) -> None:
    """Give a file a name that nothing has, even if another job wants it at the same moment."""
    try:
        target.hardlink_to(temporary)
    except OSError:  # the name is taken, or the file system has no links
        target.touch(exist_ok=False)
        temporary.replace(target)


def _check_and_sync(path: Path) -> None:
    """numpy and Pillow overlook a last write that a full disk cuts short, so try one block more."""
    with path.open("rb+") as file:
        size = file.seek(0, os.SEEK_END)
        file.write(bytes(_BLOCK_BYTES))
        file.flush()
        file.truncate(size)
        os.fsync(file.fileno())
