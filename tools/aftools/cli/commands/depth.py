"""`afcore depth`."""

from pathlib import Path
from typing import Annotated

import typer

from aftools.cli import options
from aftools.common.options import print_json
from aftools.imaging.pair_models import make_model


def depth(
    files: options.PairGroup,
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A .tif, .exr or .npy for float32 disparity in pixels; a .png or .jpg previews.",
        ),
    ],
    confidence: Annotated[
        Path | None, typer.Option(metavar="FILE.tif", help="Save confidence, from 0 to 1.")
    ] = None,
    preview: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Save a coloured picture of it.")
    ] = None,
    metres: Annotated[
        Path | None, typer.Option(metavar="FILE.tif", help="Save distance, if the profile allows.")
    ] = None,
    lens_position: Annotated[
        float | None,
        typer.Option(metavar="DIOPTRES", help="Where the lens was focused. Default: as LEFT says."),
    ] = None,
    method: options.MethodOption = None,
    json: options.JsonOption = False,
) -> None:
    """Measure depth at every pixel of a dual-pixel pair."""
    from aftools.cli.depth_outputs import DepthOutputs

    outputs = DepthOutputs(output, confidence, preview, metres)
    summary, lines = outputs.make(files, make_model(method), lens_position)
    if json:
        print_json(summary)
    else:
        print(*lines, sep="\n")
