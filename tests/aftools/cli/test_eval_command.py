import csv
import json
import shutil
from collections import Counter

import numpy as np
import pytest

from afcore import InputError
from afcore.io import learnaf
from afcore.io.pictures import write_picture
from aftools.evaluation import run as running
from aftools.evaluation.journal import open_journal
from aftools.evaluation.phase_solver import Calibration, Line, UnsignedLine
from aftools.evaluation.plan import Plan, Problem, choose_tasks
from aftools.evaluation.scores import Tally
from aftools.evaluation.simulated_sets import Rendering, write_set
from aftools.evaluation.sources import find_sources

QUICK = Plan(
    tasks=choose_tasks(methods=["ancc", "gradient_energy", "hybrid"]), patch_px=64, stride_px=64
)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/afcore"


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sets") / "<b>set"
    write_set(folder, Rendering(shape=(96, 128), light=1000), count=3, jobs=1)
    return folder


@pytest.fixture
def copy(simulated, tmp_path):
    return shutil.copytree(simulated, tmp_path / "copy")


def evaluate(path, plan=QUICK, jobs=1, **options):
    with open_journal(path, plan) as journal:
        return running.evaluate(find_sources(path), plan, journal, jobs=jobs, **options)


def test_every_problem_and_output(afcore_command, simulated, tmp_path, cache):
    run = afcore_command(
        "eval", simulated, "--json", "--csv", "a.csv", "--html", "a.html", "--jobs", 1
    )
    assert run.returncode == 0, run.stderr
    rows = json.loads(run.stdout)["scores"]
    assert [(row["problem"], row["method"]) for row in rows] == list(choose_tasks())
    by_task = {(row["problem"], row["method"]): row for row in rows}
    assert by_task["single-slice", "ancc"]["cases"] == 3 * 49
    for problem in ("focal-stack", "single-slice", "multi-step"):
        assert by_task[problem, "ancc"]["mae"] < 5  # guessing scores 16
        for method in ("mobilenet", "mobilenet_plain"):
            assert by_task[problem, method]["mae"] < 8  # of a patch's two depths it may pick either
    ours, theirs = by_task["closed-loop", "hybrid"], by_task["closed-loop", "libcamera"]
    assert ours["frames_median"] < theirs["frames_median"]

    with (tmp_path / "a.csv").open() as file:
        assert [float(row["rmse"]) for row in csv.DictReader(file)] == [r["rmse"] for r in rows]
    page = (tmp_path / "a.html").read_text()
    for problem, (best, *_) in json.loads(run.stdout)["ranking"].items():
        assert f"Best on {problem}: {best['method']}," in page
        assert f"Worst cases of {best['method']}, the best on {problem}" in page
    assert 2 < page.count("data:image/png") <= 2 + 4 * 3 and ": off by 0" not in page
    assert "&lt;b&gt;set" in page and "<b>" not in page
    assert "3/3 stacks" in run.stderr
    assert not list(cache.iterdir())


def test_a_second_plain_slice_gives_the_sign():
    positions, sigma = np.linspace(0, 10, 21), np.full(21, 0.1)
    blur = 4 * abs(positions - positions[5])
    line = UnsignedLine.fit(positions, blur[None], [5])
    assert line.dioptres_per_px == pytest.approx(0.25)
    one, two, every = (
        set(line.predict(problem, 2, positions, blur, sigma))
        for problem in (Problem.SINGLE_SLICE, Problem.MULTI_STEP, Problem.FOCAL_STACK)
    )
    assert len(one) > 1 and two == every == {5}


def test_the_papers_scores():
    metrics = Tally(
        Counter({0: 5, 1: 2, 3: 2, 10: 1}), Counter({3: 8, 4: 1, 30: 1}), 6, 2
    ).metrics()
    assert list(metrics.values()) == pytest.approx(
        [10, 0.5, 0.7, 0.7, 0.9, 1.8, 12**0.5, 0.6, 0.2, 3, 4]
    )


def test_a_second_look_mends_a_wrong_gain():
    positions = np.array(learnaf.POSITIONS)
    disparity, sigma = -2 * (positions[30] - positions) + 0.5, np.full(49, 0.05)
    fitted = Line.fit(positions, disparity[None], [30])
    assert (fitted.dioptres_per_px, fitted.offset_px) == pytest.approx((-0.5, 0.5))
    worst = [
        np.abs(Line(-0.4, 0.5).predict(problem, 2, positions, disparity, sigma) - 30).max()
        for problem in (Problem.SINGLE_SLICE, Problem.MULTI_STEP, Problem.FOCAL_STACK)
    ]
    assert worst == [6, 1, 0]


def test_no_scene_calibrates_itself():
    calibration = Calibration()
    for scene, gain in (("a", 1), ("a", 1), ("b", 2)):
        calibration.add("set", scene, "ancc", Line(gain, 0))
    assert [calibration.line_for("set", scene, "ancc") for scene in "ab"] == [
        Line(2, 0),
        Line(1, 0),
    ]


