"""Planes kept on disk, so that memory does not grow with the number of frames."""

import os
import tempfile
from typing import Self

import cv2
import numpy as np

from afcore.errors import InputError
from afcore.imaging.planes import Plane
from afcore.io.atomic import PathLike

_IN_MEMORY_BYTES = 2 << 20
_STEPS = 65535


class Spool:
    """Numbered planes of one shape, each stored as 16 bits over its own range."""

    def __init__(self, folder: PathLike | None) -> None:
        self._folder = None if folder is None else os.fspath(folder)
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=self._folder)  # noqa: SIM115
        self._entries: dict[int, tuple[int, float, float]] = {}
        self._shape: tuple[int, ...] = ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def get(self, number: int) -> Plane | None:
        """That plane, if there is one."""
        return self[number] if number in self._entries else None

    def __setitem__(self, number: int, plane: Plane) -> None:
        low, high, _, _ = cv2.minMaxLoc(plane.reshape(len(plane), -1))
        step = (high - low) / _STEPS or 1.0
        stored = cv2.addWeighted(plane, 1 / step, plane, 0, -low / step, dtype=cv2.CV_16U)
        self._shape = plane.shape
        try:
            self._entries[number] = (self._file.seek(0, 2), low, step)
            self._file.write(stored.data)
        except OSError as error:
            folder = self._folder or tempfile.gettempdir()
            raise InputError(f"cannot keep working data in {folder}: {error.strerror}") from error

    def __getitem__(self, number: int) -> Plane:
        start, low, step = self._entries[number]
        stored = np.empty(self._shape, np.uint16)
        self._file.seek(start)
        self._file.readinto(stored.data.cast("B"))
        return np.asarray(cv2.addWeighted(stored, step, stored, 0, low, dtype=cv2.CV_32F))
