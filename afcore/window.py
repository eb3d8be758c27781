"""The part of the frame to focus on."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

from afcore.errors import InputError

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

    def following(self, zoom: float) -> "Window":
        """Moved to stay on its content when the picture grows by `zoom` about its centre."""
        x, y = (
            min(max(start + (start + size / 2 - 0.5) * (zoom - 1), 0.0), 1 - size)
            for start, size in ((self.x, self.width), (self.y, self.height))
        )
        return self if zoom == 1 else Window(x, y, self.width, self.height)

    def overlap(self, other: "Window") -> float:
        """The area that both cover, as a share of the larger one's."""
        width = min(self.x + self.width, other.x + other.width) - max(self.x, other.x)
        height = min(self.y + self.height, other.y + other.height) - max(self.y, other.y)
        larger = max(self.width * self.height, other.width * other.height)
        return max(width, 0.0) * max(height, 0.0) / larger


WHOLE_FRAME = Window(0.0, 0.0, 1.0, 1.0)


def _span(start: float, length: float, size: int, least: int) -> slice:
    count = min(size, max(least, round(length * size)))
    first = math.floor((start + length / 2) * size - count / 2 + 0.5)
    first = min(max(first, 0), size - count)
    return slice(first, first + count)
