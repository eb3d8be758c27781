"""`afcore lens`: Zemax prescriptions."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from afcore.checks import check_number
from afcore.io.outputs import check_outputs, unused_name
from aftools.cli import options
from aftools.cli.lens_optimise import optimise
from aftools.cli.lens_options import (
    FNumberOption,
    GlassOption,
    LensArgument,
    parse_numbers,
    read_lens,
)
from aftools.common.options import print_json, profile_with
from aftools.reports.figure_files import FIGURE_SUFFIXES, write_figure

lens = typer.Typer(help="Show a Zemax lens, export it for the simulator, or optimise it.")


@lens.command()
def show(
    file: LensArgument,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The picture. Default: afcore-lens.png, or none with --json.",
        ),
    ] = None,
    glass: GlassOption = None,
    f_number: FNumberOption = None,
    refocus: Annotated[
        bool, typer.Option("--refocus", help="Move the sensor to the best focus on axis.")
    ] = False,
    json: options.JsonOption = False,
) -> None:
    """Print a lens's focal length and F-number, and draw its layout, PSFs, MTF and vignetting."""
    output = output or (None if json else unused_name(Path("afcore-lens.png")))
    check_outputs(output, inputs=[file], suffixes=FIGURE_SUFFIXES)

    from afsim.lenses.analysis import at_best_focus
    from aftools.lenses.summary import describe, first_order

    prescription = read_lens(file, glass, f_number)
    if refocus:
        prescription = at_best_focus(prescription, prescription.dioptres)
    properties = first_order(prescription)
    if output:
        from aftools.lenses.sheet import LensSheet

        sheet = LensSheet(prescription)
        properties |= sheet.metrics() | {"picture": str(output)}
        write_figure(sheet.figure(file.name), output, [file])
    if json:
        print_json(properties)
    else:
        print(*describe(properties), f"Saved {output}", sep="\n")


@lens.command()
def export(
    file: LensArgument,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.toml", help="The profile.")
    ],
    pixel_pitch: Annotated[
        float, typer.Option(metavar="UM", help="Of the arrays that afcore gets, after binning.")
    ],
    sensor: Annotated[
        str | None,
        typer.Option(metavar="WIDTHxHEIGHT", help="In mm. Default: out to the widest field."),
    ] = None,
    split: options.SplitOption = None,
    nearest: Annotated[
        float | None,
        typer.Option(metavar="METRES", help="Nearest focus. Default: 10 focal lengths, or 0.083."),
    ] = None,
    microlens: Annotated[
        str | None,
        typer.Option(
            metavar="R,F,DEPTH,WIDTH,SPREAD",
            help="Its radius and focal length, the photodiodes' depth and width, and the light's "
            "spread, in pixel pitches. Default: 0.5,1.44,0.78,0.3,0.06.",
        ),
    ] = None,
    microlens_aim: Annotated[
        float | None,
        typer.Option(
            metavar="MM",
            help="The exit pupil distance that the microlenses are shifted for, or inf. Default: "
            "the lens's own, or 8 diagonals on a sensor of over 20 mm.",
        ),
    ] = None,
    glass: GlassOption = None,
    f_number: FNumberOption = None,
    json: options.JsonOption = False,
) -> None:
    """Trace a lens's dual-pixel kernels into a profile, for --profile in other commands."""
    check_outputs(output, inputs=[file], suffixes=[".toml"])

    from afsim.lenses.export import DualPixelSensor, traced_profile
    from afsim.lenses.microlens import Microlens
    from aftools.lenses.summary import describe_profile

    size = parse_numbers("--sensor", sensor, 2) if sensor else None
    behind = DualPixelSensor(
        pixel_pitch_um=pixel_pitch,
        size_mm=(size[0], size[1]) if size else None,
        split=profile_with(None, split=split).split,
        microlens=Microlens(*parse_numbers("--microlens", microlens, 5) if microlens else ()),
        aim_mm=microlens_aim,
    )
    near = None if nearest is None else 1 / check_number("--nearest", nearest, 1e-3, 1e3)
    prescription = read_lens(file, glass, f_number)
    profile = traced_profile(
        replace(prescription, name=prescription.name or file.stem), behind, near
    )
    profile.save(output, [file])
    if json:
        print_json(profile.to_table() | {"profile": str(output)})
    else:
        print(*describe_profile(profile), sep="\n")
        print(f"Saved {output}; try it with: afcore demo --profile {output}")


lens.command()(optimise)
