# The public names. lazy_loader reads this file, and imports each name on first use.
from .assist.active_stereo import ActiveStereo as ActiveStereo
from .defocus.cascade import CascadeDefocus as CascadeDefocus
from .defocus.distribution import DefocusDistribution as DefocusDistribution
from .defocus.mobilenet import MobileNetDefocus as MobileNetDefocus
from .defocus.two_frames import TwoFrameDefocus as TwoFrameDefocus
from .pair.inference import PairNetwork as PairNetwork
from .stacking.inference import FusionNetwork as FusionNetwork
from .video.inference import VideoNetwork as VideoNetwork
