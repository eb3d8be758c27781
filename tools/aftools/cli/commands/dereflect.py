"""`afcore dereflect`."""

from typing import Annotated

import typer

from aftools.common import options as options
from aftools.imaging import pair_files as pairs


def dereflect(
    left: pairs.LeftArgument,
    right: pairs.RightArgument,
    output: pairs.PictureOutputOption,
    force: Annotated[
        bool, typer.Option("--force", help="Remove what is defocused, even if it seems opaque.")
    ] = False,
    flat: pairs.FlatOption = None,
    profile: options.ProfileOption = None,
    split: options.SplitOption = None,
    black_level: options.BlackLevelOption = None,
    white_level: options.WhiteLevelOption = None,
    gamma: pairs.GammaOption = None,
    json: options.JsonOption = False,
) -> None:
    """Remove a defocused reflection from the sharp scene behind the glass."""
    from afcore.imaging import reflections

    files = pairs.PairFiles(left, right, flat, profile, split, black_level, white_level, gamma)
    files.check_outputs(output)
    pair = files.read()
    found = force or reflections.has_reflection(pair)
    files.write_light(output, pair, reflections.dereflect(pair, reflection=found))
    if json:
        options.print_json({"output": str(output), "reflection_removed": found})
    elif found:
        print(f"Removed a reflection, and saved the scene as {output}")
    else:
        print(f"Found no reflection, so {output} is the picture as it was")
