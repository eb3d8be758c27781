import json
import tracemalloc

import cv2
import numpy as np
import pytest

from afcore import Autofocus, CameraProfile, FocusLoop
from afcore.io.pictures import write_picture
from afcore.io.stack_reader import open_stack
from afsim import Scene, SimulatedModule, textures
from aftools.cli.recording_options import recording
from aftools.replay.stacks import replay_stack


def write_sweep(folder, sharpest=11, count=20, scale=100, dtype=np.uint8, suffix="png"):
    picture = textures.dead_leaves(4)
    folder.mkdir()
    for number in range(count):
        blur_px = 0.6 + 14 * abs(number - sharpest) / count
        pixels = scale * cv2.GaussianBlur(picture, (0, 0), blur_px)
        write_picture(folder / f"Vue {number}.{suffix}", pixels.astype(dtype))
    return folder


@pytest.mark.parametrize("scale, dtype, suffix", [(100, np.uint8, "JPG"), (400, np.uint16, "tif")])
def test_a_plain_folder_needs_no_options(afcore_command, tmp_path, scale, dtype, suffix):
    write_sweep(tmp_path / "été", scale=scale, dtype=dtype, suffix=suffix)
    run = afcore_command("replay", "été", "--json")
    found = json.loads(run.stdout)
    assert (run.returncode, found["state"], found["best_file"]) == (
        0,
        "focused",
        f"Vue 11.{suffix}",
    )
    assert found["frames_used"] == len(found["trace"]) <= 15
    assert found["exhaustive_file"] == found["best_file"]


def test_the_real_keyboard_sweep(afcore_command, data):
    found = json.loads(afcore_command("replay", data / "sweeps/keyboard", "--json").stdout)
    assert (found["state"], found["exhaustive_file"]) == ("focused", "17.jpg")
    assert abs(found["best_slice"] - 17) <= 2
    assert found["frames_used"] <= 15


def test_a_blank_stack_fails_with_status_1(afcore_command, tmp_path):
    run = afcore_command("replay", write_sweep(tmp_path / "wall", scale=0, count=5))
    assert run.returncode == 1
    assert "no detail" in run.stdout


def test_a_truncated_picture_is_named_even_if_the_search_would_not_visit_it(
    afcore_command, tmp_path
):
    broken = write_sweep(tmp_path / "sweep") / "Vue 1.png"
    broken.write_bytes(broken.read_bytes()[:-2000])
    run = afcore_command("replay", "sweep", "--json")
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "", 1)
    assert "Vue 1.png" in run.stderr


def test_memory_does_not_grow_with_the_stack(tmp_path):
    peaks = []
    for number, count in enumerate((12, 12, 120)):  # the first loads the kernels
        stack = open_stack(write_sweep(tmp_path / str(number), count // 2, count, suffix="npy"))
        tracemalloc.start()
        replay_stack(stack, CameraProfile(), {}, None, 0, False)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 20 * np.prod(textures.SHAPE)


def test_a_recording_with_the_same_and_with_other_settings(afcore_command, tmp_path, capsys):
    module = SimulatedModule(Scene.flat(textures.dead_leaves(1), 6.0))
    loop = FocusLoop(module.camera, module.lens, Autofocus(module.profile))
    with recording(loop, tmp_path / "run.rec"):
        frames = loop.focus().frame.index + 1
    assert f"recorded {frames} frames" in capsys.readouterr().err

    same = afcore_command("replay", "run.rec", "--json", "--check", "--trace")
    found = json.loads(same.stdout)
    assert (same.returncode, found["state"], found["exact"]) == (0, "focused", True)
    assert found["frames_used"] == len(found["trace"]) == frames

    other = afcore_command("replay", "run.rec", "--strategy", "cdaf", "--check")
    assert other.returncode == 1
    assert "first differ at frame 0" in other.stdout and "open-loop" in other.stdout
