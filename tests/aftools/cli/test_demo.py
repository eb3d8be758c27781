import json

import numpy as np
import pytest
from PIL import Image

from afcore import InputError
from afcore.io.pictures import write_picture
from afsim import textures
from aftools.cli.commands.demo import demo
from aftools.demo.card import CARD
from aftools.demo.photo import photo_scenario


@pytest.fixture
def photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    grey = (textures.dead_leaves(4, (120, 160)) * 100).astype(np.uint8)
    write_picture(tmp_path / "a $photo$.png", np.dstack([grey] * 3))
    return tmp_path / "a $photo$.png"


def depth_file(folder, name, values):
    write_picture(folder / name, values)
    return folder / name


def test_it_focuses_sooner_than_the_baseline_and_saves_a_picture(afcore_command, tmp_path):
    done = afcore_command("demo", "--json", "--record", "run.mcap")
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["state"] == "focused" and result["sharp"]
    assert result["frames"] < min(result[key]["frames"] for key in ("libcamera", "libcamera_fast"))
    with Image.open(tmp_path / "afcore-demo.png") as picture:
        assert picture.width > 1000
    replayed = json.loads(afcore_command("replay", "run.mcap", "--json").stdout)
    assert replayed["state"] == "focused"


def test_a_search_that_fails_exits_1(afcore_command):
    done = afcore_command("demo", "--scenario", "blank")
    assert done.returncode == 1
    assert "afcore          failed at frame" in done.stdout and "libcamera" in done.stdout


def test_it_focuses_on_the_users_photo_and_depth_map(photo, tmp_path, capsys):
    millimetres = np.full((60, 80), 900, np.uint16)
    millimetres[10:50, 15:65], millimetres[:2] = 200, 0
    demo(photo=photo, depth=depth_file(tmp_path, "depth.png", millimetres), as_json=True)
    result = json.loads(capsys.readouterr().out)
    assert result["state"] == "focused" and result["sharp_share_of_window"] > 0.9


@pytest.mark.parametrize(
    ("name", "values", "unit", "dioptres"),
    [
        ("d.tif", np.float32([0.25, 0.25, 0.25, np.inf]), None, 4),
        ("d.png", np.uint16([500, 500, 500, 0]), None, 2),
        ("d.png", np.uint8([9, 200, 200, 0]), None, 8),
        ("d.tif", np.float32([500, 500, 500, 500]), "mm", 2),
    ],
)
def test_depth_units(photo, tmp_path, name, values, unit, dioptres):
    depth = depth_file(tmp_path, name, np.tile(values, (3, 1)))
    module = photo_scenario(CARD, photo, depth, unit).module(0)
    assert module.true_subject == pytest.approx(dioptres)


@pytest.mark.parametrize(
    ("values", "unit", "message"),
    [
        (np.zeros((3, 4), np.uint16), None, "no known depth"),
        (np.full((4, 3), 500, np.uint16), None, "proportions"),
        (np.full((3, 4), 2, np.uint16), None, "--depth-unit"),
        (np.full((3, 4), 2, np.uint16), "feet", "must be m, mm or relative"),
    ],
)
def test_a_depth_map_that_cannot_be_used_is_named(photo, tmp_path, values, unit, message):
    with pytest.raises(InputError, match=message):
        photo_scenario(CARD, photo, depth_file(tmp_path, "d.png", values), unit)


def test_bad_options_are_refused_and_the_photo_is_kept(photo):
    before = photo.read_bytes()
    for options, message in [
        ({"scenario": "nope"}, "must be one of card"),
        ({"strategy": "guess"}, "hybrid"),
        ({"depth": photo}, "needs --photo"),
        ({"scenario": "stripes", "photo": photo}, "scene of its own"),
        ({"output": photo.with_suffix(".doc")}, "name it"),
        ({"photo": photo, "output": photo}, "over the input"),
        ({"photo": photo, "record": photo}, "photo"),
    ]:
        with pytest.raises(InputError, match=message):
            demo(**options)
    assert photo.read_bytes() == before
