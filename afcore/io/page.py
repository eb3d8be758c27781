"""A picture in a file, as its header describes it."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

MAX_PAGES = 20_000
RESULT_MARK = "afcore result"
"""The Software tag of a picture that afcore computed, which keeps it out of later stacks."""

_WARNINGS_LOCK = threading.Lock()


@dataclass(frozen=True)
class Scale:
    """A microscope's calibration. Units are lengths as the file spells them, such as `um`."""

    unit: str
    pixel_size: tuple[float, float] | None
    """Width and height, in `unit`."""
    z_unit: str
    z_step: float | None


@dataclass(frozen=True)
class Page:
    """One picture in a file, as its header describes it."""

    path: Path
    number: int | None
    """Its place in a file of several, from 0; None if it is alone."""
    stored_shape: tuple[int, int]
    orientation: int = 1
    """EXIF's code for the turn or flip that sets it upright."""
    lens_position: float | None = None
    has_alpha: bool = False
    is_result: bool = False
    """Whether afcore computed it from other pictures."""
    scale: Scale | None = None
    z_index: int | None = None
    """Its place on the z axis, if the file declares one."""
    channels: tuple["Page", ...] = ()
    """A slice of a multi-channel file has one plain page for each channel."""
    note: str | None = None
    """What the user should be told about its file."""
    offset: int = 0
    """Where a TIFF page's header lies, so that reading it need not walk the pages before."""
    data_offset: int | None = None
    """Where its pixels lie, if it shares another page's header."""
    sample: int | None = None
    """Which of each pixel's values it is, if channels are interleaved."""

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns when upright."""
        rows, columns = self.stored_shape
        return (columns, rows) if self.orientation in (5, 6, 7, 8) else (rows, columns)

    def __str__(self) -> str:
        return str(self.path) + ("" if self.number is None else f", page {self.number + 1}")


class Format(NamedTuple):
    """How to list a file's pages, and decode one. `decode` may use its hint that grey is wanted.

    It returns grey or RGB, followed by alpha if the page has it.
    """

    pages: Callable[[Path], Iterator[Page]]
    decode: Callable[[Page, bool], NDArray[Any]]


@contextmanager
def without_warnings() -> Iterator[None]:
    """Pillow warns of sizes, for which we have a limit of our own, and of tags that it skips."""
    # Threads that overlapped here would leave the whole program's warnings off.
    with _WARNINGS_LOCK, warnings.catch_warnings(action="ignore"):
        yield
