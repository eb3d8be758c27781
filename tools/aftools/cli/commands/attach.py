"""`afcore attach`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from afcore.checks import check_number
from afcore.errors import AfcoreError, InputError
from afcore.io.outputs import check_outputs, unused_name
from aftools.boards.options import parse_dioptres, prepare_for_board
from aftools.cli import options
from aftools.cli.recording_options import RecordLastOption, RecordOption, recording
from aftools.common.options import parse_aim

if TYPE_CHECKING:
    from afdrivers.bridge.camera import BridgedCamera
    from afdrivers.bridge.server import BridgeServer

_LATE_SHARE = 0.1  # of the frames; fewer late answers than this are not worth a warning


def attach(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="A program that uses libcamera.")
    ],
    profile: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME|FILE",
            help="A profile to lay over the camera's. Repeat it for camera 0, 1 and so on.",
        ),
    ] = None,
    strategy: options.StrategyOption = "hybrid",
    prefer: Annotated[
        str, typer.Option(metavar="NAME", help="Of several depths: near, far or largest.")
    ] = "near",
    window: options.WindowsOption = None,
    track: options.TrackOption = False,
    limits: options.LimitsOption = None,
    pull: Annotated[
        float,
        typer.Option(metavar="SECONDS", help="How long AfSpeed Normal takes to change subject."),
    ] = 0.25,
    deadline: Annotated[
        int, typer.Option(metavar="MS", help="How long libcamera waits for each answer.")
    ] = 8,
    or_stock: Annotated[
        bool,
        typer.Option("--or-stock", help="If the bridge is not ready, run the program without it."),
    ] = False,
    record: RecordOption = None,
    record_last: RecordLastOption = None,
) -> None:
    """Run a libcamera program, with afcore as its autofocus."""
    prepare_for_board()
    from afdrivers.bridge.installation import bridge_status
    from afdrivers.bridge.program import Program, exit_like, preloading

    program, bridge = Program(command), bridge_status()
    if or_stock and not bridge.ready:
        _say(f"{bridge.problem}, so libcamera's own autofocus runs: {bridge.fix}")
        exit_like(program.run({}))
    bridge.require()
    environment = preloading(bridge)

    from afdrivers.bridge.server import BridgeServer

    _check_recording(record, record_last)
    with ExitStack() as recorders:

        def start_recording(camera: "BridgedCamera") -> None:
            path = record if not record or server.starts == 1 else unused_name(record)
            try:
                recorders.enter_context(recording(camera.loop, path, record_last))
            except (AfcoreError, OSError) as error:  # focus matters more than its record
                _say(f"this camera is not recorded: {error}")

        with BridgeServer(
            profile or (),
            deadline_ms=deadline,
            on_start=start_recording,
            strategy=strategy,
            prefer=prefer,
            **parse_aim(window, pull, track),
            limits=parse_dioptres("--limits", limits),
        ) as server:
            status = program.run(environment | server.environment)
    _warn(server, status, deadline)
    exit_like(status)


def _check_recording(path: Path | None, last_s: float | None) -> None:
    """Recording begins only with the camera, which is too late to refuse."""
    if path is None and last_s is None:
        return
    from afcore.io.recorder import MAX_LEAD_UP_S
    from afcore.io.recording_format import MAGIC

    if last_s is not None:
        check_number("--record-last", last_s, 1e-3, MAX_LEAD_UP_S)
    check_outputs(path)
    if path and path.exists():
        with path.open("rb") as file:
            if not MAGIC.startswith(file.read(len(MAGIC))):
                raise InputError(f"will not record over {path}, which is not a recording")


def _warn(server: "BridgeServer", status: int, deadline_ms: int) -> None:
    if not server.starts and status == 0:
        _say("no camera used afcore's autofocus; `afcore doctor` may say why")
    if server.late_frames > _LATE_SHARE * server.frames + 2:
        _say(
            f"{server.late_frames} of {server.frames} answers took over {deadline_ms} ms, "
            "and reached the lens a frame late; --deadline allows longer"
        )


def _say(text: str) -> None:
    print(f"afcore: {text}", file=sys.stderr)
