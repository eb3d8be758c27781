"""Reading and writing the tables of profiles and rig files. `CameraProfile` gives them meaning."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

from afcore.errors import InputError
from afcore.io.atomic import PathLike, atomic_path
from afcore.io.small_files import read_small_file

_NUMBERS_ON_LINES = re.compile(r"\[\n((?: +[-+.e\d]+,\n)+) *\]")


def read_toml(path: PathLike) -> dict[str, Any]:
    """A TOML file's top table."""
    data = read_small_file(path)
    if not data.strip():
        raise InputError(f"cannot read {path}: it is empty")
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"cannot read {path} as UTF-8 TOML: {error}") from error


def write_toml(path: PathLike, table: Mapping[str, Any], inputs: Iterable[PathLike] = ()) -> None:
    """Write a table atomically, with each row of numbers on one line, and never over `inputs`."""
    import tomli_w  # the controller needs only numpy and numba

    text = _NUMBERS_ON_LINES.sub(
        lambda row: f"[{' '.join(row[1].split()).rstrip(',')}]", tomli_w.dumps(table)
    )
    with atomic_path(path, inputs, serial_number=table.get("serial_number")) as temporary:
        temporary.write_text(text, encoding="utf-8")
