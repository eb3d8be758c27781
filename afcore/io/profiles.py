"""Reading and writing the tables of profiles and rig files. `CameraProfile` gives them meaning."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from afcore.errors import InputError
from afcore.io.atomic import PathLike, atomic_path
from afcore.io.eeprom import MAGIC, decode_image, encode_image
from afcore.io.small_files import read_small_file

_NUMBERS_ON_LINES = re.compile(r"\[\n((?: +[-+.e\d]+,\n)+) *\]")
_EEPROM_SUFFIX = ".bin"


def read_profile_table(path: PathLike) -> dict[str, Any]:
    """The table in a TOML profile or an EEPROM image."""
    data = read_small_file(path)
    # Releases before 0.3 wrote TOML under any name, and always began it with the version.
    is_named_so = Path(path).suffix.lower() == _EEPROM_SUFFIX and not data.startswith(b"version")
    if not (data.startswith(MAGIC) or is_named_so):
        return _parse_toml(path, data)
    try:
        return decode_image(data)
    except InputError as error:
        raise InputError(f"cannot read the EEPROM image {path}: {error}") from None


def write_profile_table(
    path: PathLike, table: Mapping[str, Any], inputs: Iterable[PathLike] = ()
) -> None:
    """Write an EEPROM image if the name ends in `.bin`, and otherwise TOML."""
    if Path(path).suffix.lower() != _EEPROM_SUFFIX:
        write_toml(path, table, inputs)
        return
    with atomic_path(path, inputs, serial_number=table.get("serial_number")) as temporary:
        temporary.write_bytes(encode_image(table))


def read_toml(path: PathLike) -> dict[str, Any]:
    """A TOML file's top table."""
    return _parse_toml(path, read_small_file(path))


def _parse_toml(path: PathLike, data: bytes) -> dict[str, Any]:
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
