"""`afcore bokeh`."""

import re
from typing import Annotated

import typer

from afcore.errors import InputError
from aftools.cli import options
from aftools.common.options import print_json, print_notes
from aftools.imaging.pair_models import make_model

_SIGNS = {None: None, "positive": 1, "negative": -1}


def bokeh(
    files: options.PairGroup,
    output: options.PictureOutputOption,
    focus: Annotated[
        str, typer.Option(metavar="X,Y", help="The point to keep sharp, in shares of the frame.")
    ] = "0.5,0.5",
    blur: Annotated[
        float | None,
        typer.Option(metavar="PX", help="The widest blur to add. Default: 2% of the longer side."),
    ] = None,
    nearer: Annotated[
        str | None,
        typer.Option(
            metavar="positive|negative",
            help="Which way disparity goes towards the camera. Default: the profile's, or a guess.",
        ),
    ] = None,
    method: options.MethodOption = None,
    json: options.JsonOption = False,
) -> None:
    """Give a dual-pixel pair a shallow depth of field."""
    from afcore import imaging

    try:
        x, y = map(float, re.split(r"[\s,]+", focus.strip()))
    except ValueError:
        raise InputError(f"--focus must be two shares such as 0.5,0.5, not {focus!r}") from None
    if (side := nearer and nearer.lower()) not in _SIGNS:
        raise InputError(f"--nearer must be positive or negative, not {nearer!r}")
    files.check_outputs(output)
    model, pair = make_model(method), files.read()
    depth_map = imaging.depth(pair, model)
    light = imaging.bokeh(pair, (x, y), blur, depth_map=depth_map, nearer_sign=_SIGNS[side])
    files.write_light(output, pair, light)
    if side is None and not pair.profile.disparity_per_dioptre:
        guess = "positive" if depth_map.nearer_sign() > 0 else "negative"
        print_notes([f"guessed --nearer {guess}: change it if the background covers the subject"])
    if json:
        print_json({"output": str(output)})
    else:
        print(f"wrote {output}")
