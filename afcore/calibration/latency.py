"""Measuring how many frames a lens command takes to show, on whatever the camera is looking at."""

import numpy as np

from afcore.calibration.step_response import StepResponse
from afcore.checks import check_count
from afcore.control.settings import Settings
from afcore.control.statistics import Meter
from afcore.devices import Camera, Lens
from afcore.frame import Frame
from afcore.profile import CameraProfile
from afcore.profile.keys import MAX_LATENCY_FRAMES

_STOPS = (0.0, 0.3, 0.6, 0.9, 0.45, 0.15, 0.75, 1.0)  # as shares of the travel
_SETTLED_FRAMES = 4
_ARRIVED = 0.7  # of the step: the shortfall is unknown, so the search must wait for most of it


def measure_latency(
    camera: Camera, lens: Lens, profile: CameraProfile, longest_frames: int = 14
) -> int | None:
    """Step the lens until two steps agree on its latency, and put it back.

    The scene must hold still and show some detail. None if no two steps agreed.
    """
    check_count("longest_frames", longest_frames, 1, MAX_LATENCY_FRAMES)
    far, near = (
        max(lens.limits[0], profile.lens_range[0]),
        min(lens.limits[1], profile.lens_range[1]),
    )
    meter, start = Meter(profile), lens.position

    def signature(frame: Frame) -> tuple[float, float]:
        found = meter.measure(frame, Settings())
        contrast = None if found.contrast is None else found.contrast[0, :, -3:][:, :2]
        defocus = found.depths[0].value if found.depths else np.nan
        return defocus, np.nan if contrast is None else float(contrast.sum())

    frame = camera.read()
    signature(frame)  # loading the kernels takes many frames
    frame, found = camera.read(), []
    try:
        for stop in _STOPS:
            ages, signatures, answered = [0], [signature(frame)], frame.index
            lens.move(far + stop * (near - far))
            for _ in range(longest_frames + _SETTLED_FRAMES):
                frame = camera.read()
                ages.append(frame.index - answered)
                signatures.append(signature(frame))
            steps = (StepResponse.of(np.array(ages), values) for values in np.array(signatures).T)
            latency = next(filter(None, (step.frames_to(_ARRIVED) for step in steps if step)), None)
            if latency is not None and latency in found:
                return latency
            found.append(latency)
        return None
    finally:
        lens.move(start)
