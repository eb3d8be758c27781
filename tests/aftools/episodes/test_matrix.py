import pickle
from dataclasses import replace

import numpy as np
import pytest

from afcore import Decision, State
from aftools.episodes import EVIDENCE, MATRIX, ROWS, Libcamera, run_episode

CARRIED = {
    "pair": {"left"},
    "grid": {"phase", "image"},
    "pi": {"phase", "contrast"},
    "raw": {"image"},
    "luma": {"image"},
    "isp": {"contrast"},
}


class Oracle:
    """Reads the truth, and notes what each search began with."""

    def __init__(self, module, scenario):
        self.profile, self.module, self.wanted = module.profile, module, scenario.wanted
        self.searches, self.manual, self.sharp_frames = [], None, 0

    def trigger(self):
        self.searches.append((self.module.scene, self.module.true_focus))
        self.sharp_frames = 0

    def move_to(self, dioptres):
        self.manual = dioptres

    def set_mode(self, mode):
        self.manual = None

    def step(self, frame):
        if self.manual is not None:
            assert self.module.light == 0
            return Decision(self.manual, State.IDLE)
        self.sharp_frames += self.module.mean_focus_error() < 0.1
        command = self.module.true_subject - self.module.coil.offset
        return Decision(command, self.wanted if self.sharp_frames else State.SCANNING)


@pytest.mark.parametrize("row", ROWS)
def test_each_cell_carries_its_evidence_of_the_rows_own_scene(row):
    subjects = set()
    for evidence in EVIDENCE:
        module = pickle.loads(pickle.dumps(MATRIX[row, evidence])).module(1)
        frame = module.camera.read()
        names = {n for n in ("left", "image", "phase", "contrast") if getattr(frame, n) is not None}
        assert names == CARRIED[evidence]
        assert module.profile.white_level == (255 if evidence == "luma" else 1023)
        subjects.add((module.true_subject, module.true_focus))
    assert len(subjects) == 1


@pytest.mark.parametrize("row", [row for row in ROWS if MATRIX[row, "pair"].trouble])
def test_a_trouble_is_hidden_from_the_profile_and_leaves_time_to_focus(row):
    cell = MATRIX[row, "pair"]
    troubled, plain = cell.module(0), replace(cell, trouble=None).module(0)
    assert troubled.profile == plain.profile and troubled.spec != plain.spec
    episode = run_episode(cell, Oracle, 0)
    assert episode.succeeded(cell.wanted) and episode.verdict_frame <= cell.target.frames


def test_one_controller_makes_five_searches_each_with_a_new_scene_and_start():
    made = []
    cell = MATRIX["fifth-latency-3", "raw"]
    episode = run_episode(cell, lambda *given: made.append(Oracle(*given)) or made[0], 2)
    ((scenes, starts),) = (zip(*oracle.searches, strict=True) for oracle in made)
    subjects = [scene.subject_dioptres() for scene in scenes]
    assert len(set(subjects)) == len({scene.layers[0].picture[0, 0] for scene in scenes}) == 5
    wanted = cell.later_search(cell.module(2), 2, 4)[1]
    assert starts[-1] == pytest.approx(made[0].module.coil.focus_for(wanted), abs=0.05)
    assert (episode.subject[0], episode.focus[0]) == pytest.approx((subjects[-1], starts[-1]))


def test_the_baseline_runs_a_fifth_search_as_its_first():
    cell = MATRIX["fifth", "pair"]
    fifth, first = (run_episode(c, Libcamera(), 0) for c in (cell, replace(cell, searches=1)))
    np.testing.assert_array_equal(fifth.focus, first.focus)


def test_a_calibrated_unit_is_as_its_profile_says_and_starts_near():
    modules = [MATRIX["calibrated", "pair"].module(seed) for seed in range(20)]
    assert 3 < max(abs(module.defocus()) for module in modules) < 4.1
    gains = np.array([(m.true_gain, m.profile.disparity_per_dioptre) for m in modules])
    assert np.ptp(gains[:, 0]) > 0.4
    assert gains[:, 0] == pytest.approx(gains[:, 1], rel=0.04)
