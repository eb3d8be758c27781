"""`afcore attach` on the real IPA modules: controls, metadata, recording and failure."""

import json
import re
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conditions import AUTO, CONDITIONS, CONTINUOUS, MANUAL, await_afcore
from pipeline import AFCORE, CROPPED, ISPS, WHOLE_FIELD, Camera, Pipeline, shipped_tuning

from afdrivers.profiles import find_profile
from afsim import Layer, Scene
from aftools.export.libcamera_tuning import tuning_for

IDLE, SCANNING, FOCUSED, FAILED = range(4)
RUNNING, PAUSING, PAUSED = range(3)
VIDEO = CONDITIONS[30]


@pytest.fixture(scope="module", params=ISPS)
def pipeline(request):
    with Pipeline(request.param, attach=()) as pipeline:
        await_afcore(pipeline)
        yield pipeline


def looking_at(pipeline, dioptres, condition=VIDEO):
    module = condition.module(pipeline.isp, seed=3)
    module.scene = Scene.flat(module.scene.layers[0].picture, dioptres)
    return Camera(pipeline, module)


def run(camera, frames, **controls):
    last = [camera.frame(**controls), *(camera.frame() for _ in range(frames - 1))][-1]
    return last["AfState"], last["AfPauseState"]


def is_sharp(camera):
    return abs(camera.module.defocus()) < 0.25


def test_the_lens_starts_at_the_tunings_default_and_offers_afcores_travel(pipeline):
    camera = looking_at(pipeline, 5)
    started = camera.start(WHOLE_FIELD)
    assert (started["far"], started["near"], started["code"]) == (-2, 15, 477)
    assert camera.frame()["LensPosition"] == 1


def test_lens_position_moves_in_one_step_and_the_metadata_follows_the_pixels(pipeline):
    camera = looking_at(pipeline, 5)
    assert VIDEO.start(camera, LensPosition=2)["code"] == 509
    asked = camera.frame(LensPosition=12)
    assert (asked["code"], asked["LensPosition"], asked["AfState"]) == (829, 2, IDLE)
    assert camera.frame()["LensPosition"] == 12


@pytest.mark.parametrize("rate", CONDITIONS)
def test_continuous_mode_follows_the_subject_and_ignores_lens_position(pipeline, rate):
    condition = CONDITIONS[rate]
    camera, frames = looking_at(pipeline, 7, condition), 40 * condition.frames_per_run
    condition.start(camera, AfMode=CONTINUOUS)
    assert run(camera, 1) == (SCANNING, RUNNING)
    assert run(camera, frames, LensPosition=0) == (FOCUSED, RUNNING)
    assert is_sharp(camera)
    camera.module.scene = camera.module.scene.moved(-4, 1)
    assert run(camera, frames) == (FOCUSED, RUNNING)
    assert is_sharp(camera)


def test_a_pause_holds_the_lens_through_a_change_of_mode_for_a_still(pipeline):
    camera = looking_at(pipeline, 7)
    camera.start(CROPPED, AfMode=CONTINUOUS)
    assert run(camera, 1, AfPause=1) == (SCANNING, PAUSING)
    assert run(camera, 40) == (FOCUSED, PAUSED)
    held = camera.module.lens.position
    camera.module.scene = camera.module.scene.moved(-4, 1)
    camera.start(WHOLE_FIELD)
    assert run(camera, 10) == (FOCUSED, PAUSED)
    assert camera.module.lens.position == held
    assert run(camera, 40, AfPause=2) == (FOCUSED, RUNNING)
    assert is_sharp(camera)


