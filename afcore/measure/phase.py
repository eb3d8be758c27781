"""Dual-pixel phase by adaptive normalised cross-correlation (ANCC)."""

import math
import threading
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from afcore.checks import check_count, check_number, check_pair_of_numbers
from afcore.errors import InputError
from afcore.frame import Floats, PhaseMap, Pixels, Split, check_pair, check_split
from afcore.jit import lean_kernel
from afcore.measure.binning import GROUP, bin_columns, bin_rows, survey
from afcore.measure.correlation import SPARE_COLUMNS, SPARE_LINES, Room, correlate_strip
from afcore.measure.peaks import lean_on_neighbours, read_disparity
from afcore.measure.raster import RUN, Raster, Scratch, as_raster

LEAST_TILE_PX = 4
MAX_SEARCH_PX = 1024
HALF_CONFIDENCE_SIGMA_PX = 0.5

_LANES_WANTED, _FEWEST_LANES, _THIN_LANE_FOURS = 11, 8, 3
_COLUMNS_AT_ONCE = 180  # of a vertical split: fewer would waste most of each read from memory
_CLIP_SHARE = 0.985  # of the range: sensors go soft just under the white level
_MUCH_MASKED = 0.1
_CLIPPED_SIGMA_PX = 0.6
_LEAST_LENGTH_PX = 24

_Layout = tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]
"""Pixel edges of the lanes as [strip, lane] and of the tiles, and each level's search range."""


@lru_cache(maxsize=32)
def _lay_out(across: int, along: int, strips: int, tiles: int, search_px: float) -> _Layout:
    fours = across // strips // GROUP
    # Thicker lanes are quicker, and only a large frame can spare the detail.
    thickness = max(fours / _LANES_WANTED, min(fours / _FEWEST_LANES, _THIN_LANE_FOURS))
    lanes = round(fours / max(1, round(min(thickness, math.sqrt(across * along) / 460))))
    starts = ((np.arange(strips) + 0.5) * across / strips - fours * GROUP / 2).astype(np.int64)
    levels = max(3, math.ceil(math.log2(search_px / 4)))
    while levels > 1 and along < 10 << levels:
        levels -= 1
    # Two more samples than the range, for interpolating a peak at its very end.
    reaches = [math.ceil(min(search_px, along / 2) / (2 << level)) + 2 for level in range(levels)]
    return (
        starts[:, None] + np.arange(lanes + 1, dtype=np.int64) * fours // lanes * GROUP,
        np.arange(tiles + 1, dtype=np.int64) * along // tiles,
        np.array(reaches, np.int64),
    )


@lean_kernel
def _match(
    views: tuple[Any, Any],
    vertical: bool,
    black_level: float,
    white_level: float,
    layout: _Layout,
    turned: NDArray[Any],
    binned: Floats,
    room: Room,
    sums: Floats,
) -> int:
    """Bin and correlate a few strips at a time, so that they stay in the processor's cache."""
    lane_edges, tile_edges, reaches = layout
    rasters, batch, unusable = (Raster(*views[0]), Raster(*views[1])), binned.shape[1], 0
    levels = (
        survey(rasters[0], black_level, white_level),
        survey(rasters[1], black_level, white_level),
    )
    for first in range(0, len(sums), batch):
        edges = lane_edges[first : first + batch]
        for n in range(2):
            if vertical:
                bin_columns(rasters[n], edges, levels[n], turned, binned[n])
            else:
                bin_rows(rasters[n], edges, levels[n], binned[n])
        for strip in range(len(edges)):
            left, right = binned[0, strip], binned[1, strip]
            unusable += correlate_strip(left, right, tile_edges, reaches, room, sums[first + strip])
    return unusable


