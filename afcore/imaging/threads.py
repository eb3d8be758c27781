"""Sharing blocks of a picture between the cores that OpenCV may use."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import cv2
from threadpoolctl import threadpool_limits

Block = TypeVar("Block")
Result = TypeVar("Result")

_MOST_THREADS = 8


@contextmanager
def serial_algebra() -> Iterator[None]:
    """Keep BLAS on one thread. On small matrices its own threads spin, and starve ours."""
    with threadpool_limits(1, "blas"):
        yield


def in_parallel(work: Callable[[Block], Result], blocks: Iterable[Block]) -> list[Result]:
    """The result of `work` for each block, in order."""
    with ThreadPoolExecutor(min(max(cv2.getNumThreads(), 1), _MOST_THREADS)) as pool:
        return list(pool.map(work, blocks))
