"""`afcore deblur`."""

from pathlib import Path
from typing import Annotated

import typer

from aftools.cli import options
from aftools.common.options import print_json
from aftools.imaging.pair_models import make_model


def deblur(
    files: options.PairGroup,
    output: options.PictureOutputOption,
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
    """Bring the defocused parts of a dual-pixel pair into focus."""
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
