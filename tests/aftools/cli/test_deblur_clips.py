import json
from pathlib import Path

import numpy as np
import pytest

from afcore import Autofocus, FocusLoop
from afcore.imaging import DualPixelPair, VideoDeblurrer
from afcore.io.pictures import read_picture, write_picture
from afcore.io.recorder import Recorder
from afcore.io.recording import Recording
from afcore.optics import Pupil
from afsim import ModuleSpec, Scene, SimulatedModule, textures
from aftools import cli
from trials.clips import Action, render_clip

NAMES = ["take_8", "take_9", "take_10", "take_11"]
VIEWS = [
    shot.views
    for seed, frames in ((0, 3), (1, 1))
    for shot in render_clip(
        textures.dead_leaves(seed), Pupil().kernels, Action(10, shake_px=1), frames, (96, 128), 2000
    )
]


@pytest.fixture
def afcore(tmp_path, monkeypatch, capsys):
    """Run the command beside the folders `a` and `b` of a clip, whose last frame follows a cut."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    for side, folder in enumerate("ab"):
        Path(folder).mkdir()
        for name, views in zip(NAMES, VIEWS, strict=True):
            write_picture(f"{folder}/{name}.png", views[side])

    def run(line):
        monkeypatch.setattr("sys.argv", ["afcore", *line.split()])
        with pytest.raises(SystemExit) as done:
            cli.main()
        return done.value.code or 0, *capsys.readouterr()

    return run


def written():
    return sorted(path.name for path in Path("out").glob("*"))


def test_two_folders_give_what_the_streaming_object_does(afcore):
    status, out, _ = afcore("deblur a b -o out --black-level 1024 --json")
    expected = {"output": "out", "frames": 4, "width": 128, "height": 96, "cuts": ["take_11"]}
    assert (status, json.loads(out)) == (0, expected)
    video = VideoDeblurrer()
    for name, views in zip(NAMES, VIEWS, strict=True):
        sharp = video.step(DualPixelPair(*views, black_level=1024))
        np.testing.assert_allclose(read_picture(f"out/{name}.tif"), sharp, atol=1e-5)


def test_marks_of_the_side_other_files_and_black_frames_do_not_stop_it(afcore):
    for folder, mark in (("a", "L"), ("b", "R")):
        write_picture(f"{folder}/take_7.png", np.full((96, 128), 1024, np.uint16))
        for path in list(Path(folder).iterdir()):
            path.rename(path.with_stem(f"{path.stem}_{mark}"))
    Path("a/notes.txt").write_text("take 1")
    assert afcore("deblur a b -o out --black-level 1024 --method network")[0] == 0
    assert written() == sorted(f"{name}.tif" for name in ["take_7", *NAMES])
    assert not read_picture("out/take_7.tif").any()


def test_a_vertical_split_is_found(afcore):
    for path in [*Path("a").iterdir(), *Path("b").iterdir()]:
        write_picture(path, read_picture(path).T.copy())
    status, _, err = afcore("deblur a b -o out --black-level 1024 --method network")
    assert (status, err.count("vertical split")) == (0, 1)


def record(path):
    module = SimulatedModule(Scene.flat(textures.dead_leaves(1), 4.0), ModuleSpec(), start=1.0)
    loop = FocusLoop(module.camera, module.lens, Autofocus(module.profile, mode="continuous"))
    with Recorder(path, loop):
        for _ in range(4):
            loop.step()


def test_a_recording_brings_its_own_profile(afcore):
    record("take.mcap")
    assert afcore("deblur take.mcap -o out")[0] == 0
    recording, video = Recording("take.mcap"), VideoDeblurrer()
    assert len(written()) == 4
    for step in recording:
        sharp = video.step(DualPixelPair(step.frame.left, step.frame.right, recording.profile))
        found = read_picture(f"out/{step.frame.index:06d}.tif")
        np.testing.assert_allclose(found, sharp, atol=1e-5)


def test_a_recording_that_is_cut_short_is_read_as_far_as_it_goes(afcore):
    record("take.mcap")
    data = Path("take.mcap").read_bytes()
    Path("take.mcap").write_bytes(data[: len(data) * 2 // 3])
    status, _, err = afcore("deblur take.mcap -o out --method network")
    assert (status, "cut short" in err, len(written())) == (0, True, 2)


@pytest.mark.parametrize(
    ("words", "spoil", "cause"),
    [
        ("a b -o out", lambda: Path("b/take_9.png").unlink(), "take_9.png has no partner in b"),
        ("a b -o out", lambda: Path("b/take_9.png").write_text("?"), "take_9.png"),
        ("a b -o out", lambda: write_picture("b/take_9.png", VIEWS[0][0, :50]), "is 128x50"),
        ("a b -o out", lambda: write_picture("a/take_9.tif", VIEWS[0][0]), "the same frame"),
        ("a empty -o out", lambda: Path("empty").mkdir(), "no pictures"),
        ("a a -o out", None, "both views"),
        ("a none -o out", None, "none does not exist"),
        ("a b/take_8.png -o out", None, "two folders"),
        ("a -o out", None, "not a recording"),
        ("none.mcap -o out", None, "no such file"),
        ("a b -o a", None, "among the views"),
        ("a b -o out.tif", None, "names a file"),
        ("a b -o out --black-level 20000", None, "nothing above the black level"),
        ("a b -o out --method best", None, "--method must be"),
    ],
)
def test_bad_input_is_refused_in_one_line_before_any_work(afcore, words, spoil, cause):
    if spoil:
        spoil()
    status, _, err = afcore(f"deblur {words}")
    assert (status, err.count("\n"), cause in err) == (2, 1, True), err
    assert not Path("out").exists()


def test_earlier_results_are_not_replaced(afcore):
    Path("out").mkdir()
    Path("out/take_11.tif").write_text("mine")
    status, _, err = afcore("deblur a b -o out")
    assert (status, "take_11.tif" in err, written()) == (2, True, ["take_11.tif"])
