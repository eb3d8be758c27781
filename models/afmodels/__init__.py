"""Learned models and their weights. Names load on first use, and none of them needs torch."""

from typing import TYPE_CHECKING

from afcore.lazy import export_lazily

if TYPE_CHECKING:
    from afmodels.active_stereo import ActiveStereo as ActiveStereo
    from afmodels.cascade import CascadeDefocus as CascadeDefocus
    from afmodels.distribution import DefocusDistribution as DefocusDistribution
    from afmodels.fusion import FusionNetwork as FusionNetwork
    from afmodels.mobilenet import MobileNetDefocus as MobileNetDefocus
    from afmodels.pair_network import PairNetwork as PairNetwork

export_lazily(
    globals(),
    {
        "active_stereo": "ActiveStereo",
        "cascade": "CascadeDefocus",
        "distribution": "DefocusDistribution",
        "fusion": "FusionNetwork",
        "mobilenet": "MobileNetDefocus",
        "pair_network": "PairNetwork",
    },
)
