"""`afcore fuse`."""

from pathlib import Path
from typing import Annotated

import typer

from aftools.cli import options
from aftools.common.options import print_json


def fuse(
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT...", help="Pictures, a folder, a z-stack or a video."),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A .jpg, .png or .tif file.")
    ],
    depth: Annotated[
        Path | None,
        typer.Option("--depth", "--depth-map", metavar="FILE", help="Save a depth map too."),
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(
            metavar="select|pyramid|network",
            help="Default: select. Pyramid suits hair and transparent subjects.",
        ),
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE.onnx", help="Your own decision network.")
    ] = None,
    align: Annotated[
        str,
        typer.Option(metavar="auto|always|never", help="Auto leaves registered frames untouched."),
    ] = "auto",
    no_align: Annotated[bool, typer.Option("--no-align", help="As --align never.")] = False,
    even_exposure: Annotated[
        bool, typer.Option(help="Even out brightness and white balance between frames.")
    ] = True,
    reference: Annotated[
        str | None,
        typer.Option(
            metavar="FILE|N",
            help="The frame to align to, by name or from 0. Default: the narrowest view.",
        ),
    ] = None,
    crop: Annotated[bool, typer.Option("--crop", help="Keep only what every frame shows.")] = False,
    positions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The table of lens positions to use.")
    ] = None,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print only warnings.")] = False,
    json: options.JsonOption = False,
) -> None:
    """Fuse a focal stack into one sharp picture."""
    from aftools.imaging.fusing import Fusion

    when = "never" if no_align else align
    job = Fusion(output, depth, method, model, when, even_exposure, reference, crop, quiet)
    summary, lines = job.run(inputs, positions)
    if json:
        print_json(summary)
    elif not quiet:
        print(*lines, sep="\n")
