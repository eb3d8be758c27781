"""The weighted sum of the frames, touching only the tiles where each one counts."""

from collections.abc import Iterator

import cv2
import numpy as np

from afcore.imaging.fusion.decision import Weights
from afcore.imaging.fusion.exposure import toned
from afcore.imaging.fusion.frames import Frames
from afcore.imaging.fusion.registration import Placement
from afcore.imaging.fusion.survey import Survey
from afcore.imaging.planes import (
    Matrix,
    Pixels,
    Plane,
    block_to_pixel,
    in_type,
    shifted,
    strips,
    warped,
)

_TILE_PX = 64
_RESTORED_DETAIL = 0.05

Box = tuple[slice, slice]


def placed(pixels: Pixels, placement: Placement, box: Box) -> Pixels:
    """Part of a frame in the reference's geometry and exposure."""
    part = pixels[box]
    if placement.is_moved:
        matrix = shifted(placement.matrix, box[1].start, box[0].start)
        part = warped(pixels, matrix, part.shape, cv2.INTER_CUBIC)
    return toned(part, placement.tone)


def blend(frames: Frames, survey: Survey, placements: list[Placement], weights: Weights) -> Pixels:
    """If no frame is moved, pixels where one frame alone counts are copied exactly."""
    to_cell = np.linalg.inv(block_to_pixel(survey.cell))
    total: Pixels = np.empty(0)
    for number, pixels in frames.each("blending", survey.order, frames.read):
        if not total.size:
            kind = pixels.dtype
            # Sums of 8-bit pixels are kept in fixed point, in half the memory of floats.
            unit, depth = (256, cv2.CV_16U) if kind == np.uint8 else (1, cv2.CV_32F)
            total = np.zeros(pixels.shape, np.uint16 if kind == np.uint8 else np.float32)
        weight = weights[number]
        for box in _boxes(weight, survey.cell):
            part = placed(pixels, placements[number], box).astype(np.float32)
            share = _shares(weight, shifted(to_cell, box[1].start, box[0].start), part)
            cv2.add(total[box], cv2.multiply(part, share, scale=unit, dtype=depth), total[box])
        del pixels

    picture = np.empty(total.shape, kind)
    is_resampled = any(placement.is_moved for placement in placements)
    for rows, padded, inner in strips(len(total), margin=1):
        values = total[padded] * np.float32(1 / unit)
        if is_resampled:  # that costs a little of the finest detail; put back what is not noise
            share = _shares(weights.confidence, shifted(to_cell, 0, padded.start), values)
            values -= cv2.Laplacian(values, -1, scale=_RESTORED_DETAIL) * share
        picture[rows] = in_type(values[inner], kind)
    return picture


def _shares(cells: Plane, to_cell: Matrix, like: Pixels) -> Pixels:
    """A plane of cells at the size of `like`, for each of its channels."""
    return cv2.merge([warped(cells, to_cell, like.shape)] * like[0, 0].size)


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
