"""`afcore train`."""

from pathlib import Path
from typing import Annotated

import typer

from afcore.checks import check_extra
from afcore.errors import InputError
from afcore.io.outputs import check_outputs
from aftools.cli import options
from aftools.common.estimators import MOBILENET
from aftools.common.options import print_json, print_notes, profile_with

_AFRESH = {"exposures": 110_000, "steps": 48_000, "rate": 5e-3, "batch": 128}
_TWO_FRAMES = {"exposures": 144_000, "steps": 30_000, "rate": 3e-3, "batch": 256}
_FINE_TUNING = {"exposures": 4000, "steps": 1000, "rate": 1e-4, "batch": 128}


def train(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.onnx", help="The model.")],
    stacks: Annotated[
        Path | None,
        typer.Argument(help="Also learn from these: a set or folders of stacks, as for `eval`."),
    ] = None,
    network: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="defocus; two-frames, for plain frames; or video, which deblurs clips. The last "
            "two have their own defaults.",
        ),
    ] = "defocus",
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="mobilenet|FILE", help="Fine-tune this model."),
    ] = None,
    exposures: Annotated[
        int | None,
        typer.Option(metavar="N", help="Simulated ones. Default: 110000, or 4000 with --from."),
    ] = None,
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="Default: 48000, or 1000 with --from.")
    ] = None,
    batch: Annotated[
        int | None, typer.Option(metavar="N", help="Tiles in each step. Default: 128.")
    ] = None,
    learning_rate: Annotated[
        float | None, typer.Option(metavar="RATE", help="Default: 0.005, or 0.0001 with --from.")
    ] = None,
    seed: options.SeedOption = 0,
    photos: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Sharp photographs for the simulator.")
    ] = None,
    profile: options.ProfileOption = None,
    split: options.SplitOption = None,
    black_level: options.BlackLevelOption = None,
    patches: Annotated[int, typer.Option(metavar="N", help="At most so many a stack.")] = 8,
    near_m: Annotated[
        float | None, typer.Option(metavar="METRES", help="The near end of the depth scale.")
    ] = None,
    truth: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For folders: a table of stack, best file.")
    ] = None,
    work: options.WorkOption = None,
    json: options.JsonOption = False,
) -> None:
    """Train the defocus network, or fine-tune it. After an interruption, run it again."""
    check_extra("train", "training", "torch", "onnx")
    check_outputs(output, suffixes=[".onnx"])
    if network.lower() == "video":
        from aftools.training.video import train_video

        if any((stacks, start, photos, profile, split, black_level, near_m, truth)):
            raise InputError("--network video learns from the simulator: give it no data or --from")
        train_video(output, exposures, steps, batch, learning_rate, seed, work, json)
        return
    two_frames = network.lower() == "two-frames"
    if network.lower() != "defocus" and not two_frames:
        raise InputError(f"--network must be defocus, two-frames or video, not {network!r}")
    if two_frames and (stacks or start or profile):
        raise InputError(
            "--network two-frames learns from the simulator: give no stacks, --from or --profile"
        )

    from afcore.checks import check_number
    from afmodels.defocus.mobilenet import open_defocus_model
    from afmodels.defocus.training import run
    from afmodels.defocus.training.two_frames import train_two_frames
    from afmodels.training.loop import Schedule
    from aftools.evaluation.plan import Plan
    from aftools.evaluation.sources import find_sources_with
    from aftools.evaluation.truth import read_labels
    from aftools.training.files import read_photographs, work_folder
    from aftools.training.stacks import Labelling, stack_set

    usual = _TWO_FRAMES if two_frames else _FINE_TUNING if start else _AFRESH
    schedule = Schedule(
        steps=int(usual["steps"]) if steps is None else steps,
        learning_rate=usual["rate"] if learning_rate is None else learning_rate,
        seed=seed,
    )
    exposures = int(usual["exposures"]) if exposures is None else exposures
    batch = int(usual["batch"]) if batch is None else batch
    camera = profile_with(profile, split=split)
    lens = camera if camera.traced else None
    recipe = run.Recipe(schedule=schedule, exposures=exposures, batch=batch, lens=lens)
    if not (stacks or exposures):
        raise InputError("there is nothing to train on: give stacks, or --exposures above 0")
    base = None
    if start:
        base = open_defocus_model(None if start.lower() == MOBILENET else start)
        check_outputs(output, inputs=[base.path])
    if near_m is not None:
        check_number("--near-m", near_m, 1e-3, 50)
    plan = Plan(tasks=(), most_patches=patches, find_split=not (split or profile))
    sources = find_sources_with(stacks, profile, split, black_level) if stacks else []
    labelling = Labelling(plan, near_m, read_labels(truth, sources) if truth and sources else {})
    photographs = read_photographs(photos) if photos else []

    def tell(line: str) -> None:
        print_notes([line])

    with work_folder(work, output) as folder:
        if two_frames:
            scores = {"simulated": train_two_frames(recipe, photographs, folder, output, tell)}
        else:
            sets = {"stacks": stack_set(sources, labelling, folder, tell)} if sources else {}
            if exposures:
                sets["simulated"] = run.simulated_set(recipe, photographs, folder, tell)
            scores = run.train(recipe, sets, base, folder, output, tell)
    if json:
        print_json({"model": str(output), "held_out": scores})
        return
    if two_frames:
        print(
            f"held-out frames: median error {scores['simulated']['median_error_px']:.2f} px of blur"
        )
        print(f"wrote {output}, checked against torch; use it with TwoFrameDefocus")
        return
    for name, metrics in scores.items():
        before = f" (before: {metrics['median_error_px_before']:.2f})" if base else ""
        print(
            f"held-out {name} tiles: median error {metrics['median_error_px']:.2f} px of blur"
            f"{before}, {metrics['within_two_sigma']:.0%} within two sigma"
        )
    print(f"wrote {output}, checked against torch; use it with --estimator {output}")
