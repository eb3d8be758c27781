"""Compiling, or loading, the kernels that a bridged camera needs."""

import numpy as np

from afcore.control.autofocus import Autofocus
from afcore.frame import Frame, PhaseMap
from afdrivers.profiles import find_profile

_FRAMES = 12
_SUBJECT_DIOPTRES = 3.0


def warm_up() -> None:
    """Have a spare controller find a subject by the phase grid, and then by contrast."""
    profile = find_profile("camera-module-3")
    for confidence in (0.8, 0.0):
        controller, commands = Autofocus(profile, mode="continuous"), [1.0, 1.0]
        for index in range(_FRAMES):
            defocus = _SUBJECT_DIOPTRES - commands[-2]
            cells = np.ones((12, 16), np.float32)
            disparity = cells * (defocus * (profile.disparity_per_dioptre or 1))
            frame = Frame(
                index,
                index * 33_333_333,
                commands[-2],
                phase=PhaseMap(disparity, cells * confidence),
                contrast=np.full((8, 8), 1000 / (1 + defocus**2), np.float32),
                exposure_us=10_000.0,
                gain=1.0,
                readout_us=17_000.0,
            )
            commands.append(controller.step(frame).lens_position)
