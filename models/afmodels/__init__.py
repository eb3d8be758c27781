"""Learned models and their weights. Names load on first use, and none of them needs torch."""

from typing import TYPE_CHECKING

from afcore.lazy import export_lazily

if TYPE_CHECKING:
    from afmodels.assist.active_stereo import ActiveStereo as ActiveStereo
    from afmodels.defocus.cascade import CascadeDefocus as CascadeDefocus
    from afmodels.defocus.distribution import DefocusDistribution as DefocusDistribution
    from afmodels.defocus.mobilenet import MobileNetDefocus as MobileNetDefocus
    from afmodels.pair.inference import PairNetwork as PairNetwork
    from afmodels.stacking.inference import FusionNetwork as FusionNetwork

export_lazily(
    globals(),
    {
        "assist.active_stereo": "ActiveStereo",
        "defocus.cascade": "CascadeDefocus",
        "defocus.distribution": "DefocusDistribution",
        "stacking.inference": "FusionNetwork",
        "defocus.mobilenet": "MobileNetDefocus",
        "pair.inference": "PairNetwork",
    },
)
