"""The network for depth and deblurring, and its input."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from afcore.imaging.planes import Plane, shrunk, smoothed, strips
from afcore.io.atomic import PathLike
from afmodels.session import WEIGHTS, OnnxModel

KIND = "pair-1"
CELL_PX = 4
SHIFT_SCALES_PX = (1.0, 2.0, 4.0, 8.0)
FEATURES = 2 * CELL_PX**2 + 2 * len(SHIFT_SCALES_PX) + 1

_COARSEST_PX = 32
_TILE_PX, _MARGIN_PX = 512, 64
_HALF_CONFIDENCE_PX = 0.25

Box = tuple[slice, ...]


class Inputs(NamedTuple):
    """A pair, normalised for brightness and contrast."""

    pixels: Plane
    """The views' mean and their difference, stacked."""
    cells: Plane
    """At each scale a shift, then at each scale its evidence, then the contrast."""
    unit: Plane
    """The light that 1 stands for at each pixel."""


def normalised(left: Plane, right: Plane, mean_light: float) -> Inputs:
    """What the network sees of views whose sides are multiples of `CELL_PX`."""
    mean = (left + right) / 2
    level = np.maximum(smoothed(mean, 12), 0) + 0.02 * abs(mean_light) + 1e-12
    detail, difference = (mean - smoothed(mean, 12)) / level, (left - right) / level
    contrast = np.sqrt(smoothed(detail * detail, 12)) + 0.03
    difference -= smoothed(difference, 24) * (detail + 1)  # what is left of the imbalance

    shifts, evidence = [], []
    for scale in SHIFT_SCALES_PX:
        # A small shift makes the difference a multiple of the slope.
        slope = np.asarray(cv2.Sobel(smoothed(detail, scale), -1, 1, 0, ksize=1, scale=0.5))
        both, energy = (
            smoothed(shrunk(slope * plane, CELL_PX), 0.7 + scale / 3)
            for plane in (smoothed(difference, scale), slope)
        )
        shifts.append(np.clip(both / (energy + 1e-8), -16, 16) / 3)
        evidence.append(np.log(energy * scale**2 + 1e-8) / 4 + 2)
    cells = np.stack([*shifts, *evidence, np.log(shrunk(contrast, CELL_PX)) + 1.5])
    return Inputs(np.stack([detail, 2 * difference]) / contrast, cells, level * contrast)


class PairNetwork:
    """A `PairModel`: `depth(pair, model=PairNetwork())`, and likewise `deblur`."""

    def __init__(self, path: PathLike | None = None) -> None:
        self._model = OnnxModel(path or WEIGHTS / "pair.onnx", KIND)

    def disparity(self, left: Plane, right: Plane) -> tuple[Plane, Plane]:
        """Disparity in pixels, and confidence from 0 to 1."""
        disparity, confidence = np.empty_like(left), np.empty_like(left)
        for tile, inner, found, unit in self._tiles(left, right):
            sure = 1 / (1 + np.exp(2 * found[1].clip(-9, 9)) / _HALF_CONFIDENCE_PX**2)
            disparity[tile] = cv2.resize(found[0], unit.shape[::-1])[inner]
            confidence[tile] = cv2.resize(sure, unit.shape[::-1])[inner]
        return disparity, confidence

    def sharp(self, left: Plane, right: Plane) -> Plane:
        """The scene as it would be in focus."""
        sharp = (left + right) / 2
        for tile, inner, found, unit in self._tiles(left, right):
            sharp[tile] += (as_pixels(found[2:]) * unit)[inner]
        return sharp

    def _tiles(self, left: Plane, right: Plane) -> Iterator[tuple[Box, Box, Plane, Plane]]:
        """Each tile's place, valid part, output and unit."""
        for tile, _, inner, features, unit in feature_tiles(left, right):
            (found,) = self._model.run(features=features[None])
            yield tile, inner, found[0], unit


def feature_tiles(left: Plane, right: Plane) -> Iterator[tuple[Box, Box, Box, Plane, Plane]]:
    """Tiles bound the memory: each one's place, that with margins, valid part, features, unit."""
    mean_light = float(left.mean() + right.mean()) / 2
    for down, along in product(*(strips(side, _MARGIN_PX, _TILE_PX) for side in left.shape)):
        tile, padded, inner = zip(down, along, strict=True)
        pixels, cells, unit = normalised(whole(left[padded]), whole(right[padded]), mean_light)
        yield tile, padded, inner, np.concatenate([as_cells(pixels), cells]), unit


def whole(plane: Plane) -> Plane:
    """Mirrored at its far edges, to sides that the U-Net can halve at every level."""
    return np.pad(plane, [(0, -side % _COARSEST_PX) for side in plane.shape], "symmetric")


def as_cells(planes: Plane) -> Plane:
    """Stacked planes with a channel for each pixel of a cell."""
    rows, columns = (side // CELL_PX for side in planes.shape[1:])
    phases = planes.reshape(-1, rows, CELL_PX, columns, CELL_PX).transpose(0, 2, 4, 1, 3)
    return phases.reshape(-1, rows, columns)


def as_pixels(cells: Plane) -> Plane:
    """The one plane that `as_cells` would turn into these channels."""
    phases = cells.reshape(CELL_PX, CELL_PX, *cells.shape[1:]).transpose(2, 0, 3, 1)
    return phases.reshape(CELL_PX * cells.shape[1], -1)