def test_a_trigger_a_cancel_and_the_ranges(pipeline):
    camera = looking_at(pipeline, 13.5)
    VIDEO.start(camera, LensPosition=9)
    assert run(camera, 10, AfMode=AUTO) == (IDLE, RUNNING)
    assert run(camera, 1, AfTrigger=0)[0] == SCANNING
    assert run(camera, 3, AfTrigger=1)[0] == IDLE
    assert run(camera, 60, AfTrigger=0)[0] == FAILED
    assert run(camera, 60, AfTrigger=0, AfRange=1)[0] == FOCUSED
    assert is_sharp(camera)
    assert run(camera, 1, AfMode=MANUAL)[0] == IDLE


@pytest.mark.parametrize(("left", "dioptres"), [(768, 8), (2816, 4)])
def test_windows_are_in_sensor_pixels_in_a_cropped_mode(pipeline, left, dioptres):
    camera = looking_at(pipeline, 4)
    picture = camera.module.scene.layers[0].picture
    left_half = np.zeros_like(picture)
    left_half[:, : picture.shape[1] // 2] = 1
    camera.module.scene = Scene((Layer(picture, 4), Layer(picture[::-1].copy(), 8, left_half)))
    camera.start(CROPPED, LensPosition=6, AfMetering=1, AfWindows=(left, 432, 1024, 1728))
    run(camera, 10, AfMode=AUTO)
    assert run(camera, 40, AfTrigger=0)[0] == FOCUSED
    assert camera.module.true_focus == pytest.approx(dioptres, abs=0.3)


@pytest.mark.parametrize("isp", ISPS)
def test_two_cameras_are_focused_and_recorded_within_the_memory_limit(isp, tmp_path):
    with Pipeline(isp, attach=("--record", tmp_path / "run.mcap")) as pipeline:
        cameras = [looking_at(pipeline, dioptres) for dioptres in (3, 9)]
        for camera in cameras:
            VIDEO.start(camera, AfMode=CONTINUOUS)
        while SCANNING in (states := [run(camera, 1)[0] for camera in cameras]):
            time.sleep(0.03)
        assert states == [FOCUSED] * 2
        assert all(map(is_sharp, cameras))
        status = Path(f"/proc/{pipeline.process.pid}/status").read_text()
        assert int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 < 150e6
    for name in ("run.mcap", "run-2.mcap"):
        done = subprocess.run([*AFCORE, "replay", tmp_path / name, "--json"], capture_output=True)
        assert (done.returncode, json.loads(done.stdout)["state"]) == (0, "focused")


@pytest.mark.parametrize("isp", ISPS)
def test_the_camera_runs_on_and_the_lens_holds_when_afcore_is_killed(isp):
    with Pipeline(isp, attach=()) as pipeline:
        await_afcore(pipeline)
        camera = looking_at(pipeline, 7)
        VIDEO.start(camera, AfMode=CONTINUOUS)
        assert run(camera, 40)[0] == FOCUSED
        held = camera.module.lens.position
        pipeline.process.kill()
        pipeline.process.wait()
        camera.module.scene = camera.module.scene.moved(-4, 1)
        assert run(camera, 20)[0] == FAILED
        assert camera.module.lens.position == held
        assert "code" not in looking_at(pipeline, 7).start(WHOLE_FIELD)


@pytest.mark.parametrize("isp", ISPS)
def test_the_stock_algorithm_runs_on_an_exported_tuning(isp):
    lens_map = ((0.0, 457.52), (4.0, 587.93), (8.0, 719.01))
    unit = replace(find_profile("camera-module-3"), code_map=lens_map, lens_range=(-0.4, 11.8))
    module = VIDEO.module(isp, seed=3)
    module.scene = Scene.flat(module.scene.layers[0].picture, 7)
    with Pipeline(isp) as stock:
        camera = Camera(stock, module, tuning_for(unit, shipped_tuning(isp)))
        started = VIDEO.start(camera, LensPosition=4)
        assert [started[key] for key in ("far", "near", "code")] == pytest.approx([-0.4, 11.8, 587])
        run(camera, 14, AfMode=AUTO)
        assert run(camera, 20, AfTrigger=0)[0] == FOCUSED and is_sharp(camera)
