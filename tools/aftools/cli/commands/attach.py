"""`afcore attach`."""

import os
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from afcore.errors import AfcoreError, InputError
from aftools.boards.options import need_linux, parse_dioptres
from aftools.cli import options
from aftools.cli.recording_options import RecordLastOption, RecordOption, recording
from aftools.common.options import parse_window

if TYPE_CHECKING:
    from afdrivers.bridge.camera import BridgedCamera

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
    window: options.WindowOption = None,
    limits: options.LimitsOption = None,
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
    need_linux()
    from afdrivers.bridge.footprint import leave_out_blas
    from afdrivers.bridge.installation import bridge_status
    from afdrivers.bridge.program import Program, exit_like, preloading

    program, bridge = Program(command), bridge_status()
    if or_stock and not bridge.ready:
        _say(f"{bridge.problem}, so libcamera's own autofocus runs: {bridge.fix}")
        exit_like(program.run({}))
    bridge.require()
    environment = preloading(bridge)

    leave_out_blas()
    from afdrivers.bridge.server import BridgeServer

    with ExitStack() as recorders:
        paths = _RecordingPaths(record, record_last, [*(profile or ()), *command[1:]])

        def start_recording(camera: "BridgedCamera") -> None:
            try:
                recorders.enter_context(recording(camera.loop, paths.take(), record_last))
            except (AfcoreError, OSError) as error:  # focus matters more than its record
                _say(f"this camera is not recorded: {error}")

        with BridgeServer(
            profile or (),
            deadline_ms=deadline,
            on_start=start_recording,
            strategy=strategy,
            prefer=prefer,
            window=parse_window(window),
            limits=parse_dioptres("--limits", limits),
        ) as server:
            status = program.run(environment | server.environment)
    _warn(server.started, status, deadline)
    exit_like(status)


class _RecordingPaths:
    """The path given for the first camera that starts, and numbered ones for the rest."""

    def __init__(self, path: Path | None, last_s: float | None, inputs: list[str]) -> None:
        from afcore.checks import check_number
        from afcore.io.recorder import MAX_LEAD_UP_S

        if last_s is not None:
            check_number("--record-last", last_s, 1e-3, MAX_LEAD_UP_S)
            path = path or Path(time.strftime("afcore-%Y%m%d-%H%M%S.mcap"))
        if path and not os.access(path.absolute().parent, os.W_OK):
            raise InputError(f"cannot record to {path}: its folder is missing or read-only")
        self._path, self._count = path, 0

    def take(self) -> Path | None:
        self._count += 1
        if self._path is None or self._count == 1:
            return self._path
        return self._path.with_stem(f"{self._path.stem}-{self._count}")


def _warn(cameras: "list[BridgedCamera]", status: int, deadline_ms: int) -> None:
    if not cameras and status == 0:
        _say("no camera used afcore's autofocus; `afcore doctor` may say why")
    for camera in cameras:
        if camera.late_frames > _LATE_SHARE * camera.frames + 2:
            _say(
                f"{camera.late_frames} of {camera.frames} answers took over {deadline_ms} ms, "
                "and reached the lens a frame late; --deadline allows longer"
            )


def _say(text: str) -> None:
    print(f"afcore: {text}", file=sys.stderr)
