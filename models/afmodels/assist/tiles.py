"""A pair and its pattern, cut into tiles as the network takes them."""

import math
from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

import cv2
import numpy as np

from afcore.errors import InputError
from afcore.frame import Floats, Pixels, check_pixels

CELL_PX = 4
"""The side of a cell of the confidence volume."""
LEVEL_PX = 2
"""The disparity between its levels."""
BLOCK_PX = 32
"""The network takes widths and ranges of disparity in multiples of this."""
MEAN_BRIGHTNESS = 0.25
"""Each of its inputs is scaled to this mean."""

_LARGEST_TILE_PX, _MARGIN_PX = (256, 896), (16, BLOCK_PX)
_MOST_VOLUME_ENTRIES = 1_200_000
"""Cells times levels in a tile, margins aside. The network needs about 100 bytes for each."""


class Span(NamedTuple):
    """A tile along one axis."""

    seen: slice
    """With its margins, and any padding beyond the picture."""
    own: slice
    """The part of the picture that it answers for."""

    @property
    def kept(self) -> slice:
        """`own` within `seen`."""
        return slice(self.own.start - self.seen.start, self.own.stop - self.seen.start)


def tiles(shape: tuple[int, ...], reach: int) -> Iterator[tuple[Span, Span]]:
    """Bands of even tiles. A wider search gets smaller ones, so that memory stays the same."""
    rows, columns = _LARGEST_TILE_PX
    area = _MOST_VOLUME_ENTRIES * CELL_PX**2 * LEVEL_PX / reach
    if area < rows * columns:
        rows = min(rows, round(math.sqrt(area / 2)))
        columns = round(area / rows)
    return product(
        _spans(shape[0], rows, _MARGIN_PX[0], CELL_PX),
        _spans(shape[1], columns, _MARGIN_PX[1], BLOCK_PX),
    )


class NetworkViews:
    """The left picture, the right one and the pattern, scaled only as each part is asked for."""

    def __init__(self, left: Pixels, right: Pixels, pattern: Pixels | None, reach: int) -> None:
        self._reach = reach
        self._pictures = [
            (pixels, _gain(f"the {name} picture", pixels, left.size))
            for name, pixels in (("left", left), ("right", right))
        ]
        self._pattern = None
        if pattern is not None:
            check_pixels("the pattern", pattern)
            self._corner = top, start = (np.array(pattern.shape) - left.shape) / 2
            in_view = pattern[max(int(top), 0) :, max(int(start), 0) :]
            gain = _gain("the pattern", in_view[: left.shape[0], : left.shape[1]], left.size)
            self._pattern = np.ascontiguousarray(pattern, np.float32), gain

    def part(self, rows: slice, columns: slice) -> Floats:
        """(3, rows, reach + columns). The pictures' edges repeat, and the pattern ends in black."""
        columns = slice(columns.start - self._reach, columns.stop)
        views = np.zeros((3, rows.stop - rows.start, columns.stop - columns.start), np.float32)
        for view, (pixels, gain) in zip(views, self._pictures, strict=False):
            np.multiply(cut(pixels, rows, columns), gain, view)
        if self._pattern:
            pattern, gain = self._pattern
            top, start = self._corner + np.array([rows.start, columns.start])
            shift = np.array([[1, 0, -start], [0, 1, -top]])
            views[2] = gain * cv2.warpAffine(pattern, shift, views.shape[:0:-1])
        if not np.isfinite(views[2]).all():
            raise InputError("the pattern holds values that are not finite")
        return np.maximum(views, 0, out=views)


def cut(plane: Pixels, rows: slice, columns: slice) -> Floats:
    """That part of a plane, whose edges repeat where it reaches beyond them."""
    inside = plane[max(rows.start, 0) : rows.stop, max(columns.start, 0) : columns.stop]
    beyond = [
        (max(-span.start, 0), max(span.stop - side, 0))
        for span, side in zip((rows, columns), plane.shape, strict=True)
    ]
    return np.pad(np.asarray(inside, np.float32), beyond, "edge")


def rounded_up(number: int, step: int) -> int:
    """The first multiple of `step` that is not less."""
    return -(-number // step) * step


def _gain(name: str, pixels: Pixels, count: int) -> np.float32:
    """What brings `count` pixels, of which these hold all the light, to the network's mean."""
    mean = float(np.maximum(pixels, 0).sum(dtype=np.float64)) / count
    if not math.isfinite(mean):
        raise InputError(f"{name} holds values that are not finite")
    return np.float32(MEAN_BRIGHTNESS / mean if mean > 1e-30 else 0)


def _spans(side: int, most: int, margin: int, step: int) -> Iterator[Span]:
    count = math.ceil(side / most)
    cuts = [min(rounded_up(side * n // count, margin), side) for n in range(count + 1)]
    for start, stop in pairwise(cuts):
        seen = slice(max(start - margin, 0), rounded_up(min(stop + margin, side), step))
        yield Span(seen, slice(start, stop))
