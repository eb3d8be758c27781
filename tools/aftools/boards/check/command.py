"""Checking each path to a camera, and saving the evidence."""

import json
import platform
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from afcore.errors import DeviceError
from afcore.io.atomic import atomic_path
from afcore.io.recorder import describe_platform
from afdrivers.board import PICAMERA2, SENSOR
from aftools.boards.check.procedure import PathCheck, check_board
from aftools.boards.check.results import Outcome, Result
from aftools.boards.opening import open_from_options
from aftools.boards.options import Devices

_REPORT_VERSION = 1


def check_paths(devices: Devices, recording: Path) -> Iterator[PathCheck]:
    """The path that `afcore run` takes. For a Pi's sensor, also flipped and through picamera2."""
    with ExitStack() as stack:
        board = open_from_options(stack, devices, contrast="isp")
        first = check_board(
            board, f"{board.camera_path} with the {board.lens_path} lens", recording
        )
    yield first
    if board.camera_path != SENSOR or "staircase" not in first.data:
        return
    others: list[tuple[str, Devices, dict[str, Any]]] = [
        (f"{SENSOR}, flipped both ways,", devices, {"upside_down": True})
    ]
    if devices.camera in ("auto", "sim"):
        emulate = devices.emulate or ("pi5" if devices.camera == "sim" else None)
        through_isp = devices._replace(camera=PICAMERA2, emulate=emulate, size=None)
        others.append((PICAMERA2, through_isp, {"contrast": "isp"}))
    for name, chosen, options in others:
        try:
            with ExitStack() as stack:
                board = open_from_options(stack, chosen, **options)
                found = check_board(board, f"{name} with the {board.lens_path} lens")
        except DeviceError as error:
            found = PathCheck(name.rstrip(","), [Result("camera", Outcome.UNKNOWN, str(error))])
        yield found


def summarise(checks: list[PathCheck]) -> list[dict[str, Any]]:
    """The results as plain data."""
    return [{"path": each.title, "results": [r._asdict() for r in each.results]} for each in checks]


def save_report(path: Path, findings: list[dict[str, Any]], checks: list[PathCheck]) -> None:
    """All that was found and measured, but no pictures."""
    paths = [summary | each.data for summary, each in zip(summarise(checks), checks, strict=True)]
    system = {**describe_platform(), "kernel": platform.release()}
    report = {"version": _REPORT_VERSION, **system, "findings": findings, "checks": paths}
    with atomic_path(path) as temporary:
        temporary.write_text(json.dumps(report), encoding="utf-8")