def test_processes_and_a_cluster_give_identical_results(simulated):
    distributed = pytest.importorskip("distributed")
    alone = evaluate(simulated)
    assert evaluate(simulated, jobs=2) == alone
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        assert evaluate(simulated, scheduler=cluster.scheduler_address) == alone


def test_an_interrupted_run_resumes_but_never_from_stale_results(copy, monkeypatch):
    whole, measured, measure = evaluate(copy), [], running.measure_stack

    def interrupted_once(plan, source):
        measured.append(source.scene)
        if len(measured) == 3:
            raise KeyboardInterrupt
        return measure(plan, source)

    monkeypatch.setattr(running, "measure_stack", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        evaluate(copy)
    learnaf.LearnafStack(copy, "0001").view_path("left", "7").touch()
    assert evaluate(copy) == whole
    assert measured == ["0000", "0001", "0002", "0001", "0002"]


def test_a_damaged_stack_is_named_and_the_rest_are_scored(afcore_command, copy):
    learnaf.LearnafStack(copy, "0001").view_path("right", "7").unlink()
    run = afcore_command(
        "eval", copy, "--method", "ancc,zncc", "--problem", "multi-step", "--jobs", 1
    )
    assert run.returncode == 2
    assert "0001/7/result_up_pd_right_center.png: there is no such file" in run.stderr
    assert "2 patches of 2 stacks" in run.stdout and "focal-stack" not in run.stdout


def test_the_public_layout_with_its_unstated_depth_scale(copy, tmp_path):
    """As downloaded: in a split's folder, with no description, and here with `slice_07` names."""
    before = evaluate(copy)
    for name in (learnaf.DESCRIPTION_FILE, learnaf.PROFILE_FILE):
        (copy / name).unlink()
    for folder in list(copy.glob("raw_up_*/*/*")):
        folder.rename(folder.with_name(f"slice_{int(folder.name):02}"))
    (tmp_path / "public").mkdir()
    copy = copy.rename(tmp_path / "public/test")
    after, task = evaluate(copy.parent), (Problem.FOCAL_STACK, "gradient_energy")
    assert after.tallies[task] == before.tallies[task]
    assert "near = 0.1 m, and" in after.notes[0]
    assert evaluate(copy.parent, near_m=0.2).tallies[task] != before.tallies[task]

    for stack in learnaf.find_stacks(copy):
        depth, confidence = stack.read_depth()
        dioptres = learnaf.depth_to_dioptres(depth.astype(float), 0.1)
        stack.write_depth(learnaf.dioptres_to_depth(dioptres, 0.2), confidence * (dioptres < 5))
    assert "near = 0.2 m, and" in evaluate(copy.parent).notes[0]


def test_folders_of_stacks_with_and_without_labels(afcore_command, simulated, tmp_path):
    stack = next(learnaf.find_stacks(simulated)).open()
    views = np.array([one.read() for one in stack.slices[::2]]) - 1024 // 2
    (tmp_path / "stacks/day 1/pairs").mkdir(parents=True)
    np.save(tmp_path / "stacks/plain.npy", views[:, 0])
    for number, pair in enumerate(views):
        for side, view in zip("LR", pair, strict=True):
            write_picture(tmp_path / f"stacks/day 1/pairs/{number}_{side}.png", view)
    scores = evaluate(tmp_path / "stacks")
    cases = {method: tally.errors.total() for (_, method), tally in scores.tallies.items()}
    assert cases == {"ancc": 25, "gradient_energy": 2, "hybrid": 12}
    assert "2 stacks have no label" in scores.notes[0]
    assert "day 1/pairs: the views shift along a vertical split" in scores.notes[1]

    (tmp_path / "truth.csv").write_text("stack;best\nday 1\\pairs;0_L.png\nplain.npy;1\n")
    run = afcore_command("eval", "stacks", "--truth", "truth.csv", "--method", "ncc", "--csv", "-")
    (row,) = csv.DictReader(run.stdout.splitlines())
    assert float(row["mae"]) == pytest.approx(scores.samples[0].truth, abs=2)


@pytest.mark.parametrize(
    "options, cause",
    [
        (("--method", "magic"), "method must be one of"),
        (("--method", "ncc", "--problem", "multi-step"), "none of ncc can take multi-step"),
        (("--html", "nowhere/a.html"), "its folder does not exist"),
        (("--black-level", 16000, "--jobs", 1), "darker than the black level"),
    ],
)
def test_bad_input(afcore_command, simulated, options, cause):
    run = afcore_command("eval", simulated, *options)
    assert (run.returncode, run.stdout) == (2, "")
    assert cause in run.stderr and "Traceback" not in run.stderr


def test_a_folder_without_stacks_is_refused(tmp_path):
    with pytest.raises(InputError, match="no focal stacks"):
        find_sources(tmp_path)
