"""`afcore capture`."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from afcore.checks import check_choice, check_number
from afcore.control.decision import Strategy
from afcore.errors import InputError
from afcore.io.outputs import unused_name
from aftools.boards.options import parse_dioptres, prepare_for_board
from aftools.cli import options
from aftools.cli.recording_options import (
    RecordLastOption,
    RecordOption,
    exit_if_incomplete,
    recording,
)
from aftools.common.estimators import make_estimator
from aftools.common.options import parse_window, print_json, print_notes


def capture(
    devices: options.DevicesGroup,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="A .jpg, .png or .tif file. A bracket numbers it, or fills a folder. "
            "Default: named by the time.",
        ),
    ] = None,
    bracket: Annotated[
        bool,
        typer.Option("--bracket", "--stack", help="Take a focus stack over the subject's depth."),
    ] = False,
    fuse: Annotated[
        bool, typer.Option("--fuse", help="Take a stack, and fuse it into one sharp picture too.")
    ] = False,
    span: Annotated[
        str | None,
        typer.Option("--range", metavar="FAR,NEAR", help="Bracket over these dioptres instead."),
    ] = None,
    step: Annotated[
        float | None,
        typer.Option(metavar="DIOPTRES", help="A bracket's spacing. Default: the depth of field."),
    ] = None,
    strategy: options.StrategyOption = "hybrid",
    estimator: options.EstimatorOption = None,
    window: options.WindowOption = None,
    limits: options.LimitsOption = None,
    record: RecordOption = None,
    record_last: RecordLastOption = None,
    json: options.JsonOption = False,
) -> None:
    """Focus and take a picture, or a focus bracket. Each file holds its lens position."""
    prepare_for_board()
    from aftools.boards.capturing import Capture
    from aftools.boards.opening import open_from_options

    check_choice("--strategy", strategy, Strategy)
    bracket = bracket or fuse or bool(span)
    if step is not None and not bracket:
        raise InputError("--step needs --bracket or --range")
    area, reach = parse_window(window), parse_dioptres("--limits", limits)
    name = time.strftime("afcore-%Y%m%d-%H%M%S") + ("" if bracket else ".jpg")
    job = Capture(
        output or unused_name(Path(name)),
        bracket=bracket,
        fuse=fuse,
        span=parse_dioptres("--range", span),
        step=step if step is None else check_number("--step", step, 1e-3),
        full_size=devices.size is None,
    )
    if record and job.writes(record):
        raise InputError(f"a picture would replace the recording {record}: rename one of them")
    report: Callable[[str], None] = (lambda line: None) if json else print
    with ExitStack() as stack:
        board = open_from_options(stack, devices, window=area, limits=reach, for_pictures=True)
        measurer = make_estimator(estimator, board.profile)
        controller = board.autofocus(strategy, "auto", area, measurer, limits=reach)
        loop = board.loop(controller)
        recorder = stack.enter_context(recording(loop, record, record_last))
        summary = job.run(board, loop, controller, report)
    if fuse:  # with the camera closed, so that its buffers are free
        summary["fused"] = job.fuse_files([Path(file["path"]) for file in summary["files"]], report)
    if json:
        print_json(summary)
    if not summary["files"]:
        print_notes([f"no picture was taken: {summary['failure']}"])
        raise typer.Exit(1)
    exit_if_incomplete(recorder)
