"""The options that choose a camera and a lens. Importing this loads nothing heavy."""

import re
import sys
from typing import Annotated, NamedTuple

import typer

from afcore.checks import check_range
from afcore.errors import DeviceError, InputError

CameraOption = Annotated[
    str,
    typer.Option(
        metavar="WHICH",
        help="auto, sensor[:N], picamera2[:N], /dev/videoN, LEFT_NODE,RIGHT_NODE, "
        "or sim, which is short for --emulate pi5.",
    ),
]
LensOption = Annotated[
    str,
    typer.Option(
        metavar="PATH",
        help="auto, v4l2[:NODE], i2c[:BUS[:ADDRESS]], lens-position, "
        "or optotune:PORT, scf4:PORT or bus-pirate:PORT.",
    ),
]
ProfileOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|FILE",
        help="A built-in profile, or a TOML profile or libcamera tuning to lay over the camera's.",
    ),
]
EmulateOption = Annotated[
    str | None,
    typer.Option(metavar="BOARD", help="Use no hardware: pi5, pi4, webcam or dual-pixel."),
]
StrategyOption = Annotated[str, typer.Option(metavar="NAME", help="hybrid, pdaf or cdaf.")]
LimitsOption = Annotated[
    str | None, typer.Option(metavar="FAR,NEAR", help="Keep the lens between these dioptres.")
]
LayoutOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="A dual-pixel node's views: side-by-side or interleaved."),
]
SizeOption = Annotated[
    str | None, typer.Option(metavar="WIDTHxHEIGHT", help="The frame size or sensor mode.")
]
PixelFormatOption = Annotated[
    str | None, typer.Option(metavar="FOURCC", help="A video node's format, such as MJPG or Y10P.")
]
HoldOption = Annotated[
    bool, typer.Option("--hold", help="Leave the lens where it is, if it stays powered.")
]
RingingOption = Annotated[
    bool | None,
    typer.Option(
        "--ringing-control/--no-ringing-control",
        help="Have an I2C chip shape its moves. Default: where its kernel driver would.",
    ),
]


class Devices(NamedTuple):
    """Those options' values."""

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
