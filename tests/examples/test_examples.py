import re
import runpy
import sys
from pathlib import Path

import cv2
import pytest

from afcore import CameraProfile
from afcore.io.pictures import read_picture

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        names = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out, names

    return run


def test_every_example_is_listed_and_tested():
    listed = (EXAMPLES / "README.md").read_text(encoding="utf-8")
    for path in EXAMPLES.glob("*.py"):
        assert f"]({path.name})" in listed and f"test_{path.stem}" in globals()


def test_focus_in_picamera2(run):
    said, _ = run("focus_in_picamera2", "--emulate")
    assert 5 <= float(re.fullmatch(r"focused at (.*) dioptres\n", said)[1]) <= 7
    assert read_picture("photo.jpg").ndim == 3


def test_focus_any_camera(run):
    said, _ = run("focus_any_camera", "--emulate")
    assert 4.7 <= float(re.search(r"focused at (.*)\n$", said)[1]) <= 7.3
    assert read_picture("photo.jpg").std() > 10


def test_follow_a_detector(run):
    said, _ = run("follow_a_detector")
    assert float(re.fullmatch(r"following, and sharp in (.*)% of frames\n", said)[1]) > 90


def test_own_loop(run):
    said, names = run("own_loop")
    assert said.startswith("focused") and abs(names["module"].defocus()) < 0.3


def test_record_and_replay(run):
    said, _ = run("record_and_replay")
    assert said == "hybrid: the same decisions\ncdaf: other decisions\n"


def test_calibrate_a_unit(run):
    run("calibrate_a_unit")
    assert "disparity_per_dioptre" in CameraProfile.load("unit.toml").uncertainty


def test_stack_focus(run):
    def focus_value(picture):
        return cv2.Laplacian(picture / picture.mean(), cv2.CV_64F).var()

    _, names = run("stack_focus")
    assert focus_value(read_picture("sharp.tif")) > max(map(focus_value, names["pictures"]))


def test_depth_and_bokeh(run):
    said, _ = run("depth_and_bokeh")
    assert float(re.search(r"is (.*) m", said)[1]) == pytest.approx(0.25, abs=0.02)
    assert read_picture("bokeh.png").std() > 10
