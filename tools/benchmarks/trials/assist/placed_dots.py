"""A DOE whose dots are placed by a rule, to compare learned ones with."""

from functools import cache

import numpy as np

from afcore.assist import Doe, StereoRig
from afmodels.assist.training.design import design_doe
from afmodels.assist.training.optics import PATTERN_SHAPE
from afmodels.assist.training.run import DOE_SIDE
from afmodels.assist.training.scenes import scattered_dots

_DESIGN_STEPS = 150


@cache
def placed_dots(spacing_orders: float = 4.2) -> Doe:
    """Equal dots, evenly scattered over the view. The default is the spacing of afcore 0.2's."""
    dots = scattered_dots(np.random.default_rng(0), (DOE_SIDE,) * 2, spacing_orders)
    off_axis_px = np.abs(np.arange(DOE_SIDE) - DOE_SIDE // 2) * StereoRig().far_field_px / DOE_SIDE
    in_view = np.outer(*(off_axis_px < pixels / 2 for pixels in PATTERN_SHAPE))
    return design_doe(dots * in_view, _DESIGN_STEPS)
