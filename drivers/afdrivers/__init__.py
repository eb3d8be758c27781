"""Cameras, lenses and serial bench devices. Names load on first use, since most need Linux."""

from typing import TYPE_CHECKING

from afcore.lazy import export_lazily

if TYPE_CHECKING:
    from afdrivers.board import Board as Board
    from afdrivers.board import open_board as open_board
    from afdrivers.picamera.focus import Focus as Focus
    from afdrivers.picamera.integration import open_picamera2 as open_picamera2
    from afdrivers.profiles import find_profile as find_profile

export_lazily(
    globals(),
    {
        "board": "Board open_board",
        "picamera.focus": "Focus",
        "picamera.integration": "open_picamera2",
        "profiles": "find_profile",
    },
)
