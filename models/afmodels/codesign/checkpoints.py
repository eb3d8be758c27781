"""Finished stages of a run, kept so that it can go on after an interruption."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np

from afcore.errors import InputError
from afcore.frame import Floats
from afcore.io.atomic import atomic_path

_VERSION = 1


@dataclass(frozen=True)
class Checkpoints:
    """Files are named by a hash of all their inputs, so that runs can share a folder."""

    folder: Path
    key: str = str(_VERSION)

    def depending_on(self, *inputs: object) -> Self:
        """The checkpoints of stages that also depend on these values."""
        key = hashlib.sha256(ascii((self.key, inputs)).encode()).hexdigest()[:16]
        return type(self)(self.folder, key)

    def path(self, stage: str) -> Path:
        """Where a stage is kept."""
        return self.folder / f"{stage}-{self.key}.npz"

    def keep(self, stage: str, compute: Callable[[], tuple[Floats, ...]]) -> tuple[Floats, ...]:
        """A stage's arrays, computed only if they are not on disk."""
        path = self.path(stage)
        if not path.exists():
            arrays = compute()
            with atomic_path(path) as temporary:
                np.savez(temporary, *arrays)
        try:
            with np.load(path, allow_pickle=False) as saved:
                return tuple(saved[name] for name in saved)
        except (BadZipFile, EOFError, ValueError) as error:
            raise InputError(f"the checkpoint {path} is damaged: delete it") from error
