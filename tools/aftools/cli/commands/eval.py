"""`afcore eval`."""

from pathlib import Path
from typing import Annotated

import typer

from afcore.errors import InputError
from afcore.io.outputs import check_outputs
from aftools.cli import options
from aftools.common.estimators import model_file
from aftools.common.options import parse_window


def eval(
    path: Annotated[
        Path,
        typer.Argument(help="A Learning to Autofocus set, folders of stacks, or pairs with truth."),
    ],
    problem: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="focal-stack, single-slice, multi-step or closed-loop; depth or deblur.",
        ),
    ] = None,
    method: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only these methods. Default: all.")
    ] = None,
    steps: Annotated[int, typer.Option(metavar="N", help="Slices seen in multi-step.")] = 2,
    estimator: options.EstimatorOption = None,
    profile: options.ProfileOption = None,
    split: options.SplitOption = None,
    black_level: options.BlackLevelOption = None,
    near_m: Annotated[
        float | None,
        typer.Option(
            "--near-m",
            "--near",
            metavar="METRES",
            help="The near end of the depth scale. Default: 0.2 or 0.1, as the contrast peaks say.",
        ),
    ] = None,
    patch: Annotated[int, typer.Option(metavar="PX", help="The side of a patch.")] = 128,
    stride: Annotated[
        int | None, typer.Option(metavar="PX", help="Between patches. Default: their side.")
    ] = None,
    patches: Annotated[
        int | None, typer.Option(metavar="N", help="At most so many a stack.")
    ] = None,
    least_confidence: Annotated[
        float, typer.Option(metavar="SHARE", help="The median depth confidence that a patch needs.")
    ] = 0.98,
    window: options.WindowOption = None,
    truth: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For folders: a table of stack, best file.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Processes. Default: one a core.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the scores; - prints them.")
    ] = None,
    html: Annotated[
        Path | None, typer.Option("--html", "--report", metavar="FILE", help="Save a report.")
    ] = None,
    json: options.JsonOption = False,
) -> None:
    """Score autofocus over many focal stacks, or depth and deblurring over dual-pixel pairs."""
    from afcore.checks import check_number
    from afcore.io.pair_sets import find_pair_scenes
    from afmodels.defocus.mobilenet import open_defocus_model
    from aftools.evaluation.journal import open_journal
    from aftools.evaluation.outputs import publish
    from aftools.evaluation.pair_scoring import PROBLEMS, Trial
    from aftools.evaluation.pairs import evaluate_pairs
    from aftools.evaluation.plan import Plan, choose_tasks
    from aftools.evaluation.run import evaluate
    from aftools.evaluation.sources import find_sources_with
    from aftools.evaluation.truth import read_labels

    if json and csv == Path("-"):
        raise InputError("--json and --csv - cannot share standard output")
    check_outputs(None if csv == Path("-") else csv, html, inputs=[path, truth, profile, estimator])
    problems, methods = _names(problem), _names(method)
    on_pairs = any(name.lower() in PROBLEMS for name in problems)
    scenes = find_pair_scenes(path) if on_pairs or not problems else []
    if on_pairs or scenes:
        trial = Trial(problems, methods, profile, split, black_level, least_confidence)
        evaluate_pairs(path, scenes, trial, jobs, scheduler, csv=csv, html=html, json=json)
        return
    if near_m is not None:
        check_number("--near-m", near_m, 1e-3, 50)
    model = model_file(estimator)
    plan = Plan(
        tasks=choose_tasks(problems, methods),
        estimator=str(model.resolve()) if model else estimator,
        model_sha256=open_defocus_model(model).sha256 if model else "",
        steps=steps,
        patch_px=patch,
        stride_px=patch if stride is None else stride,
        most_patches=patches,
        least_confidence=least_confidence,
        window=parse_window(window),
        find_split=not (split or profile),
    )
    sources = find_sources_with(path, profile, split, black_level)
    labels = read_labels(truth, sources) if truth else {}
    with open_journal(path, plan) as journal:
        scores = evaluate(
            sources, plan, journal, near_m=near_m, labels=labels, jobs=jobs, scheduler=scheduler
        )
        inputs = [Path(file) for file in (truth, profile, model) if file]
        publish(path.resolve().name, plan, scores, sources, inputs, csv=csv, html=html, json=json)


def _names(repeated: list[str] | None) -> list[str]:
    return [name.strip() for names in repeated or () for name in names.split(",")]
