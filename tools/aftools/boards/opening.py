"""From the commands' options to an open board, and saying what was chosen."""

import gc
import logging
from contextlib import ExitStack
from functools import partial
from typing import Any

from afcore.errors import InputError
from afdrivers.board import Board, open_board
from afdrivers.footprint import release_libraries, start_numba
from afdrivers.lenses.ports import LensMaker
from afdrivers.profiles import ProfileChoice, find_profile
from aftools.boards.options import Devices
from aftools.boards.serial_lenses import SERIAL_LENSES, LensSettings, open_serial_lens
from aftools.common.options import parse_size, print_notes


def open_from_options(stack: ExitStack, devices: Devices, **options: Any) -> Board:
    """Open a board that closes with `stack`, and say on standard error how it is driven."""
    logging.basicConfig(format="afcore: %(message)s")
    gc.collect()  # a board that was opened before
    start_numba()
    camera, lens, _, emulate, layout, size, pixel_format, hold, ringing_control = devices
    profile: ProfileChoice = devices.profile
    if camera == "sim":
        camera, emulate = "auto", emulate or "pi5"
    kind, _, port = lens.partition(":")
    maker: LensMaker | None = None
    if kind in SERIAL_LENSES:
        if emulate or not port:
            example = f"{kind}:/dev/ttyUSB0"
            raise InputError(f"--lens {kind} needs a real camera and a port, as in {example}")
        axis = None
        if kind == "grbl" and port[-2:].upper() in (":X", ":Y", ":Z"):
            port, axis = port[:-2], port[-1].upper()
        serial = LensSettings(driver=kind, port=port, axis=axis)
        maker = partial(open_serial_lens, serial, stack, hold=hold, ringing_control=ringing_control)
    if emulate:
        from aftools.boards import emulated

        options["host"] = emulated.emulated_host(emulate)
        if emulate == "dual-pixel":
            usual_layout, base = emulated.dual_pixel_settings()
            layout, profile = layout or usual_layout, find_profile(profile, base)
    board = open_board(
        camera,
        maker or lens,
        profile,
        layout=layout or "single",
        size=parse_size("--size", size) if size else None,
        pixel_format=pixel_format,
        hold=hold,
        ringing_control=ringing_control,
        **options,
    )
    stack.enter_context(board)
    release_libraries()
    print_notes([*board.notes, describe(board, emulated=bool(emulate))])
    return board


def describe(board: Board, emulated: bool = False) -> str:
    """One line on the camera and the paths chosen."""
    return (
        f"{board.profile.name or 'camera'}{' (emulated)' * emulated}: "
        f"camera path {board.camera_path} ({board.evidence}), "
        f"lens path {board.lens_path} ({board.profile.latency_frames} frames of latency)"
    )
