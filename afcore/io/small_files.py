"""Reading a file whole, within a limit on its size."""

from pathlib import Path

from afcore.errors import InputError
from afcore.io.atomic import PathLike

MAX_SMALL_FILE_BYTES = 8 << 20


def read_small_file(path: PathLike, most_bytes: int = MAX_SMALL_FILE_BYTES) -> bytes:
    """All of a table, profile or the like. An endless or huge one is never read past the limit."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(most_bytes + 1)
        if len(data) > most_bytes:
            raise ValueError(f"it is over the limit of {most_bytes >> 20} MB")
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from error
    return data
