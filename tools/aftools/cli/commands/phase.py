"""`afcore phase`."""

from pathlib import Path
from typing import Annotated

import typer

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
    from aftools.common.profile_checks import evident_split
    from aftools.reports.figure_files import check_figure_path

    if heat_map:
        check_figure_path(heat_map)
    tiles = parse_size("--grid", grid)
    camera = profile_with(
        profile, split=split and split.lower(), black_level=black_level, white_level=white_level
    )
    reach = search_px_for(camera) if search_px is None else search_px
    views = read_pair(left, right, grey=True)
    measured = PhaseGrid(*views, tiles, camera, reach, estimator)
    if split is None and profile is None and evident_split([views], camera) == "vertical":
        print_notes(["these views shift up and down; try --split vertical"])
    if heat_map:
        measured.save_heat_map(heat_map, inputs=(left, right))
    if json:
        print_json(measured.as_json())
    else:
        print(measured.as_table())
