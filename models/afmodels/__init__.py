"""Learned models and their weights. Names load on first use, and none of them needs torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

_MODULES = {
    "ActiveStereo": "active_stereo",
    "CascadeDefocus": "cascade",
    "DefocusDistribution": "distribution",
    "FusionNetwork": "fusion",
    "MobileNetDefocus": "mobilenet",
    "PairNetwork": "pair_network",
}

if TYPE_CHECKING:
    from afmodels.active_stereo import ActiveStereo as ActiveStereo
    from afmodels.cascade import CascadeDefocus as CascadeDefocus
    from afmodels.distribution import DefocusDistribution as DefocusDistribution
    from afmodels.fusion import FusionNetwork as FusionNetwork
    from afmodels.mobilenet import MobileNetDefocus as MobileNetDefocus
    from afmodels.pair_network import PairNetwork as PairNetwork
else:
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'afmodels' has no attribute {name!r}")
        return getattr(import_module(f"afmodels.{_MODULES[name]}"), name)
