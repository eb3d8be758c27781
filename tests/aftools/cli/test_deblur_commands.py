import json
from pathlib import Path

import numpy as np
import pytest

from afcore.errors import InputError
from afcore.imaging import DualPixelPair, MeasuredKernels, deblur, dereflect, has_reflection
from afcore.io.pair_sets import find_pair_scenes
from afcore.io.pictures import read_pair, read_picture, write_picture
from afcore.optics import BlurLayer, Pupil, render_layers
from afsim import textures
from aftools import cli
from aftools.evaluation.deblur_scores import deblur_score, psnr
from aftools.evaluation.pair_scoring import Trial
from trials.reflections import pixel4_mixtures

SCENE = 0.4 * textures.dead_leaves(0, (200, 300))


@pytest.fixture
def afcore(tmp_path, monkeypatch, capsys):
    """Run the command in a folder with a blurred pair, one seen through glass, and calibration."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    blurred = render_layers([BlurLayer(SCENE, 14.0)], Pupil())
    for side, view, kernel in zip("lr", blurred, Pupil().kernels(20.0), strict=True):
        pictures = {"": view, "glass-": view + SCENE[::-1], "flat-": np.ones_like(view)}
        for name, light in pictures.items():
            write_picture(f"{name}{side}.png", (1024 + 9000 * light).astype(np.uint16))
        np.save(f"{side}.npy", kernel)

    def run(line):
        monkeypatch.setattr("sys.argv", ["afcore", *line.split()])
        with pytest.raises(SystemExit) as done:
            cli.main()
        return done.value.code or 0, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    "options", ["", "--black-level 1024 --flat flat-l.png flat-r.png --kernels l.npy r.npy"]
)
def test_deblur_writes_full_size_linear_light(afcore, options):
    status, out, _ = afcore(f"deblur l.png r.png -o out.tif --json {options}")
    assert (status, json.loads(out)) == (0, {"output": "out.tif", "width": 300, "height": 200})
    sharp = read_picture("out.tif")
    assert sharp.dtype == np.float32
    assert psnr(sharp, SCENE) > psnr(np.add(*read_pair("l.png", "r.png")), SCENE) + 3


def test_deblur_can_use_the_network(afcore):
    assert afcore("deblur l.png r.png -o out.tif --black-level 1024 --method network")[0] == 0
    blurred = np.add(*read_pair("l.png", "r.png"))
    assert psnr(read_picture("out.tif"), SCENE) > psnr(blurred, SCENE) + 0.3


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-o out.tif --kernels none.npy r.npy", "none.npy"),
        ("-o out.tif --kernels l.png r.npy", ".npy array"),
        ("-o out.tif --kernels empty.npy r.npy", ".npy array"),
        ("-o out.tif --kernels cut.npy r.npy", ".npy array"),
        ("-o out.tif --kernels pickled.npy r.npy", ".npy array"),
        ("-o out.tif --kernels l.npy r.npy --method network", "no kernels"),
        ("-o l.npy --kernels l.npy r.npy", "over the input"),
        ("-o nowhere/out.tif", "folder"),
    ],
)
def test_deblur_refuses_bad_input_in_one_line(afcore, words, cause):
    kernels = Path("l.npy").read_bytes()
    Path("empty.npy").touch()
    Path("cut.npy").write_bytes(kernels[:300])
    np.save("pickled.npy", np.array([{}]))
    status, _, err = afcore(f"deblur l.png r.png {words}")
    assert (status, err.count("\n"), cause in err) == (2, 1, True), err
    assert not Path("out.tif").exists()
    assert Path("l.npy").read_bytes() == kernels


@pytest.mark.parametrize(
    ("words", "removed"),
    [("glass-l.png glass-r.png", True), ("l.png r.png", False), ("l.png r.png --force", True)],
)
def test_dereflect_says_whether_it_changed_the_picture(afcore, words, removed):
    _, out, _ = afcore(f"dereflect {words} -o out.tif --black-level 1024 --json")
    assert json.loads(out)["reflection_removed"] == removed
    pair = DualPixelPair(*read_pair(*words.split()[:2]), black_level=1024)
    assert np.allclose(read_picture("out.tif"), pair.combined(), atol=1e-5) != removed


def test_the_score_forgives_shift_gain_and_offset_but_not_noise():
    truth = SCENE[4:196, 4:292]
    moved = 3 * np.roll(SCENE, (2, -3), (0, 1)) + 1
    assert deblur_score(moved, truth, (4, 4)) > 55
    noisy = SCENE + np.random.default_rng(0).normal(0, 0.01 * truth.max(), SCENE.shape)
    assert deblur_score(noisy, truth, (4, 4)) == pytest.approx(40, abs=0.2)
    with pytest.raises(InputError, match="must lie in"):
        deblur_score(SCENE, truth, (50, 0))


@pytest.mark.parametrize(("name", "measured"), [("001", True), ("011", True), ("011", False)])
def test_deblur_gains_2_db_on_the_pixel_4(data, name, measured):
    (scene,) = (scene for scene in find_pair_scenes(data / "pixel4") if scene.name == name)
    pair = Trial().read(scene) if measured else DualPixelPair(*read_pair(*scene.views))
    sharp = deblur(pair, MeasuredKernels.load(*scene.kernels) if measured else None)
    before, after = (
        deblur_score(picture, read_picture(scene.sharp), (252, 336))
        for picture in (pair.vignetted().combined(), sharp)
    )
    assert after - before > 2


def test_deblur_helps_a_processed_canon_pair(data):
    folder = data / "canon-r6" / "flat" / "001" / "0600"
    wide, narrow = (
        DualPixelPair(*read_pair(folder / stop / "l.png", folder / stop / "r.png"))
        for stop in ("f4", "f20")
    )
    before, after = (deblur_score(p, narrow.combined()) for p in (wide.combined(), deblur(wide)))
    assert after - before > 1


def test_dereflect_gains_3_db_on_mixtures_with_measured_kernels(data):
    for one in pixel4_mixtures(data, offset=2):
        gain = psnr(dereflect(one.pair), one.background) - psnr(one.pair.combined(), one.background)
        assert gain > 3, one.name


def test_no_real_pair_is_taken_for_a_reflection(data):
    scenes = find_pair_scenes(data)
    assert len(scenes) >= 15
    assert [scene.name for scene in scenes if has_reflection(Trial().read(scene))] == []
