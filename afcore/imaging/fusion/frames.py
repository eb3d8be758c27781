"""The frames to fuse, from arrays or from files, read one at a time."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self, TypeVar

import cv2
import numpy as np

from afcore.errors import InputError
from afcore.imaging.planes import Pixels
from afcore.io.atomic import PathLike
from afcore.io.pictures import describe_pixels
from afcore.io.stack import Slice, Stack
from afcore.io.stack_reader import open_stack

MAX_FRAMES = 2000
LEAST_SIDE_PX = 8
MOST_SIDE_PX = 32_000  # OpenCV's warps count in 16 bits

Source = PathLike | Stack | Iterable[PathLike] | Iterable[Pixels]
Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the frames that it has done, and their total."""

_TYPES = ("uint8", "uint16", "float32", "float64")
_T = TypeVar("_T")


@dataclass(frozen=True)
class Frames:
    """Grey or RGB pictures of one size, with or without alpha, in order of focus."""

    read: Callable[[int], Pixels]
    names: tuple[str, ...]
    positions: tuple[float, ...]
    """Lens positions if they are known; otherwise they count the frames from 0."""
    shape: tuple[int, ...]
    stack: Stack | None = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        if not 2 <= len(self) <= MAX_FRAMES:
            raise InputError(f"fusion takes from 2 to {MAX_FRAMES:,} frames, not {len(self):,}")
        if not LEAST_SIDE_PX <= min(self.shape) <= max(self.shape) <= MOST_SIDE_PX:
            size, sides = f"{self.shape[1]}x{self.shape[0]}", f"{LEAST_SIDE_PX} to {MOST_SIDE_PX:,}"
            raise InputError(f"{self.names[0]} is {size}, but each side must be {sides} pixels")

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def of(cls, source: Source, progress: Progress | None = None) -> Self:
        """From a folder, a multi-page file, a list of files, an open stack or arrays."""
        if isinstance(source, Stack):
            return cls._of_stack(source, progress)
        items: list[object] = [source] if isinstance(source, str | os.PathLike) else list(source)
        paths = [item for item in items if isinstance(item, str | os.PathLike)]
        if paths and len(paths) == len(items):
            return cls._of_stack(open_stack(paths), progress)
        return cls._of_arrays([np.asarray(item) for item in items], progress)

    @classmethod
    def _of_stack(cls, stack: Stack, progress: Progress | None) -> Self:
        slices, alpha, grey = slices_to_fuse(stack), stack.has_alpha, bool(stack.channels)

        def read(number: int) -> Pixels:
            first, *others = slices[number].read(grey=grey, alpha=alpha and not grey)
            return cv2.addWeighted(first, 0.5, others[0], 0.5, 0) if others else first

        names, positions = zip(*((one.name, one.position) for one in slices), strict=True)
        return cls(read, names, positions, stack.shape, stack, progress)

    @classmethod
    def _of_arrays(cls, arrays: Sequence[Pixels], progress: Progress | None) -> Self:
        names = tuple(f"frame {number}" for number in range(len(arrays)))
        for name, array in zip(names, arrays, strict=True):
            if array.ndim < 2 or array.shape[2:] not in ((), (2,), (3,), (4,)):
                raise InputError(f"{name} has shape {array.shape}, which is not a picture's")
            if array.dtype.name not in _TYPES:
                raise InputError(f"{name} is {array.dtype}, but must be {', '.join(_TYPES)}")
            check_alike(name, describe_frame(array), names[0], describe_frame(arrays[0]))

        def read(number: int) -> Pixels:
            kind = arrays[number].dtype.name.replace("float64", "float32")
            return np.ascontiguousarray(arrays[number], kind)

        shape = arrays[0].shape[:2] if arrays else ()
        return cls(read, names, tuple(range(len(arrays))), shape, None, progress)

    def counted(self, stage: str, numbers: Sequence[int]) -> Iterator[int]:
        """The numbers, with progress reported as each is finished."""
        for done, number in enumerate(numbers, 1):
            yield number
            if self.progress:
                self.progress(stage, done, len(numbers))

    def each(
        self, stage: str, numbers: Sequence[int], work: Callable[[int], _T], workers: int = 1
    ) -> Iterator[tuple[int, _T]]:
        """Each number with the result of `work`, which runs up to `workers` frames ahead."""
        with ThreadPoolExecutor(workers) as pool:
            pending: deque[Future[_T]] = deque(pool.submit(work, n) for n in numbers[:workers])
            for place, number in enumerate(self.counted(stage, numbers), workers):
                pending[0].exception()  # wait first, or one more frame would be held
                pending.extend(pool.submit(work, n) for n in numbers[place : place + 1])
                yield number, pending.popleft().result()


def slices_to_fuse(stack: Stack) -> tuple[Slice, ...]:
    """A lone left and right are two frames: pairs are often named for the side that is sharp."""
    if len(stack) > 1:
        return stack.slices
    return tuple(Slice(page.path.name, n, (page,)) for n, page in enumerate(stack.slices[0].views))


def describe_frame(pixels: Pixels) -> str:
    """Size, type and channels, for `check_alike`."""
    layouts: dict[tuple[int, ...], str] = {
        (2,): " with alpha",
        (3,): " colour",
        (4,): " colour with alpha",
    }
    return describe_pixels(np.atleast_3d(pixels)[..., 0]) + layouts.get(pixels.shape[2:], "")


def check_alike(name: str, kind: str, first_name: str, first_kind: str) -> None:
    """Refuse a frame whose size, depth or colour is not the first one's."""
    if kind != first_kind:
        raise InputError(f"{name} is {kind}, but {first_name} is {first_kind}")
