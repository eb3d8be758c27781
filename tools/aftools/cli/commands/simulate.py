"""`afcore simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from afcore.errors import InputError
from aftools.cli import options
from aftools.common.options import parse_size, profile_with


def simulate(
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(
            help="A photo and its depth map, or folders of them. Default: procedural scenes."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "--output", "-o", metavar="FOLDER", help="A new folder.")
    ] = None,
    scenes: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=100_000, help="How many. Default: one a photo, or 4."),
    ] = None,
    size: Annotated[
        str | None,
        typer.Option(
            metavar="WIDTHxHEIGHT", help="Default: the photo's, up to 2016 px, or 384x256."
        ),
    ] = None,
    light: Annotated[float, typer.Option(metavar="ELECTRONS", help="In each half pixel.")] = 300.0,
    true_depth: Annotated[
        bool,
        typer.Option(
            "--true-depth", help="Keep metric depths instead of spreading over the sweep."
        ),
    ] = False,
    profile: options.ProfileOption = None,
    split: options.SplitOption = None,
    seed: Annotated[
        int, typer.Option(metavar="N", min=0, help="The same seed gives the same set.")
    ] = 0,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Processes. Default: one a core.")
    ] = None,
) -> None:
    """Render labelled dual-pixel focal stacks, in the Learning to Autofocus layout."""
    from afcore.io.names import visible_entries
    from afcore.io.rgbd import find_rgbd
    from aftools.evaluation.simulated_sets import SIMULATED_PROFILE, Rendering, write_set

    inputs = inputs or []
    if out is None:
        if (
            len(inputs) != 1
            or inputs[0].is_file()
            or (inputs[0].exists() and visible_entries(inputs[0]))
        ):
            raise InputError("say where to write the set, with -o FOLDER")
        out, inputs = inputs[0], []
    rendering = Rendering(
        profile=profile_with(profile, SIMULATED_PROFILE, split=split),
        shape=parse_size("--size", size)[::-1] if size else None,
        light=light,
        true_depth=true_depth,
        seed=seed,
    )
    count = write_set(out, rendering, find_rgbd(inputs) if inputs else [], scenes, jobs)
    print(f"wrote {count} stacks to {out}; score them with: afcore eval {out}")
