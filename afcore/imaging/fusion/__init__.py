"""Focus stacking: one sharp picture from frames focused at different distances."""

from afcore.imaging.fusion.decision import DecisionModel
from afcore.imaging.fusion.pipeline import Method, fuse
from afcore.imaging.fusion.registration import Align, Placement
from afcore.imaging.fusion.result import Fused

__all__ = ["Align", "DecisionModel", "Fused", "Method", "Placement", "fuse"]
