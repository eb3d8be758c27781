"""Dense depth from one dual-pixel exposure."""

from afcore.imaging.disparity.pipeline import depth
from afcore.imaging.disparity.result import DepthMap

__all__ = ["DepthMap", "depth"]
