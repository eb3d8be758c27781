"""The weighted sum of the frames, touching only the tiles where each one counts."""

from collections.abc import Callable, Iterable, Iterator

import cv2
import numpy as np

from afcore.imaging.fusion.alpha import Layer
from afcore.imaging.fusion.exposure import toned
from afcore.imaging.fusion.registration import Placement
from afcore.imaging.fusion.weights import Weights
from afcore.imaging.planes import (
    Pixels,
    Plane,
    block_to_pixel,
    covered,
    in_type,
    shifted,
    warped,
)

_TILE_PX = 64
_RESTORED_DETAIL = 0.05
_RESERVE_SHARE = np.float32(1e-4)

Box = tuple[slice, slice]


def placed(pixels: Pixels, placement: Placement, box: Box) -> Pixels:
    """Part of a frame in the reference's geometry and exposure."""
    part = pixels[box]
    if placement.is_moved:
        matrix = shifted(placement.matrix, box[1].start, box[0].start)
        part = warped(pixels, matrix, part.shape, cv2.INTER_CUBIC)
    return toned(part, placement.tone)


def placed_alpha(alpha: Pixels, placement: Placement) -> Pixels:
    """A frame's alpha in the reference's geometry. It is transparent past its borders."""
    if not placement.is_moved:
        return alpha
    return np.asarray(
        warped(alpha, placement.matrix, alpha.shape) * covered(placement.matrix, alpha.shape)
    )


class _Canvas:
    """The weighted mean so far. That of 8-bit pixels is kept in fixed point, to save memory.

    It is held in bands, a row of tiles each, which fit the memory that the decision has freed.
    """

    def __init__(self, like: Layer, cell: int) -> None:
        self._shape, self._kind = like.colour.shape, like.colour.dtype
        self._unit, self._depth = (256, cv2.CV_16U) if self._kind == "u1" else (1, cv2.CV_32F)
        rows, *across = self._shape
        self._tops = range(0, rows // cell * cell, _TILE_PX)
        heights, kind = np.diff([*self._tops, rows]), "u2" if self._unit > 1 else "f4"
        self._means = [np.zeros((height, *across), kind) for height in heights]
        if like.alpha is not None:
            self._weights = [np.zeros((height, across[0]), np.float32) for height in heights]

    def add(self, box: Box, part: Pixels, share: Plane) -> None:
        """For shares that will add up to 1."""
        mean = self._means[box[0].start // _TILE_PX][:, box[1]]
        term = cv2.multiply(part, _per_channel(share, part), scale=self._unit, dtype=self._depth)
        cv2.add(mean, term, mean)

    def mix(self, box: Box, part: Pixels, weight: Plane) -> None:
        """For weights whose sum is not known."""
        band = box[0].start // _TILE_PX
        mean, total = self._means[band][:, box[1]], self._weights[band][:, box[1]]
        total += weight
        share = _per_channel(weight / (total + 1e-30), part)
        mean[...] = in_type(mean * (1 - share) + part * share * self._unit, mean.dtype)

    def picture(self, sharpening: Callable[[slice], Plane] | None) -> Pixels:
        """`sharpening` gives the share of the Laplacian to subtract in some rows."""
        picture, means = np.empty(self._shape, self._kind), self._means
        for number, (top, mean) in enumerate(zip(self._tops, means, strict=True)):
            above = means[number - 1][-1:] if number else mean[1:2]
            below = means[number + 1][:1] if number + 1 < len(means) else mean[-2:-1]
            padded = np.concatenate([above, mean, below]) * np.float32(1 / self._unit)
            rows, values = slice(top, top + len(mean)), padded[1:-1]
            if sharpening:
                values -= cv2.Laplacian(padded, -1)[1:-1] * _per_channel(sharpening(rows), values)
            picture[rows] = in_type(values, self._kind)
        return picture


def blend(
    layers: Iterable[tuple[int, Layer]],
    cell: int,
    placements: list[Placement],
    weights: Weights,
    confidence: Plane,
    is_unseen: Pixels,
) -> Layer:
    """If no frame is moved, pixels where one frame alone counts are copied exactly."""
    to_cell = np.linalg.inv(block_to_pixel(cell))
    canvas, most_alpha = None, None
    for number, layer in layers:
        canvas = canvas or _Canvas(layer, cell)
        weight, alpha = weights(number), None
        if layer.alpha is not None:
            alpha = placed_alpha(layer.alpha, placements[number])
            most_alpha = alpha if most_alpha is None else np.maximum(most_alpha, alpha)
            # Along the edge of a matte, a pixel may be in none of the frames chosen for its cell.
            weight = weight + _RESERVE_SHARE * is_unseen
        for box in _boxes(weight, cell):
            part = placed(layer.colour, placements[number], box).astype(np.float32)
            share = warped(weight, shifted(to_cell, box[1].start, box[0].start), part.shape)
            if alpha is None:
                canvas.add(box, part, share)
            else:
                canvas.mix(box, part, share * alpha[box])
        columns = layer.colour.shape[1]
        del layer

    # A transparent neighbour has no colour to sharpen against.
    inner = None if most_alpha is None else cv2.erode(most_alpha, np.ones((3, 3), np.uint8))

    def sharpening(rows: slice) -> Plane:
        """Resampling costs a little of the finest detail. Put back what is not noise."""
        to_rows = shifted(to_cell, 0, rows.start)
        share = _RESTORED_DETAIL * warped(confidence, to_rows, (rows.stop - rows.start, columns))
        return np.asarray(share if inner is None else share * (inner[rows] > 0))

    assert canvas
    is_resampled = any(placement.is_moved for placement in placements)
    return Layer(canvas.picture(sharpening if is_resampled else None), most_alpha)


def _per_channel(plane: Plane, like: Pixels) -> Pixels:
    return cv2.merge([plane] * like[0, 0].size)


def _boxes(weight: Plane, cell: int) -> Iterator[Box]:
    """Runs of tiles, in pixels, that hold all of the weight."""
    side = _TILE_PX // cell
    reached = cv2.dilate((weight > 0).view(np.uint8), np.ones((3, 3), np.uint8))
    rows, columns = weight.shape
    bands = np.array([reached[row : row + side].max(axis=0) for row in range(0, rows, side)])
    used = np.maximum.reduceat(bands, np.arange(0, columns, side), axis=1)
    ends = np.argwhere(np.diff(used, prepend=0, append=0)).reshape(-1, 4) * side
    for top, left, _, right in ends.tolist():
        yield _span(top, top + side, rows, cell), _span(left, right, columns, cell)


def _span(start: int, stop: int, cells: int, cell: int) -> slice:
    """The last tile takes the pixels that fill no whole cell."""
    return slice(start * cell, stop * cell if stop < cells else None)
