"""The pictures of an active-stereo rig: laser and ambient light, blur, noise and clipping."""

from typing import NamedTuple

import cv2
import numpy as np

from afcore.frame import Floats
from afsim.assist.geometry import Views

LENS_BLUR = np.array([0.15, 0.7, 0.15], np.float32)
"""The cameras' point spread along each axis."""


class Lighting(NamedTuple):
    """In shares of full scale, on a white surface."""

    ambient: float
    laser: float
    """What the laser would add if all its light were spread evenly over the view."""
    noise: float = 0.02


INDOOR = Lighting(ambient=0.1, laser=0.25)
OUTDOOR = Lighting(ambient=0.7, laser=0.05)


def expose(views: Views, pattern: Floats, lighting: Lighting, rng: np.random.Generator) -> Floats:
    """The left and right pictures, (2, rows, columns), from 0 to 1.

    `pattern` has the views' rows. If it is wider, it reaches equally far beyond both sides.
    """
    beyond = (pattern.shape[1] - views.lit.shape[2]) / 2
    column = np.clip(views.pattern_column + np.float32(beyond), 0, pattern.shape[1] - 1)
    before = np.minimum(column.astype(np.intp), pattern.shape[1] - 2)
    first, second = (np.take_along_axis(pattern[None], before + step, 2) for step in (0, 1))
    projected = first + (column - before).astype(np.float32) * (second - first)
    light = (lighting.ambient + lighting.laser * projected * views.lit) * views.reflectance
    blurred = [
        cv2.sepFilter2D(view, -1, LENS_BLUR, LENS_BLUR, borderType=cv2.BORDER_REPLICATE)
        for view in light
    ]
    noise = lighting.noise * rng.standard_normal(light.shape, np.float32)
    return np.asarray(np.clip(np.stack(blurred) + noise, 0, 1), np.float32)
