"""`afcore assist`: active stereo with a learned pattern."""

from pathlib import Path
from typing import Annotated

import typer

from afcore.checks import check_extra
from afcore.errors import InputError
from afcore.io.outputs import check_outputs
from aftools.cli import options
from aftools.common.options import Outcome, print_json

assist = typer.Typer(help="Range blank and dark subjects by active stereo, with a learned pattern.")

ModelOption = Annotated[
    Path | None, typer.Option(metavar="FILE.onnx", help="From `train`. Default: the shipped one.")
]
PatternOption = Annotated[
    str | None,
    typer.Option(
        metavar="learned|FILE",
        help="What the projector throws: the model's DOE, a DOE's .npz, or a picture.",
    ),
]
MaxDisparityOption = Annotated[
    int | None, typer.Option(metavar="PX", help="Default: 96, or 15% of a width over 640.")
]
WavelengthOption = Annotated[float, typer.Option(metavar="NM", help="The laser's.")]
MaterialOption = Annotated[
    str,
    typer.Option(
        metavar="NAME|INDEX", help="fused-silica, bk7, pmma, polycarbonate or a refractive index."
    ),
]


@assist.command()
def depth(
    left: Annotated[Path, typer.Argument(help="The left camera's rectified picture.")],
    right: Annotated[Path, typer.Argument(help="The right camera's.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="An .npz of everything; a .tif of disparity, with -metres.tif and -valid.png "
            "beside it; or a .png to look at.",
        ),
    ] = None,
    pattern: PatternOption = None,
    focal_px: Annotated[
        float | None, typer.Option(metavar="PX", help="For metres. Default with a DOE: 1132.")
    ] = None,
    baseline_mm: Annotated[
        float | None, typer.Option(metavar="MM", help="For metres. Default with a DOE: 55.")
    ] = None,
    max_disparity: MaxDisparityOption = None,
    dual_pixel: Annotated[
        tuple[Path, Path] | None,
        typer.Option(metavar="LEFT RIGHT", help="Also use this pair, of the left camera's field."),
    ] = None,
    profile: options.ProfileOption = None,
    split: options.SplitOption = None,
    black_level: options.BlackLevelOption = None,
    model: ModelOption = None,
    json: options.JsonOption = False,
) -> None:
    """Disparity, metres and validity. --profile, --split and --black-level are --dual-pixel's."""
    if not dual_pixel:
        _refuse("without --dual-pixel", profile=profile, split=split, black_level=black_level)

    from aftools.assist.depth import DepthJob
    from aftools.imaging.pair_files import PairFiles

    second = dual_pixel and PairFiles(*dual_pixel, None, profile, split, black_level)
    job = DepthJob(left, right, pattern, focal_px, baseline_mm, max_disparity, second, model)
    _print(job.run(output), json)


@assist.command()
def export(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.npz", help="The DOE.")],
    wavelength_nm: WavelengthOption = 850.0,
    material: MaterialOption = "fused-silica",
    model: ModelOption = None,
    json: options.JsonOption = False,
) -> None:
    """Write the DOE's phase, its far field, and the height map to make it from."""
    check_outputs(output, inputs=[model], suffixes=[".npz"])

    from afmodels.assist.active_stereo import ActiveStereo
    from aftools.assist.does import Etching

    _print(Etching.of(material, wavelength_nm).write(ActiveStereo(model).doe, output), json)


@assist.command()
def train(
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE", help="An .onnx, or an .npz with --target."),
    ],
    light: Annotated[
        str | None,
        typer.Option(metavar="indoor|outdoor|general", help="What to train for. Default: general."),
    ] = None,
    noise: Annotated[
        float | None,
        typer.Option(metavar="SIGMA", help="The cameras', of full scale. Default: 0.02."),
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="shipped|FILE", help="Go on from this model.")
    ] = None,
    new_doe: Annotated[
        bool, typer.Option("--new-doe", help="With --from, start the DOE from a random phase.")
    ] = False,
    pattern: PatternOption = None,
    two_view: Annotated[
        bool, typer.Option("--two-view", help="Never show the network the pattern.")
    ] = False,
    pairs: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Fine-tune on these left and right pictures instead."),
    ] = None,
    max_disparity: MaxDisparityOption = None,
    target: Annotated[
        Path | None,
        typer.Option(metavar="PICTURE", help="Design a DOE with this far field instead."),
    ] = None,
    wavelength_nm: WavelengthOption = 850.0,
    material: MaterialOption = "fused-silica",
    steps: Annotated[
        int | None,
        typer.Option(metavar="N", help="Default: 6000, or 400 with --pairs or --target."),
    ] = None,
    learning_rate: Annotated[
        float | None,
        typer.Option(
            metavar="RATE", help="Default: 0.007, 0.002 with --from, 0.0003 with --pairs."
        ),
    ] = None,
    seed: options.SeedOption = 0,
    work: options.WorkOption = None,
    json: options.JsonOption = False,
) -> None:
    """Learn a DOE and its network together, or the network alone under a given --pattern."""
    check_extra("train", "training", "torch", "onnx")
    if target:
        others = {"pairs": pairs, "pattern": pattern, "from": start, "work": work}
        _refuse("with --target", **others, learning_rate=learning_rate)
    if target or pairs:
        mode = "with --target" if target else "with --pairs"
        _refuse(mode, light=light, noise=noise, two_view=two_view or None, new_doe=new_doe or None)
    if pattern:
        _refuse("with --pattern", new_doe=new_doe or None)
    if not pairs:
        _refuse("without --pairs", max_disparity=max_disparity)
    check_outputs(output, inputs=[target, pattern], suffixes=[".npz" if target else ".onnx"])

    from aftools.assist import training
    from aftools.assist.does import Etching

    if target:
        etching = Etching.of(material, wavelength_nm)
        _print(training.design(target, steps, seed, etching, output), json)
        return
    job = training.TrainingJob(output, start, pattern, steps, learning_rate, seed, work)
    if pairs:
        _print(job.tune(pairs, max_disparity), json)
    else:
        noise = 0.02 if noise is None else noise
        _print(job.learn(light or "general", noise, not two_view, new_doe), json)


def _refuse(when: str, **unused: object) -> None:
    """Ignoring an option would give the user something other than what they asked for."""
    for name, value in unused.items():
        if value is not None:
            raise InputError(f"--{name.replace('_', '-')} has no use {when}")


def _print(outcome: Outcome, json: bool) -> None:
    if json:
        print_json(outcome.summary)
    else:
        print(*outcome.lines, sep="\n")
