import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from afcore.errors import InputError
from afcore.io.pictures import write_picture
from afsim.lenses import read_zmx
from aftools.cli.application import app
from aftools.cli.lens_options import read_lens

pytest.importorskip("torch")
pytest.importorskip("optiland")

import torch

from afmodels.codesign import (
    BlackBoxIsp,
    Detection,
    FocusAccuracy,
    OwnLoss,
    PictureQuality,
    Plan,
    optimise,
)
from afmodels.codesign.task import Shots
from aftools.codesign.report import write_report
from aftools.codesign.summary import describe, is_better, summarise, verdict
from aftools.codesign.tasks import DetectionOptions, choose_task

TRIPLET = Path(__file__).parents[2] / "fixtures" / "triplet.zmx"
LOSSES = """
print("a user's own output")
def squares(picture, truth):
    return (picture - truth).square().mean()
"""
DETECTOR = """
from torch import nn
def make(classes):
    return nn.Sequential(nn.Conv2d(3, classes, 8, 4, 2), nn.BatchNorm2d(classes))
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    shutil.copy(TRIPLET, "lens.zmx")
    Path("losses.py").write_text(LOSSES)

    def run(*args):
        words = ["lens", "optimise", *map(str, args)]
        return CliRunner().invoke(app, words, catch_exceptions=False)

    return run


def test_a_short_run_with_a_users_loss_beats_the_least_spot(run, data):
    source = shutil.copy(data / "lenses" / "2453260.zmx", "a<b>.zmx")
    done = run(source, "--loss", "losses.py:squares", "--effort", 0.12, "--json")
    found = json.loads(done.stdout)
    assert found["task"] == "squares" and found["least_spot_settled"]
    assert found["gain"]["low"] > 0 and found["gain_over_refocused"]["low"] > 0
    scores = found["scores"]
    assert scores["flawless"] < scores["joint"] < scores["usual"] < scores["start"]
    assert found["proxy"]["mean"] > 0.98

    start, usual, joint = found["lenses"].values()
    assert joint["spot_um"] > usual["spot_um"]
    for name in ("efl_mm", "f_number", "back_focus_mm"):
        assert joint[name] == pytest.approx(start[name], rel=1e-9)
    for name in ("track_mm", "sensitivity_nm_per_um"):
        assert joint[name] <= start[name]
    written = read_zmx(found["output"])
    assert (written.efl_mm, written.track_mm) == (joint["efl_mm"], joint["track_mm"])

    page = Path(found["report"]).read_text()
    assert page.count("<img") == 4 and "a&lt;b&gt;.zmx" in page
    assert "round 3 of 3, joint" in done.stderr
    assert not list(Path("cache/afcore").iterdir())
    assert not found["diffraction_limited"] and "Diffraction" not in page


def test_a_users_detector_is_trained_as_long_behind_every_lens_and_saved(run):
    Path("net.py").write_text(DETECTOR)
    Path("shots").mkdir()
    for n in range(12):
        picture = np.full((80, 80), 20 + n, np.uint8)
        picture[36:44, 36:44] = 255
        write_picture(f"shots/{n}.png", picture)
        Path(f"shots/{n}.txt").write_text("0 0.5 0.5 0.1 0.1")
    Path("shots/classes.txt").write_text("<lamp>")
    options = "--task detection --model net.py:make --pictures shots --effort 0.01 --work kept"
    found = json.loads(run("lens.zmx", *options.split(), "--json").stdout)
    assert (found["unit"], found["classes"]) == ("% missed", ["<lamp>"])
    page = Path(found["report"]).read_text()
    assert page.count("<img") == 5 and "&lt;lamp&gt;" in page

    # Go on from the checkpoints, as after an interruption.
    for stage in ("usual1", "usual"):
        next(Path("kept").glob(f"{stage}-*")).unlink()
    given = DetectionOptions(model="net.py:make", pictures=Path("shots"))
    task = choose_task("detection", None, None, given)
    result = optimise(read_zmx("lens.zmx"), task, Plan(effort=0.01), "kept")
    assert {name: result.score(name) for name in result.contenders} == found["scores"]
    steps = {int(each.task.network[1].num_batches_tracked) for each in result.contenders.values()}
    assert len(steps) == 1 and steps.pop() > 10
    saved = choose_task("detection", None, None, replace(given, weights=Path(found["weights"])))
    assert all(map(np.array_equal, saved.weights(), result.contenders["joint"].task.weights()))
    assert not torch.equal(saved.network[0].weight, task.network[0].weight)

    limited = replace(result, spots_um=np.array([0.1]))
    summary = summarise(limited)
    assert describe(summary)[0].startswith("Diffraction leaves next to nothing to gain")
    write_report(limited, summary, Path("lens.zmx"), Path("limited.html"))
    page = Path("limited.html").read_text()
    assert page.index("Diffraction leaves") < page.index("The joint design gains")


def test_a_diffraction_limit_is_told_before_anything_is_trained():
    def stop_after_the_least_spot(line):
        if not line.startswith("least spot"):
            raise InterruptedError(line)

    lens, plan = read_lens(TRIPLET, None, 32), Plan(effort=0.01)
    with pytest.raises(InterruptedError, match="Diffraction leaves next to nothing"):
        optimise(lens, Detection(), plan, tell=stop_after_the_least_spot)


def test_an_interrupted_run_goes_on_to_the_same_lens(tmp_path):
    lens, plan = read_zmx(TRIPLET), Plan(effort=0.01)

    def interrupt(line):
        if line.startswith("round 1"):
            raise KeyboardInterrupt

    whole = optimise(lens, FocusAccuracy(), plan)
    with pytest.raises(KeyboardInterrupt):
        optimise(lens, FocusAccuracy(), plan, tmp_path, interrupt)
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    resumed = optimise(lens, FocusAccuracy(), plan, tmp_path)
    assert resumed.lens == whole.lens
    assert resumed.round_errors.tolist() == whole.round_errors.tolist()
    assert len(kept) == 5 and all(path.stat().st_mtime_ns == at for path, at in kept.items())

    next(tmp_path.glob("spot-*")).write_bytes(b"PK")
    with pytest.raises(InputError, match="is damaged"):
        optimise(lens, FocusAccuracy(), plan, tmp_path)


def test_another_loss_or_other_ranges_never_go_on_from_a_checkpoint(tmp_path):
    def interrupt(line):
        if line.startswith("start lens"):
            raise KeyboardInterrupt

    def checkpoints(scale, gains):
        box = BlackBoxIsp(
            lambda raw, set_to: np.dstack([set_to["gain"] * raw] * 3), {"gain": gains}
        )
        task = OwnLoss(lambda seen, truth: scale * (seen - truth).square().mean(), black_box=box)
        with pytest.raises(KeyboardInterrupt):
            optimise(read_zmx(TRIPLET), task, Plan(effort=0.01), tmp_path, interrupt)
        return len(list(tmp_path.glob("start-*")))

    runs = [(1, (1, 3)), (1, (1, 3)), (1, (1.5, 2.5)), (1.00001, (1, 3))]
    assert [checkpoints(*each) for each in runs] == [1, 1, 2, 3]


def test_a_task_learns_the_same_when_it_is_used_again(tmp_path):
    task, shots = PictureQuality(), Shots(torch.rand(1, 48, 48), torch.zeros(1, 3, 36, 36))
    pictures = []
    for name in ("first.npz", "second.npz"):
        task.learn(lambda rng: shots, np.full(8, 0.5), 2, tmp_path / name)
        pictures.append(task.imitate(shots, torch.full((8,), 0.5)))
    assert torch.allclose(*pictures, atol=1e-5)


@pytest.mark.parametrize("ranges", [{}, {"gain": (2, 1)}, {"gain": 3}, {"gain": (0, np.inf)}])
def test_an_isp_without_usable_ranges_is_refused(ranges):
    with pytest.raises(InputError, match="the ISP"):
        BlackBoxIsp(print, ranges)


def test_a_loss_file_may_import_its_neighbours_and_hold_dataclasses(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "neighbouring_losses.py").write_text(LOSSES)
    (tmp_path / "mine.py").write_text(
        "from dataclasses import dataclass\nfrom neighbouring_losses import squares\n"
        "@dataclass\nclass Weights:\n    edges: 'float' = 1\n"
    )
    assert choose_task("picture", f"{tmp_path}/mine.py:squares", None).name == "squares"


def test_the_verdict_says_when_the_lens_as_given_is_better():
    gain, loss = ({"value": value, "low": value - 1, "high": value + 1} for value in (2, -2))
    summary = {"gain_unit": "%", "gain": gain, "gain_over_refocused": gain}
    summary |= {"gain_over_start": loss, "least_spot_settled": True}
    assert not is_better(summary)
    assert verdict(summary)[1:] == ["It is not clearly better than the lens as given."]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o lens.zmx", "over the input"),
        ("-o better.txt", "name it .zmx"),
        ("--report nowhere/page.html", "folder does not exist"),
        ("--task sharpness", "one of picture, autofocus"),
        ("--task autofocus --loss losses.py:squares", "cannot go with"),
        ("--loss losses.py", "FILE.py:NAME"),
        ("--loss missing.py:squares", "cannot run missing.py"),
        ("--loss losses.py:cubes", "no function cubes"),
        ("--model losses.py:squares", "--model needs --task detection"),
        ("--task detection --model net.pt", "FILE.py:NAME"),
        ("--task detection --labels a.json", "need --pictures"),
        ("--task detection --pictures nowhere", "not a folder"),
        ("--task detection --weights lens.zmx", "not a whole safetensors file"),
        ("--task detection --save-weights net.pt", "name it .safetensors"),
        ("--effort 0", "effort must be"),
        ("--electrons 50000", "overexpose"),
        ("--pixel-pitch nan", "finite"),
        ("--min-glass -1", "glass thickness"),
        ("--pixel-pitch 0.3 --effort 0.01", "too wide for pixels"),
    ],
)
def test_bad_options_are_refused_by_name(run, options, cause):
    with pytest.raises(InputError, match=cause):
        run("lens.zmx", *options.split())
    assert Path("lens.zmx").read_bytes() == TRIPLET.read_bytes()
    assert not list(Path().glob("*optimised*"))
