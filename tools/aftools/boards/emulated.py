"""Emulated boards to try the commands and your own programs on."""

from dataclasses import replace
from typing import Any

import numpy as np

from afcore.errors import InputError
from afcore.profile import CameraProfile
from afsim import CAMERA_MODULE_3, Layer, ModuleSpec, Scene, SimulatedModule, textures
from afsim.emulators.raspberry_pi import RaspberryPi
from afsim.emulators.video_devices import DualPixelSensor, Webcam

BOARDS = ("pi5", "pi4", "webcam", "dual-pixel")

_SHAPE = (270, 480)
_WEBCAM = replace(CAMERA_MODULE_3, lens_range=(0.0, 10.0), latency_frames=4)


def emulated_host(board: str) -> Any:
    """A board that looks at a leaning object, from 5 to 7 dioptres, before a wall at 1.5."""
    if board not in BOARDS:
        raise InputError(f"--emulate must be one of {', '.join(BOARDS)}, not {board!r}")
    module = _usual_module(_WEBCAM if board == "webcam" else CAMERA_MODULE_3)
    if board == "webcam":
        return Webcam(module)
    if board == "dual-pixel":
        return DualPixelSensor(module, "side-by-side")
    return RaspberryPi(module, generation=int(board[-1]))


def emulated_pi(module: SimulatedModule | None = None) -> Any:
    """A Pi 5 for `open_picamera2`, whose picamera2 delivers frames on its own thread."""
    pi = RaspberryPi(module or _usual_module(CAMERA_MODULE_3))
    pi.pipeline.free_running = True
    return pi


def _usual_module(profile: CameraProfile) -> SimulatedModule:
    lean = np.clip(np.linspace(-2, 2, _SHAPE[1]), -1, 1) * np.ones((_SHAPE[0], 1))
    outline = textures.blob(1, _SHAPE, radius_px=125)
    subject = Layer(textures.dead_leaves(1, _SHAPE), 6.0, outline, relief=lean)
    scene = Scene((Layer(textures.still_life(2, _SHAPE), 1.5), subject))
    return SimulatedModule(scene, ModuleSpec(profile=profile, shape=_SHAPE))


def dual_pixel_settings() -> tuple[str, CameraProfile]:
    """The layout and profile that a user of that sensor would have to give."""
    return "side-by-side", replace(CAMERA_MODULE_3, name="Dual-pixel sensor")
