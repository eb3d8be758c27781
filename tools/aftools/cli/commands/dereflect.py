"""`afcore dereflect`."""

from typing import Annotated

import typer

from aftools.cli import options
from aftools.common.options import print_json


def dereflect(
    files: options.PairGroup,
    output: options.PictureOutputOption,
    force: Annotated[
        bool, typer.Option("--force", help="Remove what is defocused, even if it seems opaque.")
    ] = False,
    json: options.JsonOption = False,
) -> None:
    """Remove a defocused reflection from the sharp scene behind the glass."""
    from afcore.imaging import reflections

    files.check_outputs(output)
    pair = files.read()
    found = force or reflections.has_reflection(pair)
    files.write_light(output, pair, reflections.dereflect(pair, reflection=found))
    if json:
        print_json({"output": str(output), "reflection_removed": found})
    elif found:
        print(f"Removed a reflection, and saved the scene as {output}")
    else:
        print(f"Found no reflection, so {output} is the picture as it was")
