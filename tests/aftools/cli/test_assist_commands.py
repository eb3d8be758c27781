import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from afcore import InputError
from afcore.assist import Doe
from afcore.io.does import write_doe
from afcore.io.pictures import read_picture, write_picture
from afmodels.assist.active_stereo import ActiveStereo
from afsim import textures
from afsim.assist.formation import INDOOR, expose
from afsim.assist.geometry import view_surface
from aftools.cli.application import app
from trials.assist.dual_pixel import draw_panels

PAGE = (Path(__file__).parents[3] / "docs" / "assist.md").read_text()
SHAPE, DISPARITY = (96, 192), 31.13


def assist(line):
    result = CliRunner().invoke(
        app, ["assist", *shlex.split(line), "--json"], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout.splitlines()[-1])


def save_pair(pair, *names):
    for name, view in zip(names, pair, strict=True):
        write_picture(name, np.rint(255 * np.clip(view, 0, 1)).astype(np.uint8))


@pytest.fixture(autouse=True)
def captures(tmp_path, monkeypatch):
    """A blank wall at 2 m, and the other files that the manual names."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    views = view_surface(np.full(SHAPE, 0.4), np.full(SHAPE, DISPARITY))
    pair = expose(views, ActiveStereo().pattern(SHAPE), INDOOR, np.random.default_rng(0))
    Path("captures").mkdir()
    save_pair(pair, "left.png", "right.png")
    save_pair(pair, "captures/Left_1.PNG", "captures/right_1.png")
    save_pair([textures.dead_leaves(0, SHAPE) / 3] * 2, "top.png", "bottom.png")
    write_picture("logo.png", (80 * textures.dead_leaves(0, (24, 32))).astype(np.uint8))


def test_the_manuals_commands_run():
    pytest.importorskip("torch")
    lines = re.findall(r"^afcore assist (.*?)(?: +#.*)?$", PAGE, re.MULTILINE)
    assert len(lines) > 8
    for line in lines:
        assist(line + " --steps 2" * line.startswith("train"))
        assert Path(re.search(r"-o (\S+)", line)[1]).is_file()


def test_the_manuals_snippets_run():
    names = {}
    for snippet in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(snippet, names)
    assert np.nanmedian(names["metres"]) == pytest.approx(2, abs=0.02)
    assert names["step"].decision.state == "focused"


def test_export_is_consistent_with_itself():
    assist("export -o doe.npz --wavelength-nm 940 --material 1.5")
    saved = np.load("doe.npz")
    phase, far_field = saved["phase"], saved["far_field"]
    assert np.unique(phase) == pytest.approx(np.arange(16) * np.pi / 8)
    power = np.abs(np.fft.fftshift(np.fft.fft2(np.exp(1j * phase)))) ** 2
    assert np.allclose(far_field, power / power.sum())
    assert np.allclose(saved["height_um"] * 0.5 / 0.94 * 2 * np.pi, phase)
    assert far_field[256, 256] < 0.001


def test_depth_gives_metres_only_for_a_known_rig():
    assert assist("depth left.png right.png -o plain.npz")["metres"] is None
    assert "metres" not in np.load("plain.npz")
    other = assist("depth left.png right.png --focal-px 566 --baseline-mm 55")
    assert other["metres"]["median"] == pytest.approx(1, abs=0.01)
    assist("depth left.png right.png --pattern learned -o d.tif")
    valid, metres = read_picture("d-valid.png") > 0, read_picture("d-metres.tif")
    assert np.array_equal(valid, np.isfinite(metres))
    assert np.median(metres[valid]) == pytest.approx(2, abs=0.01)
    assert np.median(read_picture("d.tif")) == pytest.approx(DISPARITY, abs=0.15)


def test_depth_fuses_a_dual_pixel_pair():
    panels = draw_panels(0)
    save_pair(panels.pair, "left.png", "right.png")
    for name, view in zip(("top.tif", "bottom.tif"), panels.dual_pixel, strict=True):
        write_picture(name, view)
    assist("depth left.png right.png -o a.npz")
    assert assist("depth left.png right.png -o b.npz --dual-pixel top.tif bottom.tif")["fused"]
    alone, fused = (
        np.abs(np.load(f"{n}.npz")["disparity"] - panels.disparity).mean() for n in "ab"
    )
    assert fused < 0.7 * alone


def test_fine_tuning_improves_the_real_pair_and_keeps_the_doe(data):
    pytest.importorskip("torch")
    tuned = assist(f"train --pairs '{data / 'active-stereo'}' --steps 40 -o tuned.onnx")
    assert tuned["after"]["mismatch"] < tuned["before"]["mismatch"]
    assert tuned["after"]["agreeing"] > tuned["before"]["agreeing"] - 0.01
    assert np.array_equal(ActiveStereo("tuned.onnx").doe.levels, ActiveStereo().doe.levels)


def save_doe(seed):
    doe = Doe.from_phase(np.random.default_rng(seed).uniform(0, 7, (128, 128)))
    write_doe("doe.npz", doe, 850, 1.5)
    return doe


def test_going_on_keeps_the_doe_unless_a_new_one_is_asked_for():
    pytest.importorskip("torch")
    shared = []
    for option in ("", "--new-doe"):
        assist(f"train --from shipped {option} --steps 1 --seed 1 --work work -o new.onnx")
        shared.append(np.mean(ActiveStereo("new.onnx").doe.levels == ActiveStereo().doe.levels))
    assert shared == pytest.approx([1, 1 / 16], abs=0.01)


def test_fine_tuning_under_another_doe_stores_that_one():
    pytest.importorskip("torch")
    doe = save_doe(0)
    assist("train --pairs captures --pattern doe.npz --steps 1 -o tuned.onnx")
    assert np.array_equal(ActiveStereo("tuned.onnx").doe.levels, doe.levels)


@pytest.mark.parametrize("option", ["--pairs captures", "--pattern doe.npz", "--from base.onnx"])
def test_a_checkpoint_is_used_again_only_while_the_inputs_are_the_same(option):
    pytest.importorskip("torch")

    def checkpoints():
        assist(f"train {option} --steps 1 --seed 1 --work work -o new.onnx")
        return len(list(Path("work").iterdir()))

    save_doe(0)
    shutil.copy(ActiveStereo().model.path, "base.onnx")
    assert (checkpoints(), checkpoints()) == (1, 1)
    save_doe(1)
    shutil.copy("new.onnx", "base.onnx")
    for path in Path("captures").iterdir():
        write_picture(path, read_picture(path)[::-1])
    assert checkpoints() == 2


def test_side_outputs_are_checked_before_anything_is_written():
    shutil.copy("right.png", "a-valid.png")
    Path("b-valid.png").mkdir()
    Path("c-metres.tif").touch()
    for name, cause in (
        ("a", "over the input"),
        ("b", "is a folder"),
        ("c", "will not write over c-metres"),
    ):
        with pytest.raises(InputError, match=cause):
            assist(f"depth left.png a-valid.png -o {name}.tif")
        assert not Path(f"{name}.tif").exists()


def test_one_picture_given_twice_is_pointed_out():
    result = CliRunner().invoke(app, ["assist", "depth", "left.png", "left.png"])
    assert "are the same" in result.stderr


def test_a_pattern_that_is_not_finite_is_named_before_training():
    pytest.importorskip("torch")
    write_picture("dots.tif", np.array([[0, np.inf]], np.float32))
    with pytest.raises(InputError, match="shows no pattern"):
        assist("train --pattern dots.tif --steps 1 -o a.onnx")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("depth left.png missing.png", "no such file"),
        ("depth left.png logo.png", "differ"),
        ("depth left.png right.png -o left.png", "over the input"),
        ("depth left.png right.png -o d.txt", "name it"),
        ("depth left.png right.png --focal-px 400", "both"),
        ("depth left.png right.png --pattern learned --baseline-mm nan", "baseline"),
        ("depth left.png right.png --model logo.png", "not an ONNX"),
        ("depth left.png right.png --split vertical", "--split has no use without --dual-pixel"),
        ("train -o a.onnx --pairs captures --light indoor", "--light has no use with --pairs"),
        ("train -o a.onnx --max-disparity 128", "--max-disparity has no use without --pairs"),
        ("train -o a.npz --target logo.png --from shipped", "--from has no use with --target"),
        ("export -o nowhere/doe.npz", "folder"),
        ("export -o doe.npz --material cheese", "fused-silica"),
        ("export -o doe.npz --material 1", "refractive index"),
        ("train -o a.onnx --pattern learned --new-doe", "--new-doe has no use with --pattern"),
        ("train -o a.onnx --light moon", "indoor"),
        ("train -o a.onnx --steps 0", "steps"),
        ("train -o a.onnx --pairs nowhere", "cannot read"),
        ("train -o a.onnx --target logo.png", "name it .npz"),
    ],
)
def test_bad_input_is_named(line, cause):
    if line.startswith("train"):
        pytest.importorskip("torch")
    with pytest.raises(InputError, match=cause):
        assist(line)
