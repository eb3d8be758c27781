"""The values of the options that choose a camera and a lens. Importing this loads nothing heavy."""

import re
import sys
from typing import NamedTuple

from afcore.checks import check_range
from afcore.errors import DeviceError, InputError


class Devices(NamedTuple):
    """What the command line says about them."""

    camera: str
    lens: str
    profile: str | None
    emulate: str | None
    layout: str | None
    size: str | None
    pixel_format: str | None
    hold: bool
    ringing_control: bool | None


def parse_dioptres(name: str, text: str | None) -> tuple[float, float] | None:
    """Two positions from `far,near`."""
    if text is None:
        return None
    try:
        far, near = map(float, re.split(r"[\s,]+", text.strip()))
    except ValueError:
        raise InputError(f"{name} must be FAR,NEAR in dioptres, not {text!r}") from None
    return check_range(name, (far, near))


def need_linux() -> None:
    """Refuse other systems before their missing modules do."""
    if not sys.platform.startswith("linux"):
        raise DeviceError("the camera drivers need Linux; `afcore demo` runs anywhere")


def prepare_for_board() -> None:
    """What a command that drives a camera does first, before it imports numpy."""
    need_linux()
    from afdrivers.footprint import keep_process_small

    keep_process_small()
