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
    pytest: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Also run your own pytest tests. May be repeated."),
    ] = None,
    units: Annotated[
        int | None, typer.Option(metavar="N", help="Test a lot of this many modules in turn.")
    ] = None,
    serials: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The lot's serial numbers, or - for a scanner."),
    ] = None,
    repeats: Annotated[
        int, typer.Option(metavar="N", help="Go through the lot this often, for gauge R&R.")
    ] = 1,
    calibrate: Annotated[
        bool, typer.Option("--calibrate", help="Calibrate each module before its focus tests.")
    ] = False,
    export: Annotated[
        list[str] | None,
        typer.Option(metavar="h,bin,json", help="Export the calibration of each that passes."),
    ] = None,
    base: Annotated[
        Path | None, typer.Option(metavar="FILE", help="As for `afcore export`.")
    ] = None,
    operator: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who is testing. Default: the user's name.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Repeat a simulated run's noise.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "-o", metavar="FOLDER", help="Where results are filed. Default: hil-results."
        ),
    ] = None,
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
    """Test a camera module or a lot on a bench, and write pass/fail reports."""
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

    is_lot = units is not None or serials is not None or repeats != 1
    if is_lot and serial is not None:
        raise InputError("--serial names one module; give a lot's serial numbers with --serials")
    if serial is not None and not serial.strip():
        raise InputError("--serial is empty")

    from aftools.rig.rig_file import read_rig

    bench = read_rig(rig)

    from aftools.common.options import print_json
    from aftools.rig.session import Options, run_session

    chosen = Options(
        profile=profile,
        estimator=estimator,
        tests=test or (),
        pytest=pytest or (),
        calibrate=calibrate,
        export=export or (),
        base_tuning=base,
        operator=operator,
        seed=seed,
        folder=out,
        junit=junit,
        html=html,
    )
    tell = partial(typer.echo, err=as_json)
    if is_lot:
        from aftools.lots.running import Lot, run_lot

        result = run_lot(bench, chosen, Lot(units, serials, repeats), tell)
        passed = result["complete"] and result["passed"] == result["units"]
    else:
        result = run_session(bench, chosen, serial and serial.strip(), tell).to_plain()
        passed = result["passed"]
    if as_json:
        print_json(result)
    raise typer.Exit(0 if passed else 1)
