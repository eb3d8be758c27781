"""Checking where results will go before a bench spends minutes on them."""

import os
from collections.abc import Iterable
from pathlib import Path

from afcore.errors import InputError


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path] = ()) -> None:
    """Make each output's folder, and refuse one that is unwritable, an input or named twice."""
    taken = {path.resolve(): "an input" for path in inputs}
    for path in filter(None, outputs):
        if (target := path.resolve()) in taken:
            raise InputError(f"will not write over {path}, which is {taken[target]}")
        taken[target] = "another output"
        if target.exists() and not target.is_file():
            raise InputError(f"cannot write {path}: it is not a plain file")
        check_folder(target.parent)


def check_folder(folder: Path) -> None:
    """Make a folder for results, if it is missing."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from error
    if not os.access(folder, os.W_OK):
        raise InputError(f"cannot write in {folder}: permission denied")
