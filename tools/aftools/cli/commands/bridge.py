"""`afcore bridge`."""

from pathlib import Path
from typing import Annotated

import typer

from aftools.boards.options import need_linux

bridge = typer.Typer(help="The plug-in that makes afcore libcamera's autofocus on a Raspberry Pi.")


@bridge.command()
def build(
    source: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="libcamera's source. Default: its source package."),
    ] = None,
) -> None:
    """Build the plug-in for the installed libcamera, and compile afcore's kernels."""
    need_linux()
    from afdrivers.bridge.building import build_bridge

    status = build_bridge(source, lambda step: print(step, flush=True))
    status.require()
    print("compiling the kernels", flush=True)
    from afdrivers.bridge.warm_up import warm_up

    warm_up()
    print(f"the bridge is ready in {status.folder}; try: afcore attach -- rpicam-hello -t 0")
