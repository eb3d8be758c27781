import numpy as np
import pytest

from afcore.assist import RangedCamera
from afsim import Scene, SimulatedModule
from afsim.assist import TimeOfFlight
from afsim.assist.formation import Lighting, expose
from afsim.assist.geometry import view_surface

RNG = np.random.default_rng(0)


def test_a_line_of_the_pattern_lands_half_the_disparity_to_each_side():
    pattern = np.zeros((8, 100), np.float32)
    pattern[:, 50] = 1
    views = view_surface(np.ones((8, 80)), np.full((8, 80), 13.0))
    left, right = expose(views, pattern, Lighting(0, 1, 0), RNG)
    assert np.average(np.arange(80), weights=left[4]) == pytest.approx(46.5)
    assert np.average(np.arange(80), weights=right[4]) == pytest.approx(33.5)


def test_a_post_hides_the_wall_and_casts_a_shadow_to_each_side():
    disparity = np.full((4, 120), 4.0)
    disparity[:, 60:90] = 24
    views = view_surface(np.where(disparity > 4, 0.9, 0.2), disparity)
    assert np.flatnonzero(views.reflectance[1, 0] > 0.5).tolist() == list(range(36, 66))
    assert np.flatnonzero(views.lit[0, 0] == 0).tolist() == list(range(50, 60))
    assert np.flatnonzero(views.lit[1, 0] == 0).tolist() == list(range(66, 76))


def test_light_adds_is_reflected_and_clips():
    views, even = view_surface(np.full((64, 64), 0.5), np.zeros((64, 64))), np.ones((64, 64))
    pair = expose(views, even, Lighting(0.4, 0.2, 0.03), RNG)
    assert (pair.mean(), pair.std()) == pytest.approx((0.3, 0.03), abs=0.002)
    assert expose(views, even, Lighting(0.4, 9), RNG).min() == 1


def ranges(dioptres, frames):
    module = SimulatedModule(Scene.flat(np.ones((8, 8)), dioptres))
    with RangedCamera(module.camera, TimeOfFlight(module, (8, 8))) as camera:
        found = [camera.read().range for _ in range(frames)]
    assert module.camera.closed
    return np.array([r.dioptres for r in found]), np.array([r.sigma for r in found])


@pytest.mark.parametrize("dioptres", [0.3, 2.0, 9.0])
def test_time_of_flight_has_an_honest_sigma(dioptres):
    found, sigma = ranges(dioptres, 6)
    assert np.sqrt(np.mean(((found - dioptres) / sigma) ** 2)) == pytest.approx(1, abs=0.15)


def test_time_of_flight_hears_nothing_from_the_sky():
    assert np.isinf(ranges(0.0, 1)[1]).all()