class PhaseMeter:
    """Measures one pair after another in the same work arrays. Use one for each thread."""

    def __init__(self) -> None:
        self._scratch = Scratch()

    def correlate(
        self,
        left: Pixels,
        right: Pixels,
        grid: tuple[int, int],
        split: Split,
        search_px: float,
        black_level: float,
        white_level: float | None,
    ) -> tuple[Floats, float]:
        """Sums as [row, column, level, shift, quantity], and the share of pixels left out.

        The sums are valid until the next call.
        """
        vertical, scratch = split == "vertical", self._scratch
        rows, columns = check_grid(grid, left.shape)
        across, along = left.shape[::-1] if vertical else left.shape
        if along < _LEAST_LENGTH_PX:
            raise InputError(
                f"matching needs {_LEAST_LENGTH_PX} pixels along the split, not {along}"
            )
        strips, tiles = (columns, rows) if vertical else (rows, columns)
        lane_edges, _, reaches = layout = _lay_out(across, along, strips, tiles, search_px)
        lanes, shifts = lane_edges.shape[1] - 1, 2 * int(reaches[0]) + 1
        batch = min(math.ceil(_COLUMNS_AT_ONCE * strips / across), strips) if vertical else 1

        if left.dtype != right.dtype:
            left, right = left.astype(np.float32), right.astype(np.float32)
        views = as_raster(left, scratch, "left"), as_raster(right, scratch, "right")
        white = math.nan if white_level is None else white_level
        # An odd number of cache lines, so that lanes do not compete for one place in the cache.
        pitch = 16 * ((along + SPARE_COLUMNS) // 16 + 1 | 1)
        sums = scratch.get("sums", (strips, tiles, reaches.size, shifts, 4))
        sums.fill(0)
        masked = _match(
            (tuple(views[0]), tuple(views[1])),  # numba takes plain tuples several times as quickly
            vertical,
            float(black_level),
            float(black_level + _CLIP_SHARE * (white - black_level)),
            layout,
            scratch.get("turned", ((across + RUN) * RUN,), views[0].flat.dtype),
            scratch.get("binned", (2, batch, lanes, pitch)),
            (
                scratch.get("evened", (2, lanes, pitch)),
                scratch.get("lines", (shifts + SPARE_LINES, pitch)),
                scratch.get("running", (pitch, 4), np.float64),
                scratch.get("energies", (tiles,), np.float64),
            ),
            sums,
        )
        return (sums.swapaxes(0, 1) if vertical else sums), masked / (2 * strips * lanes * along)


def check_grid_sides(grid: tuple[int, int]) -> tuple[int, int]:
    """Refuse anything but a count of rows and a count of columns."""
    check_pair_of_numbers("grid", grid)
    return check_count("grid rows", grid[0], 1, 4096), check_count("grid columns", grid[1], 1, 4096)


def check_grid(grid: tuple[int, int], shape: tuple[int, ...]) -> tuple[int, int]:
    """Refuse a grid whose tiles would be too small to measure."""
    rows, columns = check_grid_sides(grid)
    if min(shape[0] // rows, shape[1] // columns) < LEAST_TILE_PX:
        raise InputError(
            f"a grid of {rows} rows and {columns} columns is too fine for {shape[1]}x{shape[0]} "
            f"pixels: tiles need at least {LEAST_TILE_PX} each way"
        )
    return rows, columns


_local = threading.local()


def measure_phase(
    left: Pixels,
    right: Pixels,
    grid: tuple[int, int] = (12, 16),
    *,
    split: Split = "horizontal",
    search_px: float = 16,
    black_level: float = 0,
    white_level: float | None = None,
) -> PhaseMap:
    """The disparity of each tile of a dual-pixel pair, searching `search_px` either way.

    Without `white_level`, each view's brightest value is taken for it. Every tile gets a finite
    disparity; where confidence is 0 it is a guess from the tiles around.
    """
    check_pair(left, right)
    check_split(split)
    search_px = check_number("search_px", search_px, 1, MAX_SEARCH_PX)
    black_level = check_number("black_level", black_level)
    if white_level is not None:
        white_level = check_number("white_level", white_level, black_level)
    if not hasattr(_local, "meter"):
        _local.meter = PhaseMeter()

    def measure(white: float | None) -> tuple[Floats, Floats, float]:
        sums, masked = _local.meter.correlate(
            left, right, grid, split, search_px, black_level, white
        )
        return *read_disparity(sums), masked

    disparity, sigma, masked = measure(white_level)
    if masked > _MUCH_MASKED and np.isinf(sigma).any():
        # Print on burnt-out paper has only clipped edges. They understate, but are a lead.
        rough, rough_sigma, _ = measure(math.inf)
        disparity = np.where(np.isinf(sigma), rough, disparity)
        sigma = np.where(np.isinf(sigma), np.hypot(rough_sigma, _CLIPPED_SIGMA_PX), sigma)
    confidence = 1 / (1 + (sigma / HALF_CONFIDENCE_SIGMA_PX) ** 2)
    return PhaseMap(lean_on_neighbours(disparity, sigma), confidence, sigma)
