"""A focal stack as a source."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from afcore.control.autofocus import Autofocus
from afcore.control.loop import FocusLoop
from afcore.errors import InputError
from afcore.frame import Pixels
from afcore.io.stack import Stack, Views
from afcore.stack_camera import StackCamera, fit_to_stack, stack_window
from aftools.common.options import print_notes, profile_with
from aftools.common.profile_checks import check_against_stack
from aftools.live.pictures import mean_of, to_bytes
from aftools.live.source import Developed, Pacer, Source, VirtualBoard
from aftools.replay.stacks import choose_stack


class _Slices:
    """Reads slices as they are needed. A damaged one gives way to the nearest that is sound."""

    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self.damaged: dict[int, str] = {}
        """What is wrong with each, by its number."""

    def nearest_sound(self, number: int) -> int:
        sound = (other for other in range(len(self._stack)) if other not in self.damaged)
        return min(sound, key=lambda other: abs(other - number))

    def read(self, number: int, grey: bool = True) -> Views:
        while True:
            found = self.nearest_sound(number)
            try:
                return self._stack.slices[found].read(grey=grey)
            except InputError as error:
                if len(self.damaged) + 2 >= len(self._stack):  # what is left is no stack
                    raise
                self.damaged[found] = f"{error}; the nearest slice is shown in its place"
                print_notes([self.damaged[found]])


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
    shelf = _Slices(stack)
    slices = StackCamera(positions, shelf.read, latency_frames=fitted.latency_frames)
    # One exposure for all the slices, or a bracket of them would flicker.
    white = np.nanpercentile(shelf.read(len(stack) // 2)[0], 99.5)

    @lru_cache(maxsize=1)
    def picture(number: int) -> Pixels:
        return to_bytes(mean_of(shelf.read(number, grey=False)), fitted, float(white))

    # Without optics the controller's positions are nominal, but the table's are still true.
    slope = float(np.ptp(stack.positions) / np.ptp(positions))
    to_dioptres = (stack.positions[0] - slope * positions[0], slope) if stack.in_dioptres else None

    def describe() -> dict[str, Any]:
        number = shelf.nearest_sound(slices.shown)
        shown = {"name": stack.slices[number].name, "number": number, "count": len(stack)}
        return {
            "slice": shown | {"lens_position": positions[number]},
            "to_dioptres": to_dioptres,
            "warnings": list(shelf.damaged.values()),
        }

    camera = Developed(slices, lambda _: picture(slices.shown))
    controller = Autofocus(
        fitted,
        prefer="largest",
        **{"window": None if "windows" in settings else stack_window(stack.shape), **settings},
    )
    board = VirtualBoard(camera, slices.lens, fitted)
    name = name or path.absolute().name
    loop, step = FocusLoop(camera, slices.lens, controller), np.ptp(positions) / (len(stack) - 1)
    return Source("stack", name, board, loop, Pacer(), describe, bracket_step=float(step))
