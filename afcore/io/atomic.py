"""Writing a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from afcore.errors import InputError

PathLike = str | os.PathLike[str]

_BLOCK_BYTES = 4096


@contextmanager
def atomic_path(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that replaces `path` if the block succeeds.

    Refuses to replace any of `inputs`, or anything that is not a plain file. A file that is
    replaced keeps its permissions.
    """
    target = Path(path).resolve()
    if target.exists():
        if not target.is_file():
            raise InputError(f"cannot write {path}: it is not a plain file")
        if any(Path(source).exists() and target.samefile(source) for source in inputs):
            raise InputError(f"will not write over the input {path}")
    temporary = target.with_name(f".afcore-{secrets.token_hex(6)}{Path(path).suffix.lower()}")
    try:
        yield temporary
        _check_and_sync(temporary)
        with suppress(OSError):  # it is new, or on a file system without permissions
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        if temporary.exists():
            temporary.unlink()


def _check_and_sync(path: Path) -> None:
    """numpy and Pillow overlook a last write that a full disk cuts short, so try one block more."""
    with path.open("rb+") as file:
        size = file.seek(0, os.SEEK_END)
        file.write(bytes(_BLOCK_BYTES))
        file.flush()
        file.truncate(size)
        os.fsync(file.fileno())
