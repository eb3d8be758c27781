"""A focal stack as a source."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from afcore.control.autofocus import Autofocus
from afcore.control.loop import FocusLoop
from afcore.frame import Pixels
from afcore.stack_camera import StackCamera, fit_to_stack, stack_window
from aftools.common.options import print_notes, profile_with
from aftools.common.profile_checks import check_against_stack
from aftools.live.pictures import mean_of, to_bytes
from aftools.live.source import Developed, Pacer, Source, VirtualBoard
from aftools.replay.stacks import choose_stack


def open_focal_stack(
    path: Path,
    name: str | None,
    profile: str | None,
    black_level: float | None,
    settings: dict[str, Any],
) -> Source:
    """The stack that `afcore replay` would open, with the same profile and window."""
    stack, own_profile = choose_stack(path, name, None)
    notes = list(stack.notes)
    fitted = profile_with(profile, own_profile, black_level=black_level)
    fitted = check_against_stack(fitted, stack, notes, find_split=not profile)
    fitted, positions = fit_to_stack(fitted, stack.positions, measured=stack.in_dioptres)
    print_notes(notes)
    slices = StackCamera(
        positions,
        lambda number: stack.slices[number].read(grey=True),
        latency_frames=fitted.latency_frames,
    )
    # One exposure for all the slices, or a bracket of them would flicker.
    white = np.nanpercentile(stack.slices[len(stack) // 2].read(grey=True)[0], 99.5)

    @lru_cache(maxsize=1)
    def picture(number: int) -> Pixels:
        return to_bytes(mean_of(stack.slices[number].read()), fitted, float(white))

    camera = Developed(slices, lambda _: picture(slices.shown))
    controller = Autofocus(
        fitted, prefer="largest", **{"window": stack_window(stack.shape), **settings}
    )
    board = VirtualBoard(camera, slices.lens, fitted)
    name = name or path.absolute().name
    loop, step = FocusLoop(camera, slices.lens, controller), np.ptp(positions) / (len(stack) - 1)
    return Source("stack", name, board, loop, Pacer(), bracket_step=float(step))
