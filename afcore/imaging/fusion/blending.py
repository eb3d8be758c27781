"""The weighted sum of the frames, touching only the tiles where each one counts."""

from collections.abc import Iterator

import cv2
import numpy as np

from afcore.imaging.fusion.decision import Weights
from afcore.imaging.fusion.exposure import toned
from afcore.imaging.fusion.frames import Frames
from afcore.imaging.fusion.registration import Placement
from afcore.imaging.fusion.survey import Survey
from afcore.imaging.planes import Pixels, Plane, block_to_pixel, in_type, shifted, warped

_TILE_PX = 64

Box = tuple[slice, slice]


def placed(pixels: Pixels, placement: Placement, box: Box) -> Pixels:
    """Part of a frame in the reference's geometry and exposure."""
    part = pixels[box]
    if placement.is_moved:
        matrix = shifted(placement.matrix, box[1].start, box[0].start)
        part = warped(pixels, matrix, part.shape, cv2.INTER_CUBIC)
    return toned(part, placement.tone)


def blend(frames: Frames, survey: Survey, placements: list[Placement], weights: Weights) -> Pixels:
    """Where one frame alone counts, and is not moved, its pixels are copied exactly."""
    to_cell = np.linalg.inv(block_to_pixel(survey.cell))
    total = np.empty(0, np.float32)
    for number, pixels in frames.each("blending", survey.order, frames.read):
        if not total.size:
            total, kind = np.zeros(pixels.shape, np.float32), pixels.dtype
        weight = weights[number]
        for box in _boxes(weight, survey.cell):
            part = placed(pixels, placements[number], box).astype(np.float32)
            share = warped(weight, shifted(to_cell, box[1].start, box[0].start), part.shape)
            cv2.accumulateProduct(part, cv2.merge([share] * len(part[0, 0].flat)), total[box])
        del pixels
    return in_type(total, kind)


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
