import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from afcore.errors import InputError
from afsim.lenses import read_zmx
from aftools.cli import app

pytest.importorskip("torch")
pytest.importorskip("optiland")

from afmodels.codesign import FocusAccuracy, Plan, optimise

TRIPLET = Path(__file__).parents[1] / "fixtures" / "triplet.zmx"
LOSSES = """
print("a user's own output")
def squares(picture, truth):
    return (picture - truth).square().mean()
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
