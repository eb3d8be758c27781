"""`afcore serve`."""

import gc
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer

from afcore.checks import check_choice, check_extra
from afcore.control.decision import Mode, Strategy
from afcore.errors import InputError
from aftools.boards.options import parse_dioptres, prepare_for_board
from aftools.cli import options
from aftools.common.estimators import DEFAULT_ESTIMATOR
from aftools.common.options import parse_aim


def serve(
    devices: options.DevicesGroup,
    path: Annotated[
        Path | None, typer.Argument(help="A recording or a focal stack, in place of a camera.")
    ] = None,
    host: Annotated[
        str,
        typer.Option(metavar="ADDRESS", help="0.0.0.0 opens it to the network, behind a token."),
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free one.")
    ] = 8000,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where captures go.")
    ] = Path("captures"),
    camera: Annotated[
        str | None,
        typer.Option(
            metavar="WHICH",
            help="As for `afcore run`, but sim is the simulator with its sliders. "
            "Default: auto, or sim if there is no camera.",
        ),
    ] = None,
    mode: Annotated[
        str | None, typer.Option(metavar="NAME", help="continuous (the default), auto or manual.")
    ] = None,
    strategy: Annotated[
        str | None, typer.Option(metavar="NAME", help="hybrid (the default), pdaf or cdaf.")
    ] = None,
    estimator: options.EstimatorOption = None,
    window: options.WindowsOption = None,
    track: options.TrackOption = False,
    pull: options.PullOption = 0.0,
    limits: options.LimitsOption = None,
    stack: Annotated[
        str | None, typer.Option(metavar="NAME", help="For a set of stacks: which one.")
    ] = None,
    black_level: options.BlackLevelOption = None,
) -> None:
    """See and steer focus in a browser: on a camera, the simulator, a recording or a stack."""
    check_extra("web", "the live view", "starlette", "uvicorn")
    if path is None and sys.platform == "linux":
        prepare_for_board()
    from aftools.live.api import make_app
    from aftools.live.folder import CaptureFolder
    from aftools.live.opening import open_camera, open_file
    from aftools.live.server import Listener
    from aftools.live.session import Session

    given = {
        "mode": mode and check_choice("--mode", mode, Mode),
        "strategy": strategy and check_choice("--strategy", strategy, Strategy),
        **parse_aim(window, pull, track),
        "limits": parse_dioptres("--limits", limits),
    }
    settings = {name: value for name, value in given.items() if value}
    if path is None and (stack or black_level is not None):
        raise InputError("--stack and --black-level are for a focal stack: give its path")
    devices = devices._replace(camera=camera or "")
    folder = CaptureFolder(output)
    # These close in reverse, so the lens parks before the server is waited for.
    with suppress(KeyboardInterrupt), ExitStack() as web, ExitStack() as opened:
        listener = web.enter_context(Listener(host, port))
        if path:
            source, usual = open_file(path, devices, stack, black_level, settings)
        else:
            source, usual = open_camera(opened, devices, settings), DEFAULT_ESTIMATOR
        session = opened.enter_context(Session(source, estimator or usual, folder, quiet=False))
        web.enter_context(listener.serving(make_app(session)))
        gc.freeze()  # a full collection over all that is loaded would outlast a frame
        print(f"Open {listener.url} in a browser. Ctrl-C stops.", flush=True)
        while True:
            session.turn()
