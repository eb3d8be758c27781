"""`afcore depth`."""

from pathlib import Path
from typing import Annotated

import typer

from aftools.common import options as options
from aftools.imaging import pair_files as pair_options
from aftools.imaging.pair_models import MethodOption, make_model


def depth(
    left: pair_options.LeftArgument,
    right: pair_options.RightArgument,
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
    method: MethodOption = None,
    flat: pair_options.FlatOption = None,
    profile: options.ProfileOption = None,
    split: options.SplitOption = None,
    black_level: options.BlackLevelOption = None,
    white_level: options.WhiteLevelOption = None,
    gamma: pair_options.GammaOption = None,
    json: options.JsonOption = False,
) -> None:
    """Measure depth at every pixel of a dual-pixel pair."""
    from aftools.cli.depth_outputs import DepthOutputs

    files = pair_options.PairFiles(
        left, right, flat, profile, split, black_level, white_level, gamma
    )
    outputs = DepthOutputs(output, confidence, preview, metres)
    summary, lines = outputs.make(files, make_model(method), lens_position)
    if json:
        options.print_json(summary)
    else:
        print(*lines, sep="\n")
