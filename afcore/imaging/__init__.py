"""Pictures made from several exposures or views. Names load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

_MODULES = {
    "DepthMap": "disparity",
    "DualPixelPair": "pair",
    "MeasuredKernels": "deblurring",
    "bokeh": "shallow_focus",
    "deblur": "deblurring",
    "depth": "disparity",
    "dereflect": "reflections",
    "fuse": "fusion",
    "has_reflection": "reflections",
}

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
else:
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'afcore.imaging' has no attribute {name!r}")
        return getattr(import_module(f"afcore.imaging.{_MODULES[name]}"), name)
