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
        str, typer.Option(metavar="picture|autofocus|detection", help="What to design for.")
    ] = "picture",
    loss: Annotated[
        str | None,
        typer.Option(metavar="FILE.py:NAME", help="Score pictures by your own torch function."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="FILE.py:NAME", help="Your detector, made by NAME(classes)."),
    ] = None,
    weights: Annotated[
        Path | None,
        typer.Option(metavar="FILE.safetensors", help="For the detector to start from."),
    ] = None,
    learning_rate: Annotated[
        float | None,
        typer.Option(metavar="RATE", help="Of the detector. Default for yours: 0.001."),
    ] = None,
    pictures: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Your labelled pictures, for detection.")
    ] = None,
    labels: Annotated[
        Path | None,
        typer.Option(metavar="FILE.json|FOLDER", help="COCO or YOLO. Default: YOLO's own layout."),
    ] = None,
    scale: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Of your pictures. Default: most objects within 32 px."),
    ] = None,
    save_weights: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.safetensors", help="The detector. Default: named as the output."
        ),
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
    check_extra("optics", "optimising a lens", "torch", "optiland", "safetensors")
    output = output or unused_name(Path(f"{file.stem}-optimised.zmx"), ".html", ".safetensors")
    check_outputs(output, inputs=[file], suffixes=[".zmx"])
    check_outputs(report, inputs=[file], suffixes=[".html"])
    sources = [path for path in (file, weights, labels) if path and path.is_file()]
    check_outputs(save_weights, inputs=sources, suffixes=[".safetensors"])
    lens = read_lens(file, glass, f_number)

    from afmodels.codesign import Detection, Limits, Plan, optimise
    from afmodels.codesign.detection.weights import save_weights as write_weights
    from afsim.lenses import write_zmx
    from aftools.codesign.report import write_report
    from aftools.codesign.summary import describe, summarise
    from aftools.codesign.tasks import DetectionOptions, choose_task
    from aftools.training.files import work_folder

    limits = Limits(
        least_glass_mm=min_glass,
        least_air_mm=min_air,
        most_change=max_change,
        most_sensitivity=max_sensitivity,
    )
    plan = Plan(pixel_um=pixel_pitch, limits=limits, effort=effort, seed=seed)
    detection = DetectionOptions(
        model=model,
        weights=weights,
        learning_rate=learning_rate,
        pictures=pictures,
        labels=labels,
        scale=scale,
        save_weights=save_weights,
    )
    with redirect_stdout(sys.stderr):  # a user's loss or model may print
        chosen = choose_task(task, loss, electrons, detection)
        with work_folder(work, output) as folder:
            result = optimise(lens, chosen, plan, folder, lambda line: print_notes([line]))
            report = report or unused_name(output.with_suffix(".html"))
            saved, trained = {"output": output, "report": report}, result.contenders["joint"].task
            summary = summarise(result)
            with uninterrupted():
                write_zmx(result.lens, output, [file])
                if isinstance(trained, Detection):
                    saved["weights"] = save_weights or unused_name(
                        output.with_suffix(".safetensors")
                    )
                    write_weights(trained.network, trained.classes, saved["weights"], sources)
                write_report(result, summary, file, report)
    if json:
        print_json(summary | {name: str(path) for name, path in saved.items()})
    else:
        print(*describe(summary), f"Saved {' and '.join(map(str, saved.values()))}", sep="\n")
