"""Active stereo as a focus assist: the rig, its diffractive element, and what it measures."""

from afcore.assist.camera import RangedCamera
from afcore.assist.doe import Doe
from afcore.assist.result import StereoDepth
from afcore.assist.rig import StereoRig

__all__ = ["Doe", "RangedCamera", "StereoDepth", "StereoRig"]
