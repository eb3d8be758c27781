"""An emulated machine's latency is its own, whatever the profile or the driver believes."""

from dataclasses import replace

import numpy as np
import pytest

from afdrivers import open_board
from afsim import (
    CAMERA_MODULE_3,
    CoilSpec,
    HandSpec,
    LightSpec,
    ModuleSpec,
    Scene,
    SimulatedModule,
    Timeline,
    textures,
)
from afsim.emulators.raspberry_pi import RaspberryPi
from afsim.emulators.video_devices import DualPixelSensor, Webcam

SCENE = Scene.flat(textures.dead_leaves(3), 6.0)
MACHINES = {
    "sensor": (RaspberryPi, {"camera": "sensor"}),
    "picamera2": (RaspberryPi, {"camera": "picamera2"}),
    "webcam": (Webcam, {}),
    "dual-pixel": (
        lambda module: DualPixelSensor(module, "side-by-side"),
        {"layout": "side-by-side", "profile": CAMERA_MODULE_3},
    ),
}


def opened(machine, told=2, **spec):
    profile = replace(CAMERA_MODULE_3, latency_frames=told)
    module = SimulatedModule(SCENE, ModuleSpec(profile=profile, shape=(144, 256), **spec), start=0)
    make, options = MACHINES[machine]
    return module, open_board(host=make(module), measure_latency=False, **options)


def start_of_move(machine, **spec):
    """The frame periods from a frame's start to the move that answers it, read off a stepper."""
    coil = CoilSpec(top_speed_dioptres_per_s=10, backlash_dioptres=0)
    module, board = opened(machine, coil=coil, **spec)
    with board:
        board.lens.move(1)
        for _ in range(25):
            answered = board.camera.read()
        rest = module.true_focus
        board.lens.move(9)
        for _ in range(9):
            last = board.camera.read()
        middle_s = (last.timestamp_ns - answered.timestamp_ns) / 1e9 + module.exposure_us / 2e6
        return (middle_s - (module.true_focus - rest) / 10) * module.frame_rate, module


@pytest.mark.parametrize(
    ("machine", "frames", "after_exposure_ms"),
    [("sensor", 1, 4.3), ("picamera2", 1, 16.3), ("webcam", 2, 29), ("dual-pixel", 1, 4.4)],
)
def test_a_move_follows_the_machines_timeline_not_the_profile(machine, frames, after_exposure_ms):
    latency, module = start_of_move(machine, told=7)
    waited_s = module.exposure_us / 1e6 + after_exposure_ms / 1e3
    assert latency == pytest.approx(frames + waited_s * module.frame_rate, abs=0.02)


def test_the_specs_own_timing_reaches_a_pi():
    usual = start_of_move("picamera2")[0]
    for later in ({"extra_latency_frames": 1}, {"late_share": 1}):
        assert start_of_move("picamera2", **later)[0] == pytest.approx(usual + 1, abs=0.02)
    slow = Timeline(readout_us=0, processing_us=0, pipeline_frames=3)
    assert start_of_move("picamera2", timeline=slow)[0] == pytest.approx(3.48, abs=0.02)


@pytest.mark.parametrize("machine", MACHINES)
def test_the_hand_and_the_light_reach_the_drivers_frames(machine):
    def change(**spec):
        with opened(machine, **spec)[1] as board:
            frames = (board.camera.read() for _ in range(20))
            pictures = [np.array(f.left if f.image is None else f.image, float) for f in frames]
        return np.abs(np.diff(pictures[-4:], axis=0)).mean()

    steady = change()
    assert change(lighting=LightSpec(flicker=0.5)) > 2 * steady
    assert change(hand=HandSpec(pan_px_per_s=(600, 0))) > 2 * steady
