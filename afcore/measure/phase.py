"""Dual-pixel phase by adaptive normalised cross-correlation (ANCC)."""

import math
import threading
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from afcore.checks import check_count, check_number, check_pair_of_numbers
from afcore.errors import InputError
from afcore.frame import Floats, PhaseMap, Pixels, Split, check_pair, check_split
from afcore.measure.binning import GROUP, ROWS_AT_ONCE, bin_columns, bin_rows, brightest
from afcore.measure.correlation import SPARE_COLUMNS, correlate_strips
from afcore.measure.peaks import lean_on_neighbours, read_peaks
from afcore.measure.raster import Scratch, as_raster

LEAST_TILE_PX = 4
MAX_SEARCH_PX = 1024
HALF_CONFIDENCE_SIGMA_PX = 0.5

_LANES_WANTED = 11
_CLIP_SHARE = 0.985  # of the range: sensors go soft just under the white level
_MUCH_MASKED = 0.1
_CLIPPED_SIGMA_PX = 0.6
_LEAST_LENGTH_PX = 24


class _Layout(NamedTuple):
    """How one frame size, grid and search range map onto strips, lanes and levels."""

    starts: NDArray[np.int64]
    lanes: int
    groups: int
    reaches: NDArray[np.int64]


@lru_cache(maxsize=32)
def _lay_out(across: int, along: int, strips: int, search_px: float, aligned: bool) -> _Layout:
    fours = across // strips // GROUP
    # Thicker lanes are quicker, and only a large frame can spare the detail.
    groups = max(1, min(round(fours / _LANES_WANTED), round(math.sqrt(across * along) / 460)))
    lanes = fours // groups
    starts = (np.arange(strips) + 0.5) * across / strips - lanes * groups * GROUP / 2
    starts = starts // GROUP * GROUP if aligned else starts // 1
    levels = max(3, math.ceil(math.log2(search_px / 4)))
    while levels > 1 and along < 10 << levels:
        levels -= 1
    # Two more samples than the range, for interpolating a peak at its very end.
    reaches = [math.ceil(min(search_px, along / 2) / (2 << level)) + 2 for level in range(levels)]
    return _Layout(starts.astype(np.int64), lanes, groups, np.array(reaches, np.int64))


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
        vertical = split == "vertical"
        rows, columns = check_grid(grid, left.shape)
        across, along = left.shape[::-1] if vertical else left.shape
        if along < _LEAST_LENGTH_PX:
            raise InputError(
                f"matching needs {_LEAST_LENGTH_PX} pixels along the split, not {along}"
            )
        strips, tiles = (columns, rows) if vertical else (rows, columns)
        starts, lanes, groups, reaches = _lay_out(across, along, strips, search_px, vertical)

        # An odd number of cache lines, so that lanes do not compete for one place in the cache.
        scratch, pitch = self._scratch, 16 * ((along + SPARE_COLUMNS) // 16 + 1 | 1)
        binned = scratch.get("strips", (2, strips, lanes, pitch))
        for pixels, out in zip((left, right), binned, strict=True):
            view = as_raster(pixels, scratch, "view")
            if white_level is None:
                white = brightest(view)
            else:
                white = black_level + _CLIP_SHARE * (white_level - black_level)
            if vertical:
                rows_of_fours = scratch.get("fours", (ROWS_AT_ONCE, across // GROUP))
                bin_columns(view, starts, groups, black_level, white, rows_of_fours, out)
            else:
                bin_rows(view, starts, groups, black_level, white, out)

        shifts = 2 * int(reaches[0]) + 1
        sums = scratch.get("sums", (strips, tiles, reaches.size, shifts, 4))
        work, lines = scratch.get("work", (4, lanes, pitch)), scratch.get("lines", (shifts, pitch))
        running = scratch.get("running", (2, pitch, 2), np.float64)
        masked = correlate_strips(binned, along, reaches, work, lines, running, sums)
        return (sums.swapaxes(0, 1) if vertical else sums), masked / (2 * strips * lanes * along)


def read_disparity(sums: Floats) -> tuple[Floats, Floats]:
    """Disparity and sigma in pixels, for sums whose last axes are level, shift and quantity."""
    tiles = np.ascontiguousarray(sums).reshape(-1, *sums.shape[-3:])
    disparity, sigma = np.empty((2, len(tiles)))
    read_peaks(tiles, disparity, sigma)
    return disparity.reshape(sums.shape[:-3]), sigma.reshape(sums.shape[:-3])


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
