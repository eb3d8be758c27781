"""Cameras, lenses and serial bench devices. Names load on first use, since most need Linux."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from afdrivers.board import Board as Board
    from afdrivers.board import open_board as open_board
    from afdrivers.picamera.focus import Focus as Focus
    from afdrivers.picamera.integration import open_picamera2 as open_picamera2
    from afdrivers.profiles import find_profile as find_profile

_MODULES = {
    "Board": "board",
    "Focus": "picamera.focus",
    "find_profile": "profiles",
    "open_board": "board",
    "open_picamera2": "picamera.integration",
}

if not TYPE_CHECKING:
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'afdrivers' has no attribute {name!r}")
        return getattr(import_module(f"afdrivers.{_MODULES[name]}"), name)
