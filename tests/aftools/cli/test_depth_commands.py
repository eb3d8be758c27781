import json
import sys

import numpy as np
import pytest

from afcore import CameraProfile
from afcore.io.pair_sets import find_pair_scenes
from afcore.io.pictures import read_picture, write_picture
from afcore.optics import BlurLayer, Pupil, render_layers
from afsim import textures
from aftools import cli
from aftools.evaluation.depth_scores import depth_scores
from aftools.evaluation.pair_scoring import Trial

SHAPE = (160, 200)
SHARE = Pupil().disparity_per_blur
BLUR = np.tile(np.linspace(4, 12, SHAPE[0], dtype=np.float32)[:, None], (1, SHAPE[1]))


@pytest.fixture
def afcore(tmp_path, monkeypatch, capsys):
    """Run the command in a folder that holds a slanted scene, in the Canon set's layout."""
    views = render_layers([BlurLayer(textures.dead_leaves(0, SHAPE), BLUR)], Pupil())
    monkeypatch.chdir(tmp_path)
    for name, view in zip("lr", (1024 + 4000 * views).astype(np.uint16), strict=True):
        write_picture(f"{name}.png", view, lens_position=1.0)
        write_picture(f"{name}-turned.tif", view.T)
    write_picture("d.png", (1000 / (1 + BLUR / 4)).astype(np.uint16))

    def run(line):
        monkeypatch.setattr(sys, "argv", ["afcore", *line.split()])
        monkeypatch.setattr("signal.signal", lambda *_: None)
        with pytest.raises(SystemExit) as done:
            cli.main()
        return done.value.code or 0, *capsys.readouterr()

    return run


def test_depth_is_float_disparity_and_plainly_relative(afcore):
    status, out, _ = afcore("depth l.png r.png -o out.tif --black-level 1024 --preview p.jpg")
    assert (status, "relative" in out) == (0, True)
    found = read_picture("out.tif")
    assert found.dtype == np.float32
    assert np.abs(found - BLUR * SHARE).mean() < 0.1
    assert read_picture("p.jpg").shape == (*SHAPE, 3)


def test_a_vertical_split_is_noticed(afcore):
    _, _, err = afcore("depth l-turned.tif r-turned.tif -o out.tif --black-level 1024")
    assert "vertical" in err
    assert np.abs(read_picture("out.tif").T - BLUR * SHARE).mean() < 0.1


def test_a_slanted_pattern_is_not_taken_for_a_vertical_split(afcore):
    y, x = np.indices((240, 320), np.float32)
    stripes = 1 + 0.6 * np.sign(np.sin((x + 0.3 * y) / 5))
    views = render_layers([BlurLayer(stripes, 7.0)], Pupil())
    for name, view in zip("lr", np.random.default_rng(0).poisson(2000 * views), strict=True):
        write_picture(f"{name}.png", view.astype(np.uint16))
    assert json.loads(afcore("depth l.png r.png -o out.tif --json")[1])["split"] == "horizontal"


def test_a_profile_of_the_other_split_is_refused(afcore):
    CameraProfile(black_level=1024).save("own.toml")
    line = "depth l-turned.tif r-turned.tif -o out.tif --profile own.toml"
    status, _, err = afcore(line)
    assert (status, "the profile's is horizontal" in err) == (2, True)
    assert afcore(f"{line} --split vertical")[0] == 0


def test_metres_come_from_the_profile_and_the_stored_lens_position(afcore):
    optics = {"focal_length_mm": 4.0, "f_number": 2.0, "pixel_pitch_um": 2.0}
    CameraProfile(**optics, black_level=1024, disparity_per_dioptre=4 * SHARE).save("own.toml")
    _, out, err = afcore("depth l.png r.png -o out.tif --profile own.toml --metres m.tif --json")
    assert "only near the middle" in err
    assert json.loads(out)["metres"] == pytest.approx([0.25, 0.5], rel=0.06)
    assert np.abs(read_picture("m.tif") - read_picture("d.png") / 1000).mean() < 0.01


def test_bokeh_says_when_it_guesses_which_way_is_near(afcore):
    assert "guessed --nearer" in afcore("bokeh l.png r.png -o o.tif")[2]
    assert "guessed" not in afcore("bokeh l.png r.png -o o.tif --nearer positive")[2]


def test_bokeh_blurs_away_from_the_focus(afcore):
    for name, blur in (("before", 0), ("after", 20)):
        out = afcore(f"bokeh l.png r.png -o {name}.tif --focus 0.5,0.05 --blur {blur} --json")[1]
        assert json.loads(out) == {"output": f"{name}.tif"}
    before, after = read_picture("before.tif"), read_picture("after.tif")
    assert np.abs(after - before)[:10].mean() < 1e-3
    assert np.diff(after[-30:]).std() < 0.65 * np.diff(before[-30:]).std()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("depth l.png r.png -o l.png", "over the input"),
        ("depth l.png r.png -o o.tif --confidence o.tif", "same name"),
        ("depth l.png r.png -o o.tif --confidence c.png", "cannot hold float32"),
        ("depth l.png r.png -o o.xyz", "name it"),
        ("depth l.png gone.png -o o.tif", "no such file"),
        ("depth l.png r-turned.tif -o o.tif", "differ"),
        ("depth l.png r.png -o o.tif --metres m.tif", "relative"),
        ("depth l.png r.png -o o.tif --method best", "--method"),
        ("bokeh l.png r.png -o o.tif --focus middle", "--focus"),
        ("bokeh l.png r.png -o o.tif --focus 100,80", "from 0 to 1"),
        ("eval . --problem depth,closed-loop", "pairs are scored on"),
        ("eval . --problem deblur --jobs 1", "all-in-focus"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(afcore, tmp_path, line, cause):
    before = set(tmp_path.iterdir())
    status, _, err = afcore(line)
    assert (status, set(tmp_path.iterdir())) == (2, before)
    assert cause in err.splitlines()[-1]


def test_eval_scores_pairs(afcore, tmp_path):
    _, out, _ = afcore("eval . --black-level 1024 --jobs 1 --json --csv s.csv --html r.html")
    means = [row for row in json.loads(out)["scores"] if row["scene"] == "mean"]
    assert [row["method"] for row in means] == ["kernels", "network"]
    assert all(row["unit"] == "dioptres" and row["aiwe1"] < 0.15 for row in means)
    assert "AIWE1" in (tmp_path / "r.html").read_text()
    assert "aiwe1" in (tmp_path / "s.csv").read_text()


def test_depth_scores_ignore_gain_and_offset():
    truth = np.linspace(0, 1, 1000)
    found = 5 - 3 * truth
    assert depth_scores(found, truth) == pytest.approx((0, 0, 0), abs=1e-9)
    truth[::10] += 0.5  # the best L1 line ignores these
    truth[1] = np.nan
    assert depth_scores(found, truth)[:2] == pytest.approx((0.05, 0.15), abs=0.002)
    assert depth_scores(0 * found, truth).rank_error == 1


@pytest.mark.parametrize(
    ("folder", "count", "most"),
    [
        ("pixel4", 5, (0.06, 0.2)),
        ("pixel-vertical", 1, (0.05, 0.45)),
        ("canon-r6", 9, (0.13, 0.25)),
    ],
)
def test_depth_on_real_captures(data, folder, count, most):
    trial = Trial(["depth"], ["kernels"])
    scores = [trial.score(scene)[0].scores for scene in find_pair_scenes(data / folder)]
    assert len(scores) == count
    assert np.all(np.mean([(s["aiwe1"], s["rank_error"]) for s in scores], axis=0) <= most)
