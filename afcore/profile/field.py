"""Quantities that vary over the field of view."""

from functools import lru_cache

import numpy as np

from afcore.frame import Floats
from afcore.profile.keys import FieldMap
from afcore.window import WHOLE_FRAME, Window


def sample_field_map(
    field_map: FieldMap, grid: tuple[int, ...], window: Window = WHOLE_FRAME
) -> Floats:
    """A field map's values at the centres of a grid of tiles over `window`, bilinearly."""
    values = np.array(field_map, dtype=float)
    down = _weights(values.shape[0], grid[0], window.y, window.height)
    across = _weights(values.shape[1], grid[1], window.x, window.width)
    sampled: Floats = down @ values @ across.T
    return sampled


@lru_cache(maxsize=32)
def _weights(cells: int, tiles: int, start: float, length: float) -> Floats:
    centres = (start + length * (np.arange(tiles) + 0.5) / tiles) * cells - 0.5
    distance = np.abs(np.clip(centres, 0, cells - 1)[:, None] - np.arange(cells))
    weights: Floats = np.maximum(1 - distance, 0.0)
    return weights
