"""What the trials look at: crops of photographs, or procedural pictures."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from afcore.errors import InputError
from afcore.frame import Floats
from afcore.io.atomic import PathLike
from afcore.io.pictures import PICTURE_SUFFIXES, read_light
from afsim import textures
from afsim.scene import unit_mean
from aftools.common.captures import DATA


@dataclass(frozen=True)
class Pictures:
    """A source of pictures: these photographs, or procedural ones if there are none."""

    photographs: tuple[Path, ...] = ()

    @classmethod
    def in_folder(cls, folder: PathLike) -> Self:
        """Every picture in a folder and below it, hidden ones aside."""
        found = sorted(
            path
            for path in Path(folder).rglob("[!.]*")
            if path.suffix.lower() in PICTURE_SUFFIXES and path.is_file()
        )
        if not found:
            raise InputError(f"there are no pictures in {folder}")
        return cls(tuple(found))

    @classmethod
    def held_out(cls) -> Self:
        """The Middlebury photographs in AFCORE_DATA, if there. Nothing is tuned on them."""
        folder = DATA / "middlebury"
        return cls.in_folder(folder) if folder.is_dir() else cls()

    def __str__(self) -> str:
        count = len(self.photographs)
        return f"crops of {count} photographs" if count else "procedural scenes"

    def draw(self, rng: np.random.Generator) -> Floats:
        """A linear picture with a mean of 1. Crops fall anywhere, plain walls included."""
        if not self.photographs:
            return textures.still_life(rng)
        whole = read_linear(self.photographs[rng.integers(len(self.photographs))])
        rows, columns = textures.SHAPE
        lacking = np.maximum(np.subtract(textures.SHAPE, whole.shape), 0)
        whole = np.pad(whole, [(0, n) for n in lacking], mode="reflect")
        top, left = rng.integers(np.subtract(whole.shape, textures.SHAPE) + 1)
        return unit_mean(whole[top : top + rows, left : left + columns])


@lru_cache(maxsize=8)
def read_linear(path: Path) -> Floats:
    """A photograph as grey linear light."""
    return unit_mean(read_light(path))
