"""Writing a file whole or not at all."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from afcore.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_path(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that replaces `path` if the block succeeds.

    Refuses to replace any of `inputs`, or anything that is not a plain file.
    """
    target = Path(path).resolve()
    if target.exists():
        if not target.is_file():
            raise InputError(f"cannot write {path}: it is not a plain file")
        if any(Path(source).exists() and target.samefile(source) for source in inputs):
            raise InputError(f"will not write over the input {path}")
    temporary = target.with_name(f".afcore-{secrets.token_hex(6)}{target.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        if temporary.exists():
            temporary.unlink()
