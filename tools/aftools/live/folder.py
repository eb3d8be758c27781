"""The capture folder. Only files of our own naming are listed or served from it."""

import os
import re
import time
from itertools import count
from pathlib import Path
from typing import Any

from afcore.errors import InputError
from afcore.io.outputs import NewPath

_LISTED_CAPTURES = 100
_OURS = re.compile(r"afcore-\d{8}-\d{6}-\d+(\.jpg|\.mcap|/(fused|frame_\d{3})\.jpg)")


class CaptureFolder:
    """A folder that is created when first needed."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        nearest = next(one for one in (self.path, *self.path.parents) if one.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"cannot keep captures in {path}: {nearest} is no writable folder")

    def new_path(self, suffix: str = "") -> Path:
        """An unused name, made from the time."""
        self.path.mkdir(parents=True, exist_ok=True)
        stems = (f"{time.strftime('afcore-%Y%m%d-%H%M%S')}-{number:02}" for number in count(1))
        stem = next(stem for stem in stems if not any(self.path.glob(f"{stem}*")))
        return NewPath(self.path, stem + suffix)

    def find(self, name: str) -> Path | None:
        """The file of that name, unless it is not ours or is reached through a link."""
        path = self.path / name
        sound = _OURS.fullmatch(name) and os.path.realpath(path) == str(path)
        return path if sound and os.path.isfile(path) else None  # noqa: PTH113 (never raises)

    def describe(self, path: Path) -> dict[str, Any]:
        """A file as the API gives it."""
        name = path.relative_to(self.path).as_posix()
        return {"name": name, "url": f"/files/{name}", "bytes": path.stat().st_size}

    def listing(self) -> list[dict[str, Any]]:
        """The files of the latest captures, newest first."""
        latest = sorted(self.path.glob("afcore-*"), reverse=True)[:_LISTED_CAPTURES]
        paths = [path for entry in latest for path in sorted(entry.glob("*.jpg")) or [entry]]
        return [self.describe(p) for p in paths if self.find(p.relative_to(self.path).as_posix())]
