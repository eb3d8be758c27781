"""`afcore deblur`."""

from pathlib import Path
from typing import Annotated

import typer

from aftools.common import options as options
from aftools.imaging import pair_files as pairs
from aftools.imaging.pair_models import MethodOption, make_model


def deblur(
    left: pairs.LeftArgument,
    right: pairs.RightArgument,
    output: pairs.PictureOutputOption,
    kernels: Annotated[
        tuple[Path, Path] | None,
        typer.Option(
            metavar="LEFT.npy RIGHT.npy",
            help="Kernels measured at one defocus. Default: the profile's, or fitted to the pair.",
        ),
    ] = None,
    flat: pairs.FlatOption = None,
    profile: options.ProfileOption = None,
    split: options.SplitOption = None,
    black_level: options.BlackLevelOption = None,
    white_level: options.WhiteLevelOption = None,
    gamma: pairs.GammaOption = None,
    method: MethodOption = None,
    json: options.JsonOption = False,
) -> None:
    """Bring the defocused parts of a dual-pixel pair into focus."""
    from afcore.imaging import deblurring

    files = pairs.PairFiles(left, right, flat, profile, split, black_level, white_level, gamma)
    files.check_outputs(output, other_inputs=kernels or ())
    model = make_model(method)
    measured = deblurring.MeasuredKernels.load(*kernels) if kernels else None
    pair = files.read()
    sharp = deblurring.deblur(pair, measured, model)
    files.write_light(output, pair, sharp)
    height, width = sharp.shape[:2]
    if json:
        options.print_json({"output": str(output), "width": width, "height": height})
    else:
        print(f"Deblurred {width}x{height} pixels into {output}")
