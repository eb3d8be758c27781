"""Real dual-pixel pairs with a depth for each tile."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from afcore.frame import Floats, Frame
from afcore.io.pair_sets import find_pair_scenes
from afcore.io.pictures import read_pair, read_picture
from afcore.profile import CameraProfile

CANON = CameraProfile(
    focal_length_mm=50,
    f_number=4,
    pixel_pitch_um=46.9,
    white_level=255,
    lens_range=(0.0, 2.5),
    disparity_per_dioptre=-1.5,
)
PIXEL_4 = CameraProfile(
    focal_length_mm=4.38,
    f_number=1.73,
    pixel_pitch_um=2.8,
    black_level=1024,
    white_level=16383,
    lens_range=(0.0, 10.0),
    disparity_per_dioptre=0.95,  # the measured kernels' 0.24 of the blur
)

_CANON_FOCUS_DIOPTRES = 1.0
_PIXEL_4_TRUTH = np.s_[252:1260, 336:1680]
_LEAST_KNOWN_SHARE = 0.7


class RealPair(NamedTuple):
    """A pair, and the median truth of each tile: NaN where too little of it is known."""

    frame: Frame
    truth: Floats


def canon_pairs(data: Path, tile_px: int) -> Iterator[RealPair]:
    """The Canon R6 II's scenes (He et al. 2025). The truth is defocus in dioptres."""
    for scene in find_pair_scenes(data / "canon-r6"):
        left, right = read_pair(*scene.views, grey=True)
        truth = _tile_medians(scene.read_depth(left.shape, 0), tile_px) - _CANON_FOCUS_DIOPTRES
        yield RealPair(Frame(0, 0, _CANON_FOCUS_DIOPTRES, left, right), truth)


def pixel_4_pairs(data: Path, tile_px: int) -> Iterator[RealPair]:
    """The Pixel 4's (Xin et al. 2021). The truth is known only up to a gain and an offset."""
    for path in sorted((data / "pixel4" / "gt_defocus_map").glob("*.png")):
        names = (path.name.replace("gt", side) for side in ("left", "right"))
        truth = _tile_medians(read_picture(path, grey=True) / 255, tile_px)
        rows, columns = (tile_px * count for count in truth.shape)
        left, right = (
            read_picture(data / "pixel4" / name)[_PIXEL_4_TRUTH][:rows, :columns] for name in names
        )
        yield RealPair(Frame(0, 0, 0.0, left, right), truth)


def _tile_medians(values: Floats, tile_px: int) -> Floats:
    rows, columns = (side // tile_px for side in values.shape)
    tiles = values[: rows * tile_px, : columns * tile_px].reshape(rows, tile_px, columns, tile_px)
    medians = np.full((rows, columns), np.nan)
    for row, column in np.ndindex(rows, columns):
        tile = tiles[row, :, column]
        if np.mean(tile > 0) >= _LEAST_KNOWN_SHARE:
            medians[row, column] = np.median(tile[tile > 0])
    return medians
