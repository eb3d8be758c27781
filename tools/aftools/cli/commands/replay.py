"""`afcore replay`."""

from pathlib import Path
from typing import Annotated

import typer

from afcore.errors import InputError
from aftools.cli import options
from aftools.common.options import parse_window, print_json, print_notes, profile_with


def replay(
    path: Annotated[
        Path, typer.Argument(help="A recording, a folder of pictures or a multi-page file.")
    ],
    strategy: Annotated[
        str | None, typer.Option(metavar="hybrid|pdaf|cdaf", help="Which evidence to use.")
    ] = None,
    window: options.WindowOption = None,
    prefer: Annotated[
        str | None, typer.Option(metavar="near|far|largest", help="Which of two depths to pick.")
    ] = None,
    measure: Annotated[
        str | None, typer.Option(metavar="NAME", help="A classical contrast measure to steer by.")
    ] = None,
    estimator: options.EstimatorOption = None,
    profile: options.ProfileOption = None,
    split: options.SplitOption = None,
    black_level: options.BlackLevelOption = None,
    latency: Annotated[
        int | None, typer.Option(metavar="FRAMES", help="From a command to its first frame.")
    ] = None,
    mode: Annotated[
        str | None, typer.Option(metavar="auto|continuous|manual", help="For a recording.")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="For a recording: exit 1 if the decisions differ.")
    ] = False,
    start: Annotated[
        int | None, typer.Option(metavar="SLICE", help="For a stack: where to begin, from 0.")
    ] = None,
    positions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For a stack: its CSV or JSON of positions.")
    ] = None,
    stack: Annotated[
        str | None, typer.Option(metavar="NAME", help="For a set of stacks: which one.")
    ] = None,
    trace: Annotated[bool, typer.Option("--trace", help="List every frame.")] = False,
    json: options.JsonOption = False,
) -> None:
    """Run autofocus on a focal stack, or again on a recording."""
    from afcore.io.recording import is_recording

    given = {
        "strategy": strategy,
        "window": parse_window(window),
        "prefer": prefer,
        "mode": mode,
    }
    settings = {name: value for name, value in given.items() if value is not None}
    changes = {
        "split": split and split.lower(),
        "black_level": black_level,
        "latency_frames": latency,
    }
    recorded = is_recording(path) or path.suffix.lower() == ".mcap"
    for_stack = {"start": start, "positions": positions, "stack": stack}
    for name, value in (for_stack if recorded else {"mode": mode, "check": check or None}).items():
        if value is not None:
            raise InputError(f"--{name} does not apply to a {'recording' if recorded else 'stack'}")

    if recorded:
        from aftools.replay.recordings import replay_recording

        outcome = replay_recording(path, profile, changes, settings, measure, estimator, trace)
        failed = check and outcome.summary["first_difference"] is not None
    else:
        from aftools.common.profile_checks import check_against_stack
        from aftools.replay.stacks import choose_stack, replay_stack

        chosen, own_profile = choose_stack(path, stack, positions)
        camera = profile_with(profile, own_profile, **changes)
        notes = list(chosen.notes)
        camera = check_against_stack(camera, chosen, notes, find_split=not (split or profile))
        outcome = replay_stack(chosen, camera, settings, measure, start or 0, trace, estimator)
        outcome.summary["notes"] = notes
        failed = outcome.summary["state"] != "focused"
    print_notes(outcome.summary["notes"])
    if json:
        print_json(outcome.summary)
    else:
        print("\n".join(outcome.lines).encode(errors="replace").decode())  # names need not be UTF-8
    if failed:
        raise typer.Exit(1)
