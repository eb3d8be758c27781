"""`afcore deblur`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from afcore.errors import InputError
from aftools.cli import options
from aftools.common.options import print_json
from aftools.imaging.pair_files import PairFiles
from aftools.imaging.pair_models import make_model, make_video_model


def deblur(
    files: options.PairGroup,
    left: Annotated[
        Path, typer.Argument(help="The left or top view, a folder of them, or a recording.")
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE|FOLDER",
            help="A .tif, .exr or .npy for linear float32, or a .png or .jpg to look at. "
            "For a clip, a folder, which gets a .tif for each pair.",
        ),
    ],
    right: Annotated[
        Path | None, typer.Argument(help="The right or bottom view, or a folder of them.")
    ] = None,
    kernels: Annotated[
        tuple[Path, Path] | None,
        typer.Option(
            metavar="LEFT.npy RIGHT.npy",
            help="Kernels measured at one defocus. Default: the profile's, or fitted to the pair.",
        ),
    ] = None,
    method: options.MethodOption = None,
    json: options.JsonOption = False,
) -> None:
    """Bring the defocused parts of a dual-pixel pair, or of a clip, into focus."""
    if right is None:
        _check_recording(left)
        _clip(replace(files, right=left), output, kernels, method, json)
    elif left.is_dir() and right.is_dir():
        _clip(files, output, kernels, method, json)
    elif left.is_dir() or right.is_dir():
        folder, other = (left, right) if left.is_dir() else (right, left)
        cause = "is a file" if other.exists() else "does not exist"
        raise InputError(f"{folder} is a folder, but {other} {cause}; a clip needs two folders")
    else:
        _still(files, output, kernels, method, json)


def _check_recording(path: Path) -> None:
    from afcore.io.recording import is_recording

    if path.exists() and not is_recording(path):
        raise InputError(f"{path} is not a recording; give both views, or a folder of each")


def _still(
    files: PairFiles,
    output: Path,
    kernels: tuple[Path, Path] | None,
    method: str | None,
    json: bool,
) -> None:
    from afcore.imaging import deblurring

    files.check_outputs(output, other_inputs=kernels or ())
    model = make_model(method)
    measured = deblurring.MeasuredKernels.load(*kernels) if kernels else None
    pair = files.read()
    sharp = deblurring.deblur(pair, measured, model)
    files.write_light(output, pair, sharp)
    height, width = sharp.shape[:2]
    if json:
        print_json({"output": str(output), "width": width, "height": height})
    else:
        print(f"Deblurred {width}x{height} pixels into {output}")


def _clip(
    files: PairFiles,
    output: Path,
    kernels: tuple[Path, Path] | None,
    method: str | None,
    json: bool,
) -> None:
    from afcore.imaging import MeasuredKernels, VideoDeblurrer
    from aftools.imaging.clip_files import deblur_clip

    measured = MeasuredKernels.load(*kernels) if kernels else None
    done = deblur_clip(files, output, VideoDeblurrer(measured, make_video_model(method)))
    if json:
        print_json(done)
        return
    print(f"Deblurred {done['frames']} frames of {done['width']}x{done['height']} into {output}")
    if done["cuts"]:
        print(f"Started afresh after a cut at {', '.join(done['cuts'])}")
