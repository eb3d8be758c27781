"""`afcore hil`."""

from pathlib import Path
from typing import Annotated

import typer

from aftools.cli import options


def hil(
    rig: Annotated[
        str | None, typer.Option(metavar="FILE", help="The bench's TOML file, or `sim`.")
    ] = None,
    serial: Annotated[
        str | None, typer.Option(help="The module's serial number, which results are filed under.")
    ] = None,
    profile: Annotated[
        str | None, typer.Option(metavar="FILE", help="A profile to use in place of the rig's.")
    ] = None,
    estimator: options.EstimatorOption = None,
    test: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Run only this test. May be repeated.")
    ] = None,
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="FOLDER", help="Where results are filed.")
    ] = Path("hil-results"),
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the JUnit XML here instead.")
    ] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the HTML report here instead.")
    ] = None,
    chart: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Only write the test chart, for printing.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Test a camera module on a bench, and write a pass/fail report."""
    import json
    from functools import partial

    from afcore.errors import InputError

    if chart is not None:
        from aftools.rig.chart import write_chart

        write_chart(chart)
        typer.echo(json.dumps({"chart": str(chart)}) if as_json else f"wrote {chart}")
        return
    if rig is None:
        raise InputError("give --rig FILE, or --rig sim to try the simulated bench")

    from aftools.rig.rig_file import read_rig

    bench = read_rig(rig)

    from aftools.rig.session import run_session

    run = run_session(
        bench,
        profile=profile,
        estimator=estimator,
        serial_number=serial,
        tests=test or (),
        folder=out,
        junit=junit,
        html=html,
        tell=partial(typer.echo, err=as_json),
    )
    if as_json:
        typer.echo(json.dumps(run.to_plain()))
    raise typer.Exit(0 if run.passed else 1)
