"""`afcore clip`: focus for video, on the simulator."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from afcore.errors import InputError
from afcore.io.outputs import check_outputs, unused_name
from aftools.cli import options
from aftools.common.options import print_json


def clip(
    shot: Annotated[
        str, typer.Option(metavar="NAME", help="plain-cut, pan, walk, cut, pull, cross, ...")
    ] = "plain-cut",
    seed: Annotated[int, typer.Option(min=0, help="Another unit, scene and hand.")] = 0,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Default: afcore-clip.webp."),
    ] = None,
    json: options.JsonOption = False,
) -> None:
    """Film six simulated seconds, focused by afcore and by libcamera side by side."""
    output = output or unused_name(Path("afcore-clip.webp"))
    check_outputs(output, suffixes=(".webp",))

    from aftools.demo.clip import save_clip
    from aftools.episodes.video import SHOTS

    if shot not in SHOTS:
        raise InputError(f"--shot must be one of {', '.join(SHOTS)}, not {shot!r}")
    scores = save_clip(SHOTS[shot], seed, output)
    if json:
        sides = {name: asdict(score) for name, score in scores.items()}
        print_json({"simulated": True, "shot": shot, "seed": seed, "clip": str(output), **sides})
        return
    print(f"Simulated Camera Module 3 in a hand: {shot} (seed {seed})")
    for name, score in scores.items():
        print(
            f"  {name:10} {score.sharp:4.0%} of frames sharp, {score.travel:.1f} dioptres a second"
        )
    print(f"Saved {output}, which a browser plays")
