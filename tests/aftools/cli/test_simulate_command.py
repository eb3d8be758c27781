import numpy as np
import pytest

from afcore import InputError
from afcore.io import learnaf
from afcore.io.pictures import write_picture
from afcore.io.rgbd import find_rgbd, read_rgbd
from afcore.measure.classical import gradient_energy
from afsim import textures


def test_labels_match_where_a_photo_comes_into_focus(afcore_command, tmp_path):
    depth_mm = np.full((96, 192), 500, np.uint16)
    depth_mm[:, 96:], depth_mm[:8] = 200, 0
    write_picture(
        tmp_path / "desk.png", (120 * textures.dead_leaves(1, (96, 192))).astype(np.uint8)
    )
    write_picture(tmp_path / "desk_depth.png", depth_mm)
    run = afcore_command("simulate", "desk.png", "desk_depth.png", "-o", "set", "--true-depth")
    assert run.returncode == 0, run.stderr

    (stack,) = learnaf.find_stacks(tmp_path / "set")
    depth, confidence = stack.read_depth()
    near_m = learnaf.read_description(tmp_path / "set")[1]
    assert depth.shape == (24, 48) and not confidence[0].any() and confidence[4:].all()
    views = [one.read()[0].astype(np.float32) for one in stack.open().slices]
    for columns, dioptres in ((slice(8, 72), 2.0), (slice(120, 184), 5.0)):
        label = learnaf.depth_to_dioptres(depth[12, columns.start // 4], near_m)
        sharpest = np.argmax([gradient_energy(view[:, columns]) for view in views])
        assert label == pytest.approx(dioptres, abs=0.12)
        assert learnaf.POSITIONS[sharpest] == pytest.approx(label, abs=0.21)

    again = afcore_command("simulate", "-o", "set")
    assert again.returncode == 2 and "not an empty folder" in again.stderr
    assert "focused" in afcore_command("replay", "set").stdout


def test_a_scene_that_cannot_be_read_leaves_nothing_behind(afcore_command, tmp_path):
    write_picture(tmp_path / "a.png", np.ones((64, 64), np.uint8))
    write_picture(tmp_path / "a_depth.png", np.zeros((64, 64), np.uint16))
    run = afcore_command("simulate", ".", "-o", "set")
    assert run.returncode == 2 and "a_depth.png has no known depth" in run.stderr
    assert not list((tmp_path / "set").iterdir())


def test_photos_are_matched_with_their_depth_maps(tmp_path):
    for name in ("rgb_1.png", "depth_01.png", "hall.jpg", "Hall-Disparity.png", "other.png"):
        write_picture(tmp_path / name, np.ones((8, 8), np.uint8))
    pairs = [(files.photo.name, files.depth.name) for files in find_rgbd([tmp_path])]
    assert pairs == [("rgb_1.png", "depth_01.png"), ("hall.jpg", "Hall-Disparity.png")]
    (tmp_path / "hall.jpg").unlink()
    with pytest.raises(InputError, match="which photo goes with"):
        find_rgbd([tmp_path])


def test_middlebury_disparity_becomes_dioptres(data):
    scenes = find_rgbd([data / "middlebury"])
    photo, dioptres, metric = read_rgbd(scenes[-1])
    assert (len(scenes), scenes[-1].name, metric, dioptres.shape) == (8, "Teddy", True, photo.shape)
    assert (12 + 52) / 120 <= np.nanmedian(dioptres) <= (55 + 52) / 120


def test_what_a_killed_run_left_does_not_block_the_next(afcore_command, tmp_path):
    (tmp_path / "set" / ".afcore-left" / "raw").mkdir(parents=True)
    run = afcore_command("simulate", "set", "--scenes", "1", "--size", "48x32")
    assert run.returncode == 0, run.stderr
    assert len(list(learnaf.find_stacks(tmp_path / "set"))) == 1
