# The public names. lazy_loader reads this file, and imports each name on first use.
from .deblurring import MeasuredKernels as MeasuredKernels
from .deblurring import deblur as deblur
from .disparity import DepthMap as DepthMap
from .disparity import depth as depth
from .fusion import fuse as fuse
from .pair import DualPixelPair as DualPixelPair
from .reflections import dereflect as dereflect
from .reflections import has_reflection as has_reflection
from .shallow_focus import bokeh as bokeh
from .video import VideoDeblurrer as VideoDeblurrer
