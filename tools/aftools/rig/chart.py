"""The test chart: texture for focusing on, and two slanted edges for judging the result.

The edges run outwards from the middle between plain wedges, so they stay in the same part of the
frame at every distance.
"""

import math

import numpy as np

from afcore.frame import DISPLAY_GAMMA, Floats
from afcore.io.atomic import PathLike

EDGE_WINDOWS = ((0.465, 0.08, 0.11, 0.22), (0.425, 0.70, 0.11, 0.22))
_SLANT = math.radians(5)
_WEDGE = math.radians(34)
_DARK, _LIGHT = 0.15, 0.6  # the standard's 4:1
_PRINT_SHAPE = (2480, 3508)  # A4 at 300 dots per inch


def draw_chart(shape: tuple[int, int], seed: int = 0, smallest_px: float = 2.0) -> Floats:
    """Linear reflectance."""
    from afsim.textures import dead_leaves

    texture = dead_leaves(seed, shape, smallest_px)
    texture = np.clip(texture * (_DARK + _LIGHT) / 2 / texture.mean(), 0.03, 0.9)
    y, x = (np.arange(side, dtype=np.float32) - (side - 1) / 2 for side in shape)
    across = x * math.cos(_SLANT) + y[:, None] * math.sin(_SLANT)
    along = y[:, None] * math.cos(_SLANT) - x * math.sin(_SLANT)
    edge = _DARK + (_LIGHT - _DARK) * np.clip(across * np.sign(along) + 0.5, 0, 1)
    in_wedge = np.clip(np.abs(along) * math.tan(_WEDGE) - np.abs(across), 0, 1)
    return np.asarray(texture + in_wedge * (edge - texture), np.float32)


def write_chart(path: PathLike) -> None:
    """Write the chart for printing."""
    from afcore.io.pictures import write_picture

    write_picture(
        path,
        np.rint(255 * draw_chart(_PRINT_SHAPE, 0, 8.0) ** (1 / DISPLAY_GAMMA)).astype(np.uint8),
        is_result=True,
    )
