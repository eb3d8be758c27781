"""The task that the options name."""

import sys
from enum import StrEnum
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

from afcore.checks import check_choice
from afcore.errors import InputError
from afmodels.codesign import FocusAccuracy, OwnLoss, PictureQuality, Task
from afmodels.codesign.picture_task import Loss


class _Name(StrEnum):
    PICTURE = "picture"
    AUTOFOCUS = "autofocus"


def choose_task(name: str, loss: str | None, grey_e: float | None) -> Task:
    """From `--task`, `--loss` and `--electrons`."""
    is_picture = check_choice("--task", name.lower(), _Name) is _Name.PICTURE
    if loss is not None and not is_picture:
        raise InputError("--loss scores pictures, so it cannot go with --task autofocus")
    if loss is not None:
        return OwnLoss(_import_loss(loss), grey_e)
    return PictureQuality(grey_e) if is_picture else FocusAccuracy(grey_e)


def _import_loss(entry: str) -> Loss:
    file, _, name = entry.rpartition(":")
    spec = spec_from_file_location("afcore_user_loss", file)
    if not (spec and spec.loader and name):
        raise InputError(f"--loss must be FILE.py:NAME, not {entry!r}")
    # As under `python FILE.py`: dataclasses look their module up, and its neighbours import.
    module = sys.modules[spec.name] = module_from_spec(spec)
    sys.path.append(str(Path(file).resolve().parent))
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise InputError(f"cannot run {file}: {error}") from error
    loss: Loss | None = getattr(module, name, None)
    if not callable(loss):
        raise InputError(f"{file} has no function {name}")
    return loss
