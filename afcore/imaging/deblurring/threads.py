"""Sharing blocks of a picture between the cores that OpenCV may use."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import cv2

Block = TypeVar("Block")
Result = TypeVar("Result")

_MOST_THREADS = 8


def in_parallel(work: Callable[[Block], Result], blocks: Iterable[Block]) -> list[Result]:
    """The result of `work` for each block, in order."""
    with ThreadPoolExecutor(min(max(cv2.getNumThreads(), 1), _MOST_THREADS)) as pool:
        return list(pool.map(work, blocks))
