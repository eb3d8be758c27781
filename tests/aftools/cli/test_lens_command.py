import csv
import json
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from afcore import CameraProfile
from afcore.errors import InputError
from afcore.io import learnaf
from afcore.io.pictures import read_picture, write_picture
from afsim import textures
from aftools.baselines.zncc import zncc_phase
from aftools.cli.application import app
from aftools.rig.opening import open_bench
from trials.fidelity.traced_canon import canon_profile, flat_disparities

FIXTURES = Path(__file__).parents[2] / "fixtures"
TRIPLET, TRACED = FIXTURES / "triplet.zmx", FIXTURES / "profile-traced-v1.toml"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """In this process, which imports optiland only once."""
    monkeypatch.chdir(tmp_path)
    return lambda *args: CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)


def without_optiland(folder, *args):
    code = "import sys; sys.modules['optiland'] = None; from aftools.cli import main; main()"
    command = [sys.executable, "-c", code, *map(str, args)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)


def test_first_order_figures_need_no_tracer_and_pictures_say_what_to_install(tmp_path):
    figures = json.loads(without_optiland(tmp_path, "lens", "show", TRIPLET, "--json").stdout)
    assert (figures["efl_mm"], figures["f_number"]) == pytest.approx((9.9834, 4.9917), rel=1e-4)
    done = without_optiland(tmp_path, "lens", "show", TRIPLET)
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and '".[optics]"' in done.stderr
    assert not list(tmp_path.iterdir())


def test_show_draws_a_lens_and_gives_each_fields_figures(run):
    pytest.importorskip("optiland")
    shown = run("lens", "show", TRIPLET, "--refocus", "--f-number", 8, "--json", "-o", "a.png")
    figures = json.loads(shown.stdout)
    assert figures["f_number"] == 8 and abs(figures["sensor_behind_focus_mm"]) < 1e-6
    axis, _, corner = figures["fields"]
    assert 0.9 < axis["mtf50_tangential"] / (0.404 / (0.5876e-3 * 8)) < 1.05  # diffraction's
    assert corner["image_height_mm"] == pytest.approx(9.98 * np.tan(np.radians(20)), rel=0.01)
    assert 0.75 < corner["relative_illumination"] < 0.9
    assert read_picture("a.png").std() > 10


def test_export_writes_the_camera_that_was_asked_for(run):
    pytest.importorskip("optiland")
    options = "--pixel-pitch 5 --sensor 4x2.5 --nearest 0.25 --split vertical --microlens-aim inf"
    assert (
        "px per dioptre" in run("lens", "export", TRIPLET, "-o", "a.toml", *options.split()).stdout
    )
    profile = CameraProfile.load("a.toml")
    assert (profile.lens_range, profile.traced.sensor_mm) == ((0, 4), (4, 2.5))
    ratios = np.array(profile.flat_field)
    assert ratios[0, 4] < 0.7 and ratios[3] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("-o a.txt", "name it .toml"),
        ("-o no/a.toml", "folder does not exist"),
        ("--f-number 2", "opens to f/4.99"),
        ("--f-number nan", "F-number"),
        ("--pixel-pitch 0", "pixel pitch"),
        ("--sensor 36x24", "image reaches|no light"),
        ("--sensor big", "--sensor"),
        ("--nearest 0.001", "cannot focus"),
        ("--microlens 1,2", "5 numbers"),
        ("--microlens-aim -5", "aim"),
        ("--split diagonal", "split"),
    ],
)
def test_export_refuses_bad_options(run, tmp_path, options, named):
    pytest.importorskip("optiland")
    with pytest.raises(InputError, match=named):
        run("lens", "export", TRIPLET, "-o", "a.toml", "--pixel-pitch", 4, *options.split())
    assert not list(tmp_path.iterdir())


def test_the_demo_focuses_through_a_traced_lens_without_optiland(tmp_path):
    done = without_optiland(tmp_path, "demo", "--profile", TRACED, "--scenario", "bright", "--json")
    figures = json.loads(done.stdout)
    assert figures["state"] == "focused" and figures["sharp"]


def test_a_blur_too_large_to_simulate_is_refused_at_once(run):
    replace(CameraProfile.load(TRACED), pixel_pitch_um=0.5).save("fine.toml")
    with pytest.raises(InputError, match="larger --pixel-pitch"):
        run("demo", "--profile", "fine.toml")


def test_a_set_sweeps_a_lenss_own_travel_and_is_scored_on_it(run):
    short = replace(CameraProfile.load(TRACED), pixel_pitch_um=2, lens_range=(0, 3))
    short.save("short.toml")
    write_picture("wall.png", (120 * textures.dead_leaves(1, (128, 128))).astype(np.uint8))
    write_picture("wall_depth.png", np.full((128, 128), 500, np.uint16))
    Path("set/.afcore-left-by-a-kill").mkdir(parents=True)
    rendering = "wall.png wall_depth.png -o set --profile short.toml --true-depth --jobs 1"
    run("simulate", *rendering.split())
    (stack,) = learnaf.find_stacks(Path("set"))
    assert stack.open().slices[-1].position == pytest.approx(3)
    scoring = "set --profile short.toml --problem focal-stack --method ancc --jobs 1 --csv -"
    (scores,) = csv.DictReader(run("eval", *scoring.split()).stdout.splitlines())
    assert float(scores["mae"]) <= 2


def test_the_simulated_rig_has_the_traced_lens_in_it():
    with open_bench("sim", TRACED) as bench:
        assert bench.simulation.module.true_gain == pytest.approx(0.37, rel=0.1)
        bench.place(4.0)
        assert bench.focus(start=1.0).state == "focused"
        assert abs(bench.simulation.module.defocus()) < bench.profile.focus_tolerance


def test_the_traced_canon_has_the_real_ones_disparity_and_its_fall_off(data):
    pytest.importorskip("optiland")
    profile = canon_profile(data)
    for distance_mm in (600, 1500):
        pair = flat_disparities(data, profile, distance_mm, partial(zncc_phase, search_px=4))
        for columns in (np.s_[:], [3, 4], [0, 7]):
            real, traced = (disparity[:, columns].mean() for disparity in pair)
            assert traced == pytest.approx(real, rel=0.2)
        assert pair[1][:, [0, 7]].mean() / pair[1][:, [3, 4]].mean() < 0.6
