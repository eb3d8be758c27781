"""From the command's options to a source."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from afcore.errors import DeviceError, InputError
from afcore.io.recording import Recording, is_recording
from aftools.boards.options import Devices, need_linux
from aftools.common.estimators import ANCC, DEFAULT_ESTIMATOR, NAMES_BY_CLASS
from aftools.common.options import print_notes
from aftools.live.source import Pacer, Source


def open_file(
    path: Path,
    devices: Devices,
    stack_name: str | None,
    black_level: float | None,
    settings: dict[str, Any],
) -> tuple[Source, str]:
    """A recording or a focal stack, and the estimator that it goes with."""
    if _names_hardware(devices) or devices.camera:
        raise InputError(f"{path} takes the camera's place, so the camera's options do not apply")
    if not (is_recording(path) or path.suffix.lower() == ".mcap"):
        from aftools.live.stack import open_focal_stack

        settings = {"mode": "continuous", **settings}
        source = open_focal_stack(path, stack_name, devices.profile, black_level, settings)
        return source, DEFAULT_ESTIMATOR
    from aftools.live.playback import open_playback

    if stack_name or black_level is not None:
        raise InputError("--stack and --black-level do not apply to a recording")
    recording = Recording(path)
    estimator = NAMES_BY_CLASS.get(recording.origin.get("estimator", ""), ANCC)
    return open_playback(recording, devices.profile, settings), estimator


def open_camera(stack: ExitStack, devices: Devices, settings: dict[str, Any]) -> Source:
    """The camera that was asked for. If none was, and there is none, the simulator."""
    settings = {"mode": "continuous", **settings}
    camera = devices.camera
    if not (camera or _names_hardware(devices) or _has_camera()):
        print_notes(["no camera with a focus control was found, so this is the simulator"])
        camera = "sim"
    if camera == "sim":
        from aftools.live.simulator import open_simulator

        if _names_hardware(devices):
            raise InputError("the simulator takes no hardware options; try --emulate pi5 alone")
        return open_simulator(stack, devices.profile, settings)

    need_linux()
    from aftools.boards.opening import open_from_options

    aim = {name: settings.get(name) for name in ("window", "limits")}
    try:
        board = open_from_options(stack, devices._replace(camera=camera or "auto"), **aim)
    except DeviceError as error:
        raise DeviceError(f"{error}; `afcore serve --camera sim` needs no camera") from error
    loop = board.loop(board.autofocus(**settings))
    source = Source("camera", board.profile.name, board, loop, full_size=devices.size is None)
    if devices.emulate:
        source.kind, source.pacer = "emulator", Pacer()
    return source


def _names_hardware(devices: Devices) -> bool:
    chosen = (devices.emulate, devices.layout, devices.size, devices.pixel_format)
    return devices.lens != "auto" or any(chosen)


def _has_camera() -> bool:
    """A camera that is there but will not open counts: its error is what the user needs."""
    if not sys.platform.startswith("linux"):
        return False
    from afdrivers.discovery import survey
    from afdrivers.host import Host

    found = survey(Host())
    return bool(found.sensors or found.refused or any(cam.has_focus for cam in found.webcams))
