"""Checking an output's name before the work."""

from collections.abc import Iterable
from pathlib import Path

from afcore.errors import InputError
from aftools.common.options import check_output


def check_named(output: Path, *suffixes: str) -> None:
    """Refuse a place that cannot be written, or another suffix than these."""
    if output.suffix.lower() not in suffixes:
        raise InputError(f"cannot write {output}: name it {' or '.join(suffixes)}")
    check_output(output)


def check_spares(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse to replace an input."""
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"will not write over the input {output}")
