"""`afcore run`."""

import time
from contextlib import ExitStack, suppress
from typing import Annotated

import typer

from afcore.checks import check_choice
from afcore.control.decision import Mode, State, Strategy
from afcore.errors import InputError
from aftools.boards.options import parse_dioptres, prepare_for_board
from aftools.cli import options
from aftools.cli.recording_options import (
    RecordLastOption,
    RecordOption,
    exit_if_incomplete,
    recording,
)
from aftools.common.estimators import make_estimator
from aftools.common.options import parse_aim, print_json

_EMULATED_FRAME_S = 1 / 30


def run(
    devices: options.DevicesGroup,
    mode: Annotated[
        str, typer.Option(metavar="NAME", help="continuous, or auto to focus once and stop.")
    ] = "continuous",
    strategy: options.StrategyOption = "hybrid",
    estimator: options.EstimatorOption = None,
    window: options.WindowsOption = None,
    track: options.TrackOption = False,
    pull: options.PullOption = 0.0,
    limits: options.LimitsOption = None,
    frames: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Stop after this many frames.")
    ] = None,
    contrast: Annotated[
        str, typer.Option(metavar="luma|isp", help="What picamera2 measures contrast on.")
    ] = "luma",
    record: RecordOption = None,
    record_last: RecordLastOption = None,
    json: options.JsonOption = False,
) -> None:
    """Keep a camera in focus, by the quickest safe path to its lens."""
    prepare_for_board()
    from aftools.boards.opening import open_from_options
    from aftools.boards.status import Status

    check_choice("--strategy", strategy, Strategy)
    if mode not in (Mode.CONTINUOUS, Mode.AUTO):
        raise InputError(f"--mode must be continuous or auto, not {mode!r}")
    aim, reach = parse_aim(window, pull, track), parse_dioptres("--limits", limits)
    paced = (devices.emulate or devices.camera == "sim") and frames is None
    with ExitStack() as stack:
        board = open_from_options(
            stack, devices, window=aim["window"], limits=reach, contrast=contrast
        )
        status = Status(board, quiet=json)
        reader = make_estimator(estimator, board.profile)
        controller = board.autofocus(strategy, mode, estimator=reader, limits=reach, **aim)
        loop = board.loop(controller, [status])
        recorder = stack.enter_context(recording(loop, record, record_last))
        stack.callback(status.finish)
        if mode == Mode.AUTO:
            loop.send("trigger")
        with suppress(KeyboardInterrupt):
            for step in loop:
                done = mode == Mode.AUTO and step.decision.state is not State.SCANNING
                if done or status.frames == frames:
                    break
                if paced:
                    time.sleep(max(0, _EMULATED_FRAME_S - step.decide_ns / 1e9))
        summary = status.summary()
    if json:
        print_json(summary)
    if summary["state"] is State.FAILED or summary["frames_to_focus"] is None:
        raise typer.Exit(1)
    exit_if_incomplete(recorder)
