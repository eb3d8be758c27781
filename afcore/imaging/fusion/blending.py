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
    total: Plane = np.empty(0, np.float32)
    for number, pixels in frames.each("blending", survey.order, frames.read):
        if not total.size:
            total, kind = np.zeros(pixels.shape, np.float32), pixels.dtype
        weight = weights[number]
        for box in _boxes(weight, survey.cell):
            part = placed(pixels, placements[number], box).astype(np.float32)
            share = _shares(weight, shifted(to_cell, box[1].start, box[0].start), part)
            cv2.accumulateProduct(part, share, total[box])
        del pixels
    if not any(placement.is_moved for placement in placements):
        return in_type(total, kind)

    # Resampling costs a little of the finest detail. It is put back where it is not noise.
    picture = np.empty(total.shape, kind)
    for rows, padded, inner in strips(len(total), margin=1):
        curvature = cv2.Laplacian(total[padded], -1, scale=-_RESTORED_DETAIL)[inner]
        share = _shares(weights.confidence, shifted(to_cell, 0, rows.start), curvature)
        picture[rows] = in_type(total[rows] + curvature * share, kind)
    return picture


def _shares(cells: Plane, to_cell: Matrix, like: Pixels) -> Pixels:
    """A plane of cells at the size of `like`, for each of its channels."""
    return cv2.merge([warped(cells, to_cell, like.shape)] * like[0, 0].size)


def _boxes(weight: Plane, cell: int) -> Iterator[Box]:
    """Runs of tiles, in pixels, that hold all of the weight."""
    side = _TILE_PX // cell
    reached = cv2.dilate((weight > 0).view(np.uint8), np.ones((3, 3), np.uint8))
    rows, columns = (np.arange(0, n, side) for n in weight.shape)
    for row in rows.tolist():
        used = np.maximum.reduceat(reached[row : row + side].max(axis=0), columns)
        ends = np.flatnonzero(np.diff(used, prepend=0, append=0)).reshape(-1, 2) * side
        for left, right in ends.tolist():
            yield _span(row, row + side, len(weight), cell), _span(left, right, len(weight.T), cell)


def _span(start: int, stop: int, cells: int, cell: int) -> slice:
    """The last tile takes the pixels that fill no whole cell."""
    return slice(start * cell, stop * cell if stop < cells else None)
