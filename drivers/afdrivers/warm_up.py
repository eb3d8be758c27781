"""Compiling the kernels before the camera starts, so that no live frame waits for them."""

from dataclasses import replace

import numpy as np

from afcore.control.autofocus import Autofocus
from afcore.frame import Frame, PhaseMap
from afcore.profile import CameraProfile

_FRAMES = 24


def warm_up(profile: CameraProfile) -> None:
    """Run a spare controller on noise, with each kind of evidence that picamera2 gives."""
    rng = np.random.default_rng(0)
    luma = rng.integers(64, 192, (96, 192), np.uint8)[:, :128]
    phase = PhaseMap(np.zeros((1, 1), np.float32), np.full((1, 1), 0.5, np.float32))
    for evidence in (Frame(0, 0, image=luma), Frame(0, 0, contrast=np.ones((8, 8), np.float32))):
        controller, position = Autofocus(profile, mode="continuous"), profile.lens_range[0]
        for index in range(_FRAMES):
            frame = replace(evidence, index=index, timestamp_ns=index * 33_333_333)
            frame = replace(frame, lens_position=position, phase=phase if index < 4 else None)
            position = controller.step(frame).lens_position
