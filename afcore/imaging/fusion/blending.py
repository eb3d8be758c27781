"""The weighted sum of the frames, touching only the tiles where each one counts."""

from collections.abc import Iterable, Iterator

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
    strips,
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
    """The weighted mean so far. That of 8-bit pixels is kept in fixed point, to save memory."""

    def __init__(self, like: Layer) -> None:
        self.kind = like.colour.dtype
        self._unit, self._depth = (256, cv2.CV_16U) if self.kind == np.uint8 else (1, cv2.CV_32F)
        self._mean = np.zeros(like.colour.shape, np.uint16 if self._unit > 1 else np.float32)
        self._weight = np.zeros(self._mean.shape[:2], np.float32)  # untouched without alpha

    def add(self, box: Box, part: Pixels, share: Plane) -> None:
        """For shares that will add up to 1."""
        term = cv2.multiply(part, _per_channel(share, part), scale=self._unit, dtype=self._depth)
        cv2.add(self._mean[box], term, self._mean[box])

    def mix(self, box: Box, part: Pixels, weight: Plane) -> None:
        """For weights whose sum is not known."""
        self._weight[box] += weight
        share = _per_channel(weight / (self._weight[box] + 1e-30), part)
        mean = self._mean[box] * (1 - share) + part * share * self._unit
        self._mean[box] = in_type(mean, self._mean.dtype)

    def __getitem__(self, rows: slice) -> Plane:
        return np.asarray(self._mean[rows] * np.float32(1 / self._unit))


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
        canvas = canvas or _Canvas(layer)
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
        shape = layer.colour.shape
        del layer

    assert canvas
    picture = np.empty(shape, canvas.kind)
    is_resampled = any(placement.is_moved for placement in placements)
    for rows, padded, inner in strips(len(picture), margin=1):
        values = canvas[padded]
        if is_resampled:  # that costs a little of the finest detail; put back what is not noise
            share = warped(confidence, shifted(to_cell, 0, padded.start), values.shape)
            if most_alpha is not None:
                share *= cv2.erode(most_alpha[padded], np.ones((3, 3), np.uint8)) > 0
            values -= cv2.Laplacian(values, -1, scale=_RESTORED_DETAIL) * _per_channel(
                share, values
            )
        picture[rows] = in_type(values[inner], canvas.kind)
    return Layer(picture, most_alpha)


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
