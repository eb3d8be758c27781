"""`afcore yield`."""

from pathlib import Path
from typing import Annotated

import typer

from aftools.cli import options


def yield_(
    folders: Annotated[
        list[Path], typer.Argument(metavar="FOLDER...", help="Where `afcore hil` filed results.")
    ],
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the report, with its plots.")
    ] = None,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each measurement's statistics.")
    ] = None,
    runs_csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write every run's verdict and readings.")
    ] = None,
    as_json: options.JsonOption = False,
) -> None:
    """Give a lot's yield, its causes of failure, Cpk, drift and gauge R&R."""
    from afcore.errors import InputError
    from afcore.io.atomic import atomic_path
    from afcore.io.outputs import check_outputs
    from afcore.io.tables import format_csv
    from aftools.common.options import print_json, print_notes
    from aftools.lots.records import read_results
    from aftools.lots.summary import summarise
    from aftools.lots.tables import format_summary, measurement_rows, run_rows

    found = read_results(folders)
    check_outputs(html, csv, runs_csv, inputs=found.files)
    summary = summarise(found.records)
    summary.notes, summary.unreadable = found.notes + summary.notes, found.unreadable
    lot = summary.to_plain()
    print_notes(summary.notes)
    print_notes(f"{path} is left out: {why}" for path, why in found.unreadable.items())
    if as_json:
        print_json(lot)
    else:
        typer.echo(format_summary(lot))
    for path, rows in ((csv, measurement_rows), (runs_csv, run_rows)):
        if path:
            with atomic_path(path) as temporary:
                temporary.write_text(format_csv(rows(summary)), encoding="utf-8", errors="replace")
    if html:
        from aftools.lots.report import build_report

        build_report(", ".join(each.resolve().name for each in folders), summary).write(html)
    if found.unreadable:
        raise InputError(f"{len(found.unreadable)} of {len(found.files)} results could not be read")
