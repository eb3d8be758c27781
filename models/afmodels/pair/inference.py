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
            phases = found[2:].reshape(CELL_PX, CELL_PX, *found.shape[1:])
            sharp[tile] += (phases.transpose(2, 0, 3, 1).reshape(unit.shape) * unit)[inner]
        return sharp

    def _tiles(self, left: Plane, right: Plane) -> Iterator[tuple[Box, Box, Plane, Plane]]:
        """Tile to bound memory. Yields each tile's place, valid part, output and unit."""
        mean_light = float(left.mean() + right.mean()) / 2
        for down, along in product(*(strips(side, _MARGIN_PX, _TILE_PX) for side in left.shape)):
            tile, padded, inner = zip(down, along, strict=True)
            padding = [(0, -side % _COARSEST_PX) for side in left[padded].shape]
            first, second = (np.pad(view[padded], padding, "symmetric") for view in (left, right))
            pixels, cells, unit = normalised(first, second, mean_light)
            rows, columns = cells.shape[1:]
            phases = pixels.reshape(2, rows, CELL_PX, columns, CELL_PX).transpose(0, 2, 4, 1, 3)
            features = np.concatenate([phases.reshape(-1, rows, columns), cells])
            (found,) = self._model.run(features=features[None])
            yield tile, inner, found[0], unit
