"""The focus values in the statistics of the Raspberry Pi's ISPs."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from afcore.frame import Floats
from afdrivers.af_controls import Rectangle


class _Format(NamedTuple):
    length: int
    offset: int
    grid: tuple[int, int]
    words_per_cell: int
    word: int
    unit: float
    follows_crop: bool


_FORMATS = {
    "Bcm2835StatsOutput": _Format(10824, 10248, (3, 4), 6, 3, 1000.0, follows_crop=True),
    "PispStatsOutput": _Format(23200, 22656, (8, 8), 1, 0, 2.0**20, follows_crop=False),
}
STATISTICS_KEYS = tuple(_FORMATS)


def read_contrast(metadata: Mapping[str, Any], crop: Rectangle, mode: Rectangle) -> Floats | None:
    """The grid over `crop`, or None if the ISP skipped this frame. `mode` is the sensor's field.

    Raises ValueError for statistics of another layout.
    """
    for key, form in _FORMATS.items():
        if (blob := metadata.get(key)) is None:
            continue
        if len(blob) != form.length:
            raise ValueError(f"{key} has {len(blob)} bytes, not {form.length}")
        rows, columns = form.grid
        cells = bytes(blob[form.offset : form.offset + 8 * form.words_per_cell * rows * columns])
        words = np.frombuffer(cells, "<u8")[form.word :: form.words_per_cell]
        grid = (words / form.unit).reshape(form.grid)
        if not form.follows_crop and crop != mode:
            if min(*crop[2:], *mode[2:]) <= 0:
                raise ValueError(f"the crop {crop} or the sensor's field {mode} is empty")
            down = _overlaps(rows, (crop[1] - mode[1]) / mode[3], crop[3] / mode[3])
            across = _overlaps(columns, (crop[0] - mode[0]) / mode[2], crop[2] / mode[2])
            grid = down @ grid @ across.T
        return np.asarray(grid, np.float32)
    return None


@lru_cache(maxsize=8)
def _overlaps(cells: int, start: float, length: float) -> Floats:
    """Shape (new, old): the share of each cell of a cropped span that lies in each old cell."""
    new, old = start + length * np.arange(cells + 1) / cells, np.arange(cells + 1) / cells
    overlap = np.minimum(new[1:, None], old[1:]) - np.maximum(new[:-1, None], old[:-1])
    return np.asarray(np.maximum(overlap, 0) * cells / length)
