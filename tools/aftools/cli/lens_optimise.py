"""The options of `afcore lens optimise`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from afcore.checks import check_extra
from afcore.io.outputs import check_outputs, unused_name
from aftools.cli import options
from aftools.cli.lens_options import FNumberOption, GlassOption, LensArgument, read_lens
from aftools.common.options import print_json, print_notes
from aftools.common.signals import uninterrupted


def optimise(
    file: LensArgument,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE.zmx", help="Default: NAME-optimised.zmx."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Default: named as the output.")
    ] = None,
    task: Annotated[
        str, typer.Option(metavar="picture|autofocus", help="What to design for.")
    ] = "picture",
    loss: Annotated[
        str | None,
        typer.Option(metavar="FILE.py:NAME", help="Score pictures by your own torch function."),
    ] = None,
    electrons: Annotated[
        float | None,
        typer.Option(metavar="N", help="In a mid-grey pixel. Default: 60, or 1000 for autofocus."),
    ] = None,
    pixel_pitch: Annotated[
        float | None, typer.Option(metavar="UM", help="Default: 1/4000 of the image circle.")
    ] = None,
    min_glass: Annotated[
        float | None, typer.Option(metavar="MM", help="Default: 0.15 x the focal length's root.")
    ] = None,
    min_air: Annotated[
        float | None, typer.Option(metavar="MM", help="Default: 0.025 x the focal length's root.")
    ] = None,
    max_change: Annotated[
        float,
        typer.Option(metavar="SHARE", help="Of a slope, or of a thickness over the lens's length."),
    ] = 0.15,
    max_sensitivity: Annotated[
        float, typer.Option(metavar="RATIO", help="To build errors, over the starting lens's.")
    ] = 1.0,
    effort: Annotated[float, typer.Option(metavar="N", help="Scales every stage.")] = 1.0,
    seed: options.SeedOption = 0,
    work: options.WorkOption = None,
    glass: GlassOption = None,
    f_number: FNumberOption = None,
    json: options.JsonOption = False,
) -> None:
    """Design a lens together with the processing behind it. After an interruption, run it again."""
    check_extra("optics", "optimising a lens", "torch", "optiland")
    output = output or unused_name(Path(f"{file.stem}-optimised.zmx"), ".html")
    check_outputs(output, inputs=[file], suffixes=[".zmx"])
    check_outputs(report, inputs=[file], suffixes=[".html"])
    lens = read_lens(file, glass, f_number)

    from afmodels.codesign import Limits, Plan, optimise
    from afsim.lenses import write_zmx
    from aftools.codesign.report import write_report
    from aftools.codesign.summary import describe, summarise
    from aftools.codesign.tasks import choose_task
    from aftools.training.files import work_folder

    limits = Limits(
        least_glass_mm=min_glass,
        least_air_mm=min_air,
        most_change=max_change,
        most_sensitivity=max_sensitivity,
    )
    plan = Plan(pixel_um=pixel_pitch, limits=limits, effort=effort, seed=seed)
    with redirect_stdout(sys.stderr):  # a user's loss may print
        chosen = choose_task(task, loss, electrons)
        with work_folder(work, output) as folder:
            result = optimise(lens, chosen, plan, folder, lambda line: print_notes([line]))
            report = report or unused_name(output.with_suffix(".html"))
            summary = summarise(result) | {"output": str(output), "report": str(report)}
            with uninterrupted():
                write_zmx(result.lens, output, [file])
                write_report(result, summary, file, report)
    if json:
        print_json(summary)
    else:
        print(*describe(summary), f"Saved {output} and {report}", sep="\n")
