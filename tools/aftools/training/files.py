"""The photographs that a training run reads, and the folder that it works in."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from afcore.errors import InputError
from afcore.frame import Floats
from aftools.episodes.pictures import Pictures, read_linear
from aftools.evaluation.journal import cache_folder

MAX_PHOTOGRAPHS = 2000

_MOST_SIDE_PX = 1024
_LEAST_SIDE_PX = 64


def read_photographs(folder: Path) -> list[Floats]:
    """Every picture in and below a folder, as linear light. Large ones are shrunk."""
    paths = Pictures.in_folder(folder).photographs
    if len(paths) > MAX_PHOTOGRAPHS:
        raise InputError(f"{folder} has {len(paths)} pictures; the limit is {MAX_PHOTOGRAPHS}")
    photographs = []
    for path in paths:
        light = read_linear(path)
        if (scale := _MOST_SIDE_PX / max(light.shape)) < 1:
            size = [max(round(scale * side), 1) for side in light.shape[::-1]]
            light = np.asarray(cv2.resize(light, size, interpolation=cv2.INTER_AREA))
        if min(light.shape) < _LEAST_SIDE_PX:
            raise InputError(f"{path} is too small to train on: under {_LEAST_SIDE_PX} px one way")
        photographs.append(light)
    return photographs


@contextmanager
def work_folder(chosen: Path | None, output: Path) -> Iterator[Path]:
    """The user's folder, or this output's own in the cache, which goes if the block succeeds."""
    name = hashlib.sha256(ascii(str(output.resolve())).encode()).hexdigest()[:24]
    folder = chosen or cache_folder() / f"train-{name}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot work in {folder}: {error.strerror}; give another --work"
        ) from error
    yield folder
    if not chosen:
        shutil.rmtree(folder)
