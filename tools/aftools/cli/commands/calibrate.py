"""`afcore calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from afcore.errors import InputError


def calibrate(
    data: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Recordings, focal stacks, or a folder with a folder for each distance."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The profile to write. Default: calibration.toml.",
        ),
    ] = None,
    rig: Annotated[
        str | None, typer.Option(metavar="FILE", help="Measure on this bench, or on `sim`.")
    ] = None,
    hand_held: Annotated[
        bool, typer.Option("--hand-held", help="Measure with a chart that you hold, as prompted.")
    ] = False,
    distance: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DISTANCE", help="From sensor to chart: 600mm, 0.6m or inf. May be repeated."
        ),
    ] = None,
    focused_at: Annotated[
        str | None,
        typer.Option(metavar="DISTANCE", help="Where the lens stood for pictures that do not say."),
    ] = None,
    profile: Annotated[
        str | None, typer.Option(metavar="FILE", help="The profile to start from, or its name.")
    ] = None,
    camera: Annotated[str, typer.Option(help="With --hand-held: as for `run`, or `sim`.")] = "auto",
    lens: Annotated[str, typer.Option(help="With --hand-held: as for `run`.")] = "auto",
    split: Annotated[str | None, typer.Option(help="Of the files: horizontal or vertical.")] = None,
    black_level: Annotated[float | None, typer.Option(help="Of the files.")] = None,
    serial: Annotated[str | None, typer.Option(help="The module's serial number.")] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The HTML report; by default beside the profile."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Measure one camera unit, and write its profile."""
    if bool(data) + bool(rig) + hand_held != 1:
        raise InputError("give one source: files, --rig FILE (try --rig sim) or --hand-held")
    overrides = {"split": split and split.lower(), "black_level": black_level}
    overrides = {key: value for key, value in overrides.items() if value is not None}
    if not data and (overrides or focused_at):
        raise InputError("--focused-at, --split and --black-level are only for files")
    if not hand_held and (camera, lens) != ("auto", "auto"):
        raise InputError("--camera and --lens are only for --hand-held; a rig file names its own")

    import json
    import math
    from dataclasses import replace
    from functools import partial

    from afcore.calibration.distances import parse_distance
    from aftools.boards.serial_lenses import LensSettings
    from aftools.rig.calibrating import Job
    from aftools.rig.rig_file import read_rig
    from aftools.rig.settings import CameraSettings, Rig

    subjects = [parse_distance(text) for text in distance or ()]
    job = Job(output, report, profile, serial, partial(typer.echo, err=as_json))
    if data:
        lens_position = None if focused_at is None else parse_distance(focused_at)
        summary = job.on_files(data, subjects, lens_position, overrides)
    else:
        held = Rig(
            name="hand-held", camera=CameraSettings(source=camera), lens=LensSettings(driver=lens)
        )
        bench = read_rig(rig) if rig else held
        if subjects or hand_held:
            distances = tuple(1000 / each if each else math.inf for each in subjects)
            bench = replace(bench, target=replace(bench.target, distances_mm=distances))
        summary = job.on_bench(bench)
    if as_json:
        typer.echo(json.dumps(summary))
