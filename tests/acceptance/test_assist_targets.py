import sys
from functools import partial

import numpy as np
import pytest

from afcore.assist import RangedCamera
from afcore.io.pictures import read_pair, write_picture
from afmodels import ActiveStereo
from afmodels.assist.active_stereo import pattern_for
from afsim import Scene, SimulatedModule
from afsim.assist import AssistLight, TimeOfFlight
from afsim.assist.formation import INDOOR, OUTDOOR
from trials.assist import middlebury as trials
from trials.assist.dual_pixel import draw_panels, fusion_errors
from trials.assist.episodes import dark_wall, is_quick
from trials.assist.sgbm import Sgbm
from trials.costs import cost_of


@pytest.fixture(scope="module")
def stereo():
    return ActiveStereo()


@pytest.mark.parametrize(("lighting", "most"), [(INDOOR, 0.5), (OUTDOOR, 0.6)])
def test_the_error_against_the_d435s_dots_under_sgbm(data, stereo, lighting, most):
    scenes, learned = trials.middlebury_trials(data), stereo.pattern((480, 640))
    sgbm = partial(trials.BEST_SGBM[lighting].dense, reach_px=trials.REACH_PX)
    theirs = trials.mean_error_px(scenes, sgbm, trials.d435_pattern(data), lighting)
    ours = trials.mean_error_px(scenes, trials.by_network(stereo, learned), learned, lighting)
    assert ours < most * theirs


@pytest.mark.parametrize("lighting", [INDOOR, OUTDOOR])
def test_the_learned_pattern_beats_hand_placed_dots(data, stereo, lighting):
    placed_dots = pytest.importorskip("trials.assist.placed_dots").placed_dots
    scenes = trials.middlebury_trials(data)
    learned, placed = (
        trials.mean_error_px(scenes, trials.by_network(stereo, pattern), pattern, lighting)
        for pattern in (stereo.pattern((480, 640)), pattern_for(placed_dots(), (480, 640)))
    )
    assert learned < placed


@pytest.mark.skipif(sys.platform != "linux", reason="the peak is read from /proc")
def test_twelve_megapixels_take_under_a_gigabyte(tmp_path):
    dots = np.random.default_rng(0).integers(256, size=(3000, 4396), dtype=np.uint8)
    write_picture(tmp_path / "l.tif", dots[:, :4096])
    write_picture(tmp_path / "r.tif", dots[:, 300:])
    command = [sys.executable, "-m", "aftools", "assist", "depth", "l.tif", "r.tif", "-o", "d.npz"]
    assert cost_of(command, tmp_path).peak_mb < 1000
    with np.load(tmp_path / "d.npz") as found:
        assert np.mean(np.abs(found["disparity"][:, 320:] - 300) < 1) > 0.99


def test_the_real_d435_pair_agrees_with_sgbm(data, stereo):
    left, right = read_pair(*(data / "active-stereo" / f"{n}1.png" for n in ("left", "right")))
    ours, theirs = stereo.depth(left, right), Sgbm().match(np.stack([left, right]) / 255, 80)
    assert ours.valid.mean() > 0.8
    assert np.mean(np.abs(ours.disparity - theirs)[ours.valid & np.isfinite(theirs)] < 1) > 0.97


def test_fusion_makes_up_for_each_blind_direction(stereo):
    scenes = [fusion_errors(stereo, draw_panels(seed)) for seed in range(3)]
    alone, dual_pixel, fused = (np.mean([s[name] for s in scenes], axis=0) for name in scenes[0])
    assert fused[0] < alone[0] / 2
    assert fused[2] < dual_pixel[2]
    assert fused.mean() < 0.8 * min(alone.mean(), dual_pixel.mean())


def test_a_blank_wall_in_darkness_focuses_within_four_frames(stereo):
    def light(module, seed):
        return AssistLight(module, stereo, seed=seed)

    assert np.mean([is_quick(dark_wall(light, seed)) for seed in range(20)]) >= 0.95


def test_time_of_flight_never_locks_falsely():
    episodes = [dark_wall(lambda m, seed: TimeOfFlight(m, seed=seed), seed) for seed in range(16)]
    assert sum(map(is_quick, episodes)) >= 4
    assert not any(episode.false_locks.any() for episode in episodes)


@pytest.mark.parametrize(
    ("dioptres", "known"), [(1.0, True), (11.0, True), (0.0, False), (20, False)]
)
def test_the_assist_lights_range_is_within_its_sigma_or_unknown(stereo, dioptres, known):
    module = SimulatedModule(Scene.flat(np.ones((8, 8)), dioptres), light=0)
    found = RangedCamera(module.camera, AssistLight(module, stereo)).read().range
    assert (np.isfinite(found.sigma) == known).all()
    assert (np.abs(found.dioptres - dioptres) < 2 * found.sigma).all()
