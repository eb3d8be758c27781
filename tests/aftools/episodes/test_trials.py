import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from afcore import Decision, InputError, State
from afcore.io.pictures import write_picture
from aftools.episodes import SCENARIOS, Libcamera, Pictures, run_episode, run_row

SCRIPT = Path(__file__).parents[3] / "tools" / "benchmarks" / "frames_to_focus.py"


class Oracle:
    """Reads the truth, to show that every row can be won."""

    def __init__(self, module, scenario):
        self.profile, self.module, self.wanted = module.profile, module, scenario.wanted

    def trigger(self):
        pass

    def step(self, frame):
        ahead_s = frame.timestamp_ns / 1e9 + self.profile.latency_frames / 30
        command = self.module.scene.subject_dioptres(ahead_s) - self.module.coil.offset
        there = abs(self.module.defocus()) < 0.1
        return Decision(command, self.wanted if there else State.SCANNING)


@pytest.mark.parametrize("name", SCENARIOS)
def test_an_oracle_meets_every_target(name):
    assert SCENARIOS[name].target.misses(run_row(SCENARIOS[name], Oracle, episodes=2)) == []


def test_units_vary_and_subjects_are_reachable():
    modules = [SCENARIOS["unknown-gain"].module(seed) for seed in range(40)]
    commands = [module.true_subject - module.coil.offset for module in modules]
    assert 0 <= min(commands) < 2 and 10 < max(commands) <= 12
    assert {np.sign(module.true_gain) for module in modules} == {-1, 1}
    assert {module.profile.disparity_per_dioptre for module in modules} == {None}


def test_a_seed_repeats():
    first, again = (run_episode(SCENARIOS["dark"], Libcamera(), 3) for _ in range(2))
    np.testing.assert_array_equal(first.focus, again.focus)


def test_the_baseline_is_sound_on_plain_scenes():
    score = run_row(SCENARIOS["bright"], Libcamera(), episodes=30)
    assert score.success >= 0.85 and 9 <= score.median_frames <= 11 and score.false_locks == 0


@pytest.mark.parametrize("name", ["stripes", "two-depths", "lamps"])
def test_the_hard_rows_fool_the_baseline(name):
    score = run_row(SCENARIOS[name], Libcamera(), episodes=20)
    assert score.success <= 0.7 and score.false_locks >= 0.1


def test_photographs_are_found_below_a_folder_among_other_files(tmp_path):
    with pytest.raises(InputError, match="no pictures"):
        Pictures.in_folder(tmp_path)
    (tmp_path / "inner").mkdir()
    ramp = np.tile(np.arange(250, dtype=np.uint8), (100, 1))
    write_picture(tmp_path / "inner" / "SMALL.PNG", ramp)
    for stray in ("notes.txt", "._SMALL.PNG"):
        (tmp_path / stray).write_text("not a picture")
    pictures = Pictures.in_folder(tmp_path)
    assert len(pictures.photographs) == 1
    drawn = pictures.draw(np.random.default_rng(0))
    SCENARIOS["two-depths"].module(0, pictures).camera.read()
    assert drawn[0, 200] / drawn[0, 100] == pytest.approx(2**2.2)


def test_the_table_is_the_same_with_any_number_of_workers():
    def table(workers):
        options = "--only-baseline --procedural --rows dim --evidence pair --episodes 6 --json"
        options += f" --workers {workers}"
        return json.loads(subprocess.check_output([sys.executable, SCRIPT, *options.split()]))

    alone = table(1)
    assert alone == table(2)
    assert alone["rows"]["dim"]["pair"]["libcamera fast"]["episodes"] == 6
