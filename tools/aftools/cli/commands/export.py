"""`afcore export`."""

from pathlib import Path
from typing import Annotated

import typer

from aftools.cli import options


def export(
    source: Annotated[
        str,
        typer.Argument(metavar="PROFILE", help="A profile, a built-in one's name, or a recording."),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A C header (.h), an EEPROM image (.bin), a libcamera tuning file (.json), "
            "or a recording's test vectors (.jsonl or .csv).",
        ),
    ],
    base: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The tuning file to start from. Default: this Pi's own."),
    ] = None,
    prefix: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of the header's names. Default: afcore.")
    ] = None,
    as_json: options.JsonOption = False,
) -> None:
    """Write a calibration for firmware, or a recording as test vectors."""
    from aftools.common.options import print_json
    from aftools.export.exporting import export

    notes = export(source, output, base, prefix)
    if as_json:
        print_json({"output": str(output), "notes": notes})
    else:
        typer.echo("\n".join([f"wrote {output}", *notes]))
