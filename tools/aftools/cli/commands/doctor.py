"""`afcore doctor`."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from afcore.errors import DeviceError, InputError
from aftools.boards.options import Devices, prepare_for_board
from aftools.cli import options
from aftools.common.options import print_json, print_notes


def doctor(
    devices: options.DevicesGroup,
    check: Annotated[
        bool,
        typer.Option(
            "--check",
            help="Also move the lens for about a minute, and measure what the drivers assume. "
            "Aim at a still, detailed scene.",
        ),
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE.mcap",
            help="The check's recording. Its report goes beside it, as .json.",
        ),
    ] = None,
    json: options.JsonOption = False,
) -> None:
    """Say which cameras and lenses are here, what is missing, and how to fix it."""
    prepare_for_board()
    from afdrivers.host import Host
    from aftools.boards.diagnosis import diagnose

    if output and not check:
        raise InputError("-o names the recording of --check")
    host = Host()
    if emulate := devices.emulate or ("pi5" if devices.camera == "sim" else None):
        from aftools.boards.emulated import emulated_host

        host = emulated_host(emulate)
    findings, problem = diagnose(host)
    report = {"ready": problem is None, "findings": [finding._asdict() for finding in findings]}
    for finding in () if json else findings:
        _print_line(*finding)
    # The findings know nothing of a camera or a lens that the options name.
    if check and (problem is None or (devices.camera, devices.lens) != ("auto", "auto")):
        _check(devices, output, report, json)
        return
    if json:
        print_json(report)
    if problem:
        raise DeviceError(problem)


def _check(devices: Devices, output: Path | None, report: dict[str, Any], json: bool) -> None:
    from afcore.io.outputs import check_outputs, unused_name
    from aftools.boards.check.command import check_paths, save_report, summarise
    from aftools.boards.check.results import Outcome

    recording = output or unused_name(Path(time.strftime("afcore-check-%Y%m%d-%H%M%S.mcap")))
    check_outputs(recording, suffixes=[".mcap"])
    saved, checks = unused_name(recording.with_suffix(".json")), []
    try:
        for found in check_paths(devices, recording):
            checks.append(found)
            if not json:
                print(f"\n{found.title}")
                for name, outcome, what, advice, *_ in found.results:
                    _print_line(outcome, f"{name}: {what}", advice)
    finally:
        if checks:
            save_report(saved, report["findings"], checks)
    differs = any(r.outcome is Outcome.DIFFERS for found in checks for r in found.results)
    print_notes(
        [f"for a bug report, attach {saved} and {recording}, which holds pictures of the scene"]
    )
    if json:
        files = {"recording": str(recording), "report": str(saved)}
        print_json(report | {"differs": differs, "checks": summarise(checks), **files})
    if differs:
        raise typer.Exit(1)


def _print_line(verdict: str, what: str, fix: str | None) -> None:
    print(f"{verdict:8} {what}", flush=True)
    if fix:
        print(" " * 9 + f"fix: {fix}".replace("\n", "\n" + " " * 14))
