"""Frames with an alpha channel: the last of two or four, not premultiplied."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from afcore.imaging.planes import Pixels, Plane, filled, in_type, shrunk

_FILL_CELL_PX = 4


class Layer(NamedTuple):
    """A frame's grey or RGB pixels, and its alpha in the same type if it has one."""

    colour: Pixels
    alpha: Pixels | None


def opaque(kind: np.dtype[Any]) -> float:
    """The alpha of an opaque pixel."""
    return 1.0 if kind.kind == "f" else float(np.iinfo(kind).max)


def split_alpha(pixels: Pixels) -> Layer:
    """Transparent pixels take the colour around them, so that filters find no edge there."""
    if pixels.shape[2:] not in ((2,), (4,)):
        return Layer(pixels, None)
    alpha = pixels[..., -1].clip(0, opaque(pixels.dtype)).astype(pixels.dtype, copy=False)
    is_grey = pixels.shape[2] == 2
    colour = pixels[..., 0].copy() if is_grey else cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)
    if not alpha.all():
        _fill_holes(colour, alpha == 0)
    return Layer(colour, alpha)


def join_alpha(layer: Layer) -> Pixels:
    """One array, which is black where it is transparent."""
    if layer.alpha is None:
        return layer.colour
    pixels = np.dstack([layer.colour, layer.alpha])
    pixels[layer.alpha == 0] = 0
    return pixels


def cell_opacity(alpha: Pixels, cell: int) -> Plane:
    """From 0 to 1, and 0 for a cell whose focus value would read a transparent pixel."""
    holes = cv2.dilate(shrunk((alpha == 0) * np.uint8(255), 2), np.ones((3, 3), np.uint8))
    touched = shrunk((holes > 0).astype(np.float32), cell // 2) > 0
    return np.asarray(shrunk(alpha, cell) * ~touched / opaque(alpha.dtype), np.float32)


def _fill_holes(colour: Pixels, holes: Pixels) -> None:
    colour[holes] = 0
    whole = shrunk(holes * np.uint8(255), _FILL_CELL_PX) == 0
    coarse = shrunk(colour, _FILL_CELL_PX).astype(np.float32)
    planes = [filled(np.asarray(plane), whole.astype(np.float32)) for plane in cv2.split(coarse)]
    around = cv2.resize(in_type(cv2.merge(planes), colour.dtype), colour.shape[1::-1])
    cv2.copyTo(around, holes.view(np.uint8), colour)
