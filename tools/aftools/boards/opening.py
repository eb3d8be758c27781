"""From the commands' options to an open board, and saying what was chosen."""

import logging
from contextlib import ExitStack
from typing import Any

from afcore.devices import Lens
from afcore.errors import InputError
from afcore.profile import CameraProfile
from afdrivers.board import Board, open_board
from afdrivers.lenses.i2c import I2cLens
from afdrivers.lenses.ports import LensMaker
from afdrivers.profiles import ProfileChoice, find_profile
from aftools.analysis_options import parse_size, print_notes
from aftools.boards.options import Devices

_SERIAL_LENSES = ("optotune", "scf4", "bus-pirate")


def open_from_options(stack: ExitStack, devices: Devices, **options: Any) -> Board:
    """Open a board that closes with `stack`, and say on standard error how it is driven."""
    logging.basicConfig(format="afcore: %(message)s")
    camera, lens, _, emulate, layout, size, pixel_format, hold, ringing_control = devices
    profile: ProfileChoice = devices.profile
    if camera == "sim":
        camera, emulate = "auto", emulate or "pi5"
    kind, _, port = lens.partition(":")
    if kind in _SERIAL_LENSES and (emulate or not port):
        raise InputError(f"--lens {kind} needs a real camera and a port, as in {kind}:/dev/ttyUSB0")
    if emulate:
        from aftools.boards import emulated

        options["host"] = emulated.emulated_host(emulate)
        if emulate == "dual-pixel":
            usual_layout, base = emulated.dual_pixel_settings()
            layout, profile = layout or usual_layout, find_profile(profile, base)
    board = open_board(
        camera,
        _serial(stack, kind, port, hold, ringing_control) if kind in _SERIAL_LENSES else lens,
        profile,
        layout=layout or "single",
        size=parse_size("--size", size) if size else None,
        pixel_format=pixel_format,
        hold=hold,
        ringing_control=ringing_control,
        **options,
    )
    stack.enter_context(board)
    print_notes([*board.notes, describe(board, emulated=bool(emulate))])
    return board


def describe(board: Board, emulated: bool = False) -> str:
    """One line on the camera and the paths chosen."""
    return (
        f"{board.profile.name or 'camera'}{' (emulated)' * emulated}: "
        f"camera path {board.camera_path} ({board.evidence}), "
        f"lens path {board.lens_path} ({board.profile.latency_frames} frames of latency)"
    )


def _serial(stack: ExitStack, kind: str, port: str, hold: bool, ringing: bool | None) -> LensMaker:
    ports = stack.enter_context(ExitStack())  # entered first, so it outlives the lens

    def make(profile: CameraProfile) -> Lens:
        from afdrivers.serial import BusPirate, OptotuneLens, Scf4Lens

        if kind == "bus-pirate":
            bus = ports.enter_context(BusPirate(port, hold=hold))
            return I2cLens(bus, profile, hold=hold, ringing_control=ringing)
        return (OptotuneLens if kind == "optotune" else Scf4Lens)(port, profile, hold=hold)

    return make
