"""`afcore demo`: the main job, on the simulator."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from afcore.checks import check_choice
from afcore.control.decision import State, Strategy
from afcore.errors import InputError
from afcore.io.outputs import check_outputs, unused_name
from aftools.cli import options
from aftools.cli.recording_options import (
    RecordLastOption,
    RecordOption,
    exit_if_incomplete,
    recording,
)
from aftools.common.options import profile_with
from aftools.reports.figure_files import FIGURE_SUFFIXES

if TYPE_CHECKING:
    from afcore.control.loop import FocusLoop


def demo(
    scenario: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="card, or a row of the benchmark: dark, no-phase, stripes, lamps, swinging, ...",
        ),
    ] = "card",
    strategy: Annotated[str, typer.Option(metavar="NAME", help="hybrid, pdaf or cdaf.")] = "hybrid",
    estimator: options.EstimatorOption = None,
    profile: options.ProfileOption = None,
    seed: Annotated[int, typer.Option(min=0, help="Another unit, scene and noise.")] = 0,
    photo: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Look at this sharp photograph.")
    ] = None,
    depth: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Its depth map, where 0 is unknown.")
    ] = None,
    depth_unit: Annotated[
        str | None,
        typer.Option(
            metavar="UNIT",
            help="m, mm or relative (larger is nearer). "
            "By default floats are m, 16 bits are mm and 8 bits are relative.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The picture of the run. Default: afcore-demo.png.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    record: RecordOption = None,
    record_last: RecordLastOption = None,
) -> None:
    """Focus a simulated camera, beside libcamera's algorithm, and save a picture of the run."""
    ours = check_choice("--strategy", strategy, Strategy)
    if (depth and not photo) or (depth_unit and not depth):
        raise InputError("--depth needs --photo, and --depth-unit needs --depth")
    output = output or unused_name(Path("afcore-demo.png"))
    check_outputs(output, inputs=[photo, depth, profile, estimator], suffixes=FIGURE_SUFFIXES)
    if record and record.resolve() == output.resolve():
        raise InputError(f"the picture would replace the recording {record}: rename one of them")

    from afsim import CAMERA_MODULE_3
    from aftools.demo.card import CARD
    from aftools.demo.figure import save_figure
    from aftools.demo.photo import photo_scenario
    from aftools.demo.runs import run
    from aftools.episodes import SCENARIOS, Libcamera, Ours

    scenarios = {CARD.name: CARD} | SCENARIOS
    if scenario not in scenarios:
        raise InputError(f"--scenario must be one of {', '.join(scenarios)}, not {scenario!r}")
    chosen = scenarios[scenario]
    if profile:
        base = replace(CAMERA_MODULE_3, name=Path(profile).stem)
        chosen = replace(chosen, profile=profile_with(profile, base))
    if photo:
        chosen = photo_scenario(chosen, photo, depth, depth_unit)

    recorders = []

    @contextmanager
    def recorded(loop: "FocusLoop") -> Iterator[None]:
        with recording(loop, record, record_last) as recorder:
            recorders.append(recorder)
            yield

    runs = [
        run("afcore", Ours(ours, estimator), chosen, seed, recorded),
        run("libcamera", Libcamera("normal"), chosen, seed),
        run("libcamera fast", Libcamera("fast"), chosen, seed),
    ]
    save_figure(runs, output, inputs=[path for path in (photo, depth) if path])

    result = runs[0].summary()
    if as_json:
        setting = {"simulated": True, "scenario": scenario, "strategy": ours, "seed": seed}
        baselines = {other.name.replace(" ", "_"): other.summary() for other in runs[1:]}
        print(json.dumps(setting | result | baselines | {"picture": str(output)}))
    else:
        camera = chosen.profile.name if chosen.profile else "Camera Module 3"
        print(f"Simulated {camera} at 30 fps: {chosen.title} (seed {seed})")
        for each in runs:
            print(f"  {each.name:15} {each.describe()}")
        print(f"Saved {output}")
    if result["state"] != State.FOCUSED:
        raise typer.Exit(1)
    exit_if_incomplete(*recorders)
