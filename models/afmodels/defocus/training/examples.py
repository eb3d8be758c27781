"""Labelled tiles, and the files that keep them between runs."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from afcore.frame import Floats
from afcore.io.atomic import atomic_path
from afmodels.defocus.features import KIND
from afmodels.defocus.spectra import measure_spectra

MAX_EXAMPLES = 2_000_000
"""They are held in memory, at 5 kB each."""
BLUR, OTHER_BLUR, OTHER_SHARE, SPLIT = range(4)
"""A tile's signed blur in pixels; that of a second depth, and how much of the tile it fills; and
the true disparity per pixel of blur, which is 0 for a plain picture."""

_LAYOUT = 2  # of the saved facts


class Examples(NamedTuple):
    """`Spectra`, and the ground truth of each tile."""

    power: Floats
    facts: Floats
    truth: Floats

    @classmethod
    def joined(cls, parts: Iterable["Examples"]) -> "Examples":
        """The concatenation of several sets."""
        return cls(
            *(np.concatenate(arrays, dtype=np.float32) for arrays in zip(*parts, strict=True))
        )

    @classmethod
    def none(cls) -> "Examples":
        """No examples, in a shape that can be joined to others."""
        return cls(*measure_spectra([np.zeros((1, 1))], [], 0, 0), np.zeros((0, 4)))

    def part(self, which: slice | NDArray[np.int64]) -> "Examples":
        """A subset."""
        return Examples(*(array[which] for array in self))


Arrays = TypeVar("Arrays", bound=NamedTuple)


def cached(folder: Path, name: str, make: Callable[[], Examples]) -> Examples:
    """The examples of that name in `folder`, made and saved first if need be."""
    return cached_arrays(folder / f"{KIND}.{_LAYOUT}-{name}.npz", Examples, make)


def cached_arrays(path: Path, kind: type[Arrays], make: Callable[[], Arrays]) -> Arrays:
    """The named arrays in an .npz file, made and saved first if it is missing or damaged."""
    with (
        suppress(FileNotFoundError, BadZipFile, EOFError, KeyError, ValueError),
        np.load(path) as saved,
    ):
        return kind._make(saved[field] for field in kind._fields)
    arrays = make()
    with atomic_path(path) as temporary:
        np.savez(temporary, **arrays._asdict())
    return arrays
