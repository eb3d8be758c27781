"""Gerchberg and Saxton's iterative Fourier transform, as DOE designers run it."""

import math

import numpy as np

from afcore.assist.doe import LEVEL_RADIANS, Doe
from afcore.frame import Floats


def gerchberg_saxton(target: Floats, steps: int, gradual: bool, feedback: float = 0.0) -> Doe:
    """A 16-level DOE for a square far field.

    `gradual` draws the phase to its levels over the second half (Wyrowski 1990), instead of
    rounding it at the end. `feedback` over-corrects each amplitude's error (Fienup 1980).
    """
    wanted = np.sqrt(np.fft.ifftshift(target / target.mean()))
    phase = np.random.default_rng(0).uniform(0, math.tau, target.shape)
    for step in range(steps):
        field = np.fft.fft2(np.exp(1j * phase), norm="ortho")
        size = np.abs(field) + 1e-12
        phase = np.angle(np.fft.ifft2(field / size * (wanted + feedback * (wanted - size))))
        if gradual:
            nearest = np.rint(phase / LEVEL_RADIANS) * LEVEL_RADIANS
            grip = 2 * (step + 1) / steps - 1
            phase = np.where(np.abs(phase - nearest) < grip * LEVEL_RADIANS / 2, nearest, phase)
    return Doe.from_phase(phase.astype(np.float32))
