"""Pictures made from several exposures or views. Names load on first use."""

from typing import TYPE_CHECKING

from afcore.lazy import export_lazily

if TYPE_CHECKING:
    from afcore.imaging.deblurring import MeasuredKernels as MeasuredKernels
    from afcore.imaging.deblurring import deblur as deblur
    from afcore.imaging.disparity import DepthMap as DepthMap
    from afcore.imaging.disparity import depth as depth
    from afcore.imaging.fusion import fuse as fuse
    from afcore.imaging.pair import DualPixelPair as DualPixelPair
    from afcore.imaging.reflections import dereflect as dereflect
    from afcore.imaging.reflections import has_reflection as has_reflection
    from afcore.imaging.shallow_focus import bokeh as bokeh

export_lazily(
    globals(),
    {
        "deblurring": "MeasuredKernels deblur",
        "disparity": "DepthMap depth",
        "fusion": "fuse",
        "pair": "DualPixelPair",
        "reflections": "dereflect has_reflection",
        "shallow_focus": "bokeh",
    },
)
