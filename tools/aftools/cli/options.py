"""Options and groups of options that several commands share. Importing this loads nothing heavy."""

from pathlib import Path
from typing import Annotated

import typer

from aftools.boards.options import Devices
from aftools.cli.groups import Group
from aftools.common.estimators import DEFAULT_ESTIMATOR
from aftools.imaging.pair_files import PairFiles
from aftools.imaging.pair_models import KERNELS, NETWORK

ProfileOption = Annotated[
    str | None, typer.Option(metavar="NAME|FILE", help="The camera's profile, built in or TOML.")
]
SplitOption = Annotated[
    str | None,
    typer.Option(metavar="horizontal|vertical", help="The axis along which views shift."),
]
BlackLevelOption = Annotated[float | None, typer.Option(metavar="N", help="The value of no light.")]
WhiteLevelOption = Annotated[float | None, typer.Option(metavar="N", help="The value that clips.")]
WindowOption = Annotated[
    str | None,
    typer.Option(
        metavar="X,Y,W,H", help="Where to focus, in shares of the frame. Default: the centre."
    ),
]
WindowsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--window",
        metavar="X,Y,W,H[,WEIGHT]",
        help="Where to focus, in shares of the frame; repeat it for several. Default: the centre.",
    ),
]
PullOption = Annotated[
    float, typer.Option(metavar="SECONDS", help="Ease each change of subject over this time.")
]
TrackOption = Annotated[bool, typer.Option("--track", help="The window follows what is in it.")]
SeedOption = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same result.")]
WorkOption = Annotated[
    Path | None, typer.Option(metavar="FOLDER", help="Keep checkpoints here, also afterwards.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]

EstimatorOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|FILE",
        help="What reads defocus: ancc, mobilenet, cascade (the networks in dim light and without "
        f"phase) or an ONNX file from `afcore train`. Default: {DEFAULT_ESTIMATOR}.",
    ),
]

LeftArgument = Annotated[Path, typer.Argument(help="The left view, or the top one.")]
RightArgument = Annotated[Path, typer.Argument(help="The right view, or the bottom one.")]
PictureOutputOption = Annotated[
    Path,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="A .tif, .exr or .npy for linear float32, or a .png or .jpg to look at.",
    ),
]
FlatOption = Annotated[
    tuple[Path, Path] | None,
    typer.Option(metavar="LEFT RIGHT", help="Both views of an evenly lit white sheet."),
]
GammaOption = Annotated[
    float | None,
    typer.Option(metavar="N", help="The views' gamma. Default: what the files show."),
]

MethodOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|FILE",
        help=f"{KERNELS} (the default), {NETWORK}, or an ONNX file of your own training.",
    ),
]

CameraOption = Annotated[
    str,
    typer.Option(
        metavar="WHICH",
        help="auto, sensor[:N], picamera2[:N], /dev/videoN, LEFT_NODE,RIGHT_NODE, "
        "another package's NAME or MODULE:NAME, or sim, which is short for --emulate pi5.",
    ),
]
LensOption = Annotated[
    str,
    typer.Option(
        metavar="PATH",
        help="auto, v4l2[:NODE], i2c[:BUS[:ADDRESS]], lens-position, "
        "optotune:PORT, scf4:PORT, grbl:PORT[:AXIS], bus-pirate:PORT, "
        "or another package's NAME or MODULE:NAME.",
    ),
]
BoardProfileOption = Annotated[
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


def _pair_files(
    left: LeftArgument,
    right: RightArgument,
    flat: FlatOption = None,
    profile: ProfileOption = None,
    split: SplitOption = None,
    black_level: BlackLevelOption = None,
    white_level: WhiteLevelOption = None,
    gamma: GammaOption = None,
) -> PairFiles:
    return PairFiles(left, right, flat, profile, split, black_level, white_level, gamma)


def _devices(
    camera: CameraOption = "auto",
    lens: LensOption = "auto",
    profile: BoardProfileOption = None,
    emulate: EmulateOption = None,
    layout: LayoutOption = None,
    size: SizeOption = None,
    pixel_format: PixelFormatOption = None,
    hold: HoldOption = False,
    ringing_control: RingingOption = None,
) -> Devices:
    return Devices(
        camera, lens, profile, emulate, layout, size, pixel_format, hold, ringing_control
    )


PairGroup = Annotated[PairFiles, Group(_pair_files)]
"""LEFT, RIGHT and the options that describe a dual-pixel pair on disk."""
DevicesGroup = Annotated[Devices, Group(_devices)]
"""The options that choose a camera and a lens."""
