"""A focal stack: pictures of one scene at known lens positions, read one at a time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from afcore.errors import InputError
from afcore.io.pictures import Page, read_pair, read_picture

DIOPTRES = "dioptres"

Views = tuple[NDArray[Any], ...]
"""One plain picture, or a left and a right view."""


@dataclass(frozen=True)
class Slice:
    """One exposure of a stack."""

    name: str
    """Its file below the stack's folder; the left one of a pair."""
    position: float
    views: tuple[Page, ...]

    def read(self, *, grey: bool = False, alpha: bool = False) -> Views:
        """Decode it, as `read_picture` does."""
        if len(self.views) == 2:
            return read_pair(*self.views, grey=grey, alpha=alpha)
        return (read_picture(self.views[0], grey=grey, alpha=alpha),)


@dataclass(frozen=True)
class Stack:
    """Slices of one size, by rising lens position. It holds no pixels."""

    slices: tuple[Slice, ...]
    positions_from: str | None = None
    """`metadata` or a table's name. If None, positions only count the slices in name order."""
    notes: tuple[str, ...] = ()
    """What the user should be told, such as each picture that was left out."""
    tables: tuple[Path, ...] = ()
    unit: str | None = None
    """That of the positions, if it is declared: `dioptres`, or a length such as `um`."""

    def __post_init__(self) -> None:
        pages = [page for one in self.slices for page in one.views]
        (usual, _), *_ = Counter(page.shape for page in pages).most_common(1)
        for page in pages:
            if page.shape != usual:
                size, others = (f"{columns}x{rows}" for rows, columns in (page.shape, usual))
                raise InputError(f"{page} is {size}, but the other pictures are {others}")
            if len(page.channels) != len(pages[0].channels):
                raise InputError(f"{page} and {pages[0]} differ in their number of channels")

    def __len__(self) -> int:
        return len(self.slices)

    @property
    def positions(self) -> tuple[float, ...]:
        """The lens position of each slice."""
        return tuple(one.position for one in self.slices)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns of every picture."""
        return self.slices[0].views[0].shape

    @property
    def is_dual_pixel(self) -> bool:
        """Whether each slice has a left and a right view."""
        return len(self.slices[0].views) == 2

    @property
    def in_dioptres(self) -> bool:
        """Whether the positions are declared as dioptres, or as distances that give them."""
        return self.unit == DIOPTRES

    @property
    def has_alpha(self) -> bool:
        """Whether any picture has an alpha channel."""
        return any(page.has_alpha for one in self.slices for page in one.views)

    @property
    def channels(self) -> tuple["Stack", ...]:
        """A plain stack for each of a microscope's channels; nothing if there is only one."""

        def channel_of(one: Slice, number: int) -> Slice:
            return replace(one, views=tuple(page.channels[number] for page in one.views))

        return tuple(
            replace(self, slices=tuple(channel_of(one, number) for one in self.slices))
            for number in range(len(self.slices[0].views[0].channels))
        )

    @property
    def files(self) -> set[Path]:
        """Every file that it is read from."""
        return {page.path for one in self.slices for page in one.views} | set(self.tables)

    def check_types(self, types: Sequence[object]) -> None:
        """Refuse slices of mixed bit depth, given each one's pixel type."""
        usual = Counter(types).most_common(1)[0][0]
        for one, found in zip(self.slices, types, strict=True):
            if found != usual:
                raise InputError(f"{one.views[0]} is {found}, but the other pictures are {usual}")
