"""Learned models and their weights. Names load on first use; only `training` needs torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

_MODULES = {
    "CascadeDefocus": "cascade",
    "DefocusDistribution": "distribution",
    "FusionNetwork": "fusion",
    "MobileNetDefocus": "mobilenet",
}

if TYPE_CHECKING:
    from afmodels.cascade import CascadeDefocus as CascadeDefocus
    from afmodels.distribution import DefocusDistribution as DefocusDistribution
    from afmodels.fusion import FusionNetwork as FusionNetwork
    from afmodels.mobilenet import MobileNetDefocus as MobileNetDefocus
else:
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'afmodels' has no attribute {name!r}")
        return getattr(import_module(f"afmodels.{_MODULES[name]}"), name)
