"""The part of the frame to focus on."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from afcore.checks import check_number
from afcore.errors import InputError

MAX_WINDOWS = 10

_ROUNDING = 1e-6
_DEFAULT_LEAST_PX = 256


class Window(NamedTuple):
    """A rectangle, as shares of the frame from its top left corner."""

    x: float
    y: float
    width: float
    height: float

    @classmethod
    def checked(cls, values: Sequence[float]) -> Self:
        """Build a window from four numbers, refusing one that is empty or leaves the frame."""
        try:
            x, y, width, height = (float(value) for value in values)
        except (TypeError, ValueError):
            raise InputError(f"window must be x, y, width, height, not {values!r}") from None
        if not (width > 0 and height > 0):
            raise InputError(f"window {(x, y, width, height)} is empty")
        if not (min(x, y) >= -_ROUNDING and max(x + width, y + height) <= 1 + _ROUNDING):
            raise InputError(
                f"window {(x, y, width, height)} leaves the frame: give shares from 0 to 1"
            )
        return cls(x, y, width, height)

    @classmethod
    def centre(cls, shape: tuple[int, ...] | None = None) -> Self:
        """The middle half each way, or more of a picture so small that it needs the pixels."""
        height, width = (min(1.0, max(0.5, _DEFAULT_LEAST_PX / n)) for n in shape or (1e9, 1e9))
        return cls((1 - width) / 2, (1 - height) / 2, width, height)

    def slices(self, shape: tuple[int, ...], least: int = 1) -> tuple[slice, slice]:
        """The rows and columns of an array that it covers, grown to at least `least` each way."""
        return (
            _span(self.y, self.height, shape[0], least),
            _span(self.x, self.width, shape[1], least),
        )

    @property
    def middle(self) -> tuple[float, float]:
        """Its centre's x and y."""
        return self.x + self.width / 2, self.y + self.height / 2

    def shifted(self, shift: Iterable[float]) -> "Window":
        """Moved right and down, as far as the frame allows."""
        x, y = (
            max(min(start + float(step), 1 - size), 0.0)
            for start, size, step in zip(self[:2], self[2:], shift, strict=True)
        )
        return Window(x, y, self.width, self.height)

    def following(self, zoom: float) -> "Window":
        """Moved to stay on its content when the picture grows by `zoom` about its centre."""
        return self if zoom == 1 else self.shifted((at - 0.5) * (zoom - 1) for at in self.middle)

    def overlap(self, other: "Window") -> float:
        """The area that both cover, as a share of the larger one's."""
        width = min(self.x + self.width, other.x + other.width) - max(self.x, other.x)
        height = min(self.y + self.height, other.y + other.height) - max(self.y, other.y)
        larger = max(self.width * self.height, other.width * other.height)
        return max(width, 0.0) * max(height, 0.0) / larger


WHOLE_FRAME = Window(0.0, 0.0, 1.0, 1.0)


class WeightedWindow(NamedTuple):
    """One of several windows, and how much it counts."""

    x: float
    y: float
    width: float
    height: float
    weight: float = 1.0

    @property
    def window(self) -> Window:
        """Its rectangle."""
        return Window(*self[:4])


def check_windows(values: Iterable[Sequence[float]]) -> tuple[WeightedWindow, ...]:
    """Windows from four numbers each and an optional weight. Those of weight 0 are left out."""
    try:
        rows = [tuple(row) for row in values]
    except TypeError:
        raise InputError(f"windows must be a list of x, y, width, height: {values!r}") from None
    if len(rows) > MAX_WINDOWS:
        raise InputError(f"there are {len(rows)} windows; the limit is {MAX_WINDOWS}")
    windows = [
        WeightedWindow(*Window.checked(row[:4]), check_number("a window's weight", row[4], 0))
        if len(row) == 5
        else WeightedWindow(*Window.checked(row))
        for row in rows
    ]
    if windows and not any(each.weight for each in windows):
        raise InputError("every window has a weight of 0")
    return tuple(each for each in windows if each.weight)


def _span(start: float, length: float, size: int, least: int) -> slice:
    count = min(size, max(least, round(length * size)))
    first = math.floor((start + length / 2) * size - count / 2 + 0.5)
    first = min(max(first, 0), size - count)
    return slice(first, first + count)
