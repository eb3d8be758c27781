"""`afcore phase`."""

from pathlib import Path
from typing import Annotated

import typer

from afcore.io.outputs import check_outputs
from aftools.cli import options
from aftools.common.options import parse_size, print_json, print_notes, profile_with, search_px_for


def phase(
    left: options.LeftArgument,
    right: options.RightArgument,
    grid: Annotated[str, typer.Option(metavar="ROWSxCOLUMNS", help="The tiles.")] = "12x16",
    split: options.SplitOption = None,
    profile: options.ProfileOption = None,
    estimator: options.EstimatorOption = None,
    black_level: options.BlackLevelOption = None,
    white_level: options.WhiteLevelOption = None,
    search_px: Annotated[
        float | None,
        typer.Option(
            "--search-px",
            "--search",
            metavar="N",
            help="How far to search either way. Default: 16, or the profile's lens travel.",
        ),
    ] = None,
    heat_map: Annotated[
        Path | None,
        typer.Option("--heat-map", "--heatmap", "-o", metavar="FILE", help="Save a picture of it."),
    ] = None,
    json: options.JsonOption = False,
) -> None:
    """Measure the phase grid of a dual-pixel pair."""
    from afcore.io.pictures import read_pair
    from aftools.cli.phase_grid import PhaseGrid
    from aftools.common.profile_checks import evident_split, fit_to_views
    from aftools.reports.figure_files import FIGURE_SUFFIXES

    check_outputs(heat_map, inputs=[left, right, profile, estimator], suffixes=FIGURE_SUFFIXES)
    tiles = parse_size("--grid", grid)
    camera = profile_with(
        profile, split=split and split.lower(), black_level=black_level, white_level=white_level
    )
    views = read_pair(left, right, grey=True)
    notes: list[str] = []
    camera = fit_to_views(camera, views[0].shape, notes)
    print_notes(notes)
    reach = search_px_for(camera) if search_px is None else search_px
    measured = PhaseGrid(*views, tiles, camera, reach, estimator)
    if split is None and profile is None and evident_split([views], camera) == "vertical":
        print_notes(["these views shift up and down; try --split vertical"])
    if heat_map:
        measured.save_heat_map(heat_map, inputs=(left, right))
    if json:
        print_json(measured.as_json())
    else:
        print(measured.as_table())
