"""The task that the options name."""

import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from enum import StrEnum
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from afcore.checks import check_choice
from afcore.errors import InputError
from afmodels.codesign import (
    Detection,
    FocusAccuracy,
    LabelledPictures,
    OwnLoss,
    PictureQuality,
    Task,
)
from afmodels.codesign.detection.network import SmallDetector


class _Name(StrEnum):
    PICTURE = "picture"
    AUTOFOCUS = "autofocus"
    DETECTION = "detection"


@dataclass(frozen=True, kw_only=True)
class DetectionOptions:
    """The options that only `--task detection` takes, under their own names."""

    model: str | None = None
    weights: Path | None = None
    learning_rate: float | None = None
    pictures: Path | None = None
    labels: Path | None = None
    scale: float | None = None
    save_weights: Path | None = None


def choose_task(
    name: str, loss: str | None, grey_e: float | None, detection: DetectionOptions | None = None
) -> Task:
    """From `--task`, `--loss`, `--electrons` and the options for detection."""
    kind, detection = check_choice("--task", name.lower(), _Name), detection or DetectionOptions()
    if loss is not None and kind is not _Name.PICTURE:
        raise InputError(f"--loss scores pictures, so it cannot go with --task {kind}")
    if kind is _Name.DETECTION:
        return _detection(grey_e, detection)
    for option, value in asdict(detection).items():
        if value is not None:
            raise InputError(f"--{option.replace('_', '-')} needs --task detection")
    if loss is not None:
        return OwnLoss(_import_function("--loss", loss), grey_e)
    return PictureQuality(grey_e) if kind is _Name.PICTURE else FocusAccuracy(grey_e)


def _detection(grey_e: float | None, given: DetectionOptions) -> Detection:
    if given.pictures is None and (given.labels, given.scale) != (None, None):
        raise InputError("--labels and --scale need --pictures")
    model = SmallDetector if given.model is None else _import_function("--model", given.model)
    folder = given.pictures
    pictures = LabelledPictures.read(folder, given.labels, given.scale) if folder else None
    return Detection(
        grey_e,
        model=model,
        pictures=pictures,
        weights=given.weights,
        learning_rate=given.learning_rate,
    )


def _import_function(option: str, entry: str) -> Callable[..., Any]:
    file, _, name = entry.rpartition(":")
    spec = spec_from_file_location(f"afcore_user_{option.lstrip('-')}", file)
    if not (spec and spec.loader and name and file.endswith(".py")):
        raise InputError(f"{option} must be FILE.py:NAME, not {entry!r}")
    # As under `python FILE.py`: dataclasses look their module up, and its neighbours import.
    module = sys.modules[spec.name] = module_from_spec(spec)
    sys.path.append(str(Path(file).resolve().parent))
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise InputError(f"cannot run {file}: {error}") from error
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        raise InputError(f"{file} has no function {name}")
    return function
