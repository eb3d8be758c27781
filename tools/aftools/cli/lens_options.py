"""Options that the `lens` commands share."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from afcore.errors import InputError

if TYPE_CHECKING:
    from afsim.lenses import Prescription

_ROUNDING = 0.96  # an f/1.87 lens is sold as f/1.8

LensArgument = Annotated[Path, typer.Argument(metavar="FILE.zmx", help="A Zemax prescription.")]
GlassOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=ND,VD|NAME=OTHER|FILE.agf",
        help="Supply a glass by index and Abbe number, another name, or a catalogue. Repeatable.",
    ),
]
FNumberOption = Annotated[
    float | None, typer.Option(metavar="N", help="Stop the lens down to this.")
]


def read_lens(file: Path, glass: list[str] | None, f_number: float | None = None) -> "Prescription":
    """The lens that those options describe."""
    from afsim.lenses import read_zmx, supplied_glasses

    lens = read_zmx(file, supplied_glasses(glass or []))
    if f_number is None:
        return lens
    if f_number < _ROUNDING * lens.f_number:
        raise InputError(f"{file} opens to f/{lens.f_number:.3g}, not to f/{f_number:g}")
    return replace(lens, f_number=f_number)


def parse_numbers(name: str, text: str, count: int) -> list[float]:
    """So many numbers, with an x or a comma between."""
    try:
        values = [float(word) for word in re.split(r"[x\u00d7,]", text.lower())]
    except ValueError:
        values = []
    if len(values) != count:
        raise InputError(f"{name} must be {count} numbers, with x or a comma between, not {text!r}")
    return values
