import json

import numpy as np
import pytest

from afcore import CameraProfile
from afcore.io.pictures import read_picture, write_picture
from afsim import textures


@pytest.fixture
def pair(tmp_path):
    """Colour views whose right one lies 2 px lower."""
    picture = np.repeat((100 * textures.dead_leaves(1))[..., None], 3, 2).astype(np.uint8)
    write_picture(tmp_path / "l.png", picture[2:])
    write_picture(tmp_path / "r.png", picture[:-2])
    return "l.png", "r.png"


def test_table_json_and_heat_map(afcore_command, pair, tmp_path):
    CameraProfile(split="vertical", disparity_per_dioptre=-4).save(tmp_path / "camera.toml")
    options = ("--grid", "2x3", "--profile", "camera.toml")
    found = json.loads(afcore_command("phase", *pair, *options, "--json", "-o", "map.png").stdout)
    assert np.array(found["disparity"]) == pytest.approx(np.full((2, 3), 2), abs=0.1)
    assert np.array(found["defocus"]) == pytest.approx(np.full((2, 3), -0.5), abs=0.03)
    assert found["search_px"] >= 48
    assert read_picture(tmp_path / "map.png").std() > 20
    table = afcore_command("phase", *pair, *options).stdout.splitlines()
    assert np.loadtxt(table[1:3]) == pytest.approx(np.array(found["disparity"]), abs=0.006)


def test_the_wrong_split_is_pointed_out(afcore_command, pair):
    assert "try --split vertical" in afcore_command("phase", *pair).stderr


@pytest.mark.parametrize(
    "options, cause",
    [
        (("--grid", "12"), "--grid must be"),
        (("--grid", "200x200"), "too fine"),
        (("--split", "diagonal"), "horizontal or vertical"),
        (("-o", "l.png"), "will not write over the input"),
    ],
)
def test_bad_input_is_one_line(afcore_command, pair, options, cause):
    run = afcore_command("phase", *pair, "--split", "vertical", *options)
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "", 1)
    assert cause in run.stderr


@pytest.mark.parametrize(
    "views, options, low, high",
    [
        ("canon-r6/flat/001/0600/f4/?.png", (), -1.2, -0.4),
        ("pixel4/001_*.png", ("--black-level", 1024), 2, 8),
        ("pixel-vertical/test/*_pd/*/*.png", ("--split", "vertical"), 0.05, 0.6),
    ],
)
def test_real_pairs(afcore_command, data, views, options, low, high):
    run = afcore_command("phase", *sorted(data.glob(views)), *options, "--json")
    found = json.loads(run.stdout)
    assert np.isfinite(np.array(found["disparity"], float)).all()
    assert low < found["median_disparity"] < high
    assert run.stderr == ""
