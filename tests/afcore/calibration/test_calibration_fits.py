import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afcore.calibration import UnsupportedError
from afcore.calibration.distances import parse_distance
from afcore.calibration.dynamics import fit_dynamics
from afcore.calibration.regression import fit_surface
from afcore.calibration.step_response import StepResponse
from afcore.calibration.sweeps import find_peak
from afcore.errors import InputError

POSITIONS = np.linspace(-1.5, 1.5, 13)


@given(st.floats(-0.5, 0.5), st.floats(0.3, 0.8), st.floats(0.7, 3))
def test_a_peak_of_any_symmetric_shape_is_found(centre, width, power):
    found = find_peak(POSITIONS, (1 + ((POSITIONS - centre) / width) ** 2) ** -power)
    # The narrowest are little wider than one step, and are placed only to a fifth of it.
    assert found.value == pytest.approx(centre, abs=0.025 if width >= 0.4 else 0.05)


def test_sparse_points_far_out_do_not_pull_an_off_centre_peak():
    positions = np.concatenate([[-3, -2], np.linspace(-1, 1, 9), [2, 3]])
    found = find_peak(positions, 1 / (1 + (positions - 0.45) ** 2))
    assert found.value == pytest.approx(0.45, abs=0.01)


@pytest.mark.parametrize("curve", [np.ones(13), POSITIONS + 2, np.cos(5 * POSITIONS) + 1])
def test_no_peak_is_found_in_a_flat_rising_or_rippled_curve(curve):
    assert find_peak(POSITIONS, curve) is None


def test_a_surface_ignores_wild_tiles_and_fills_empty_ones():
    x = (np.arange(16) + 0.5) / 8 - 1
    truth = np.tile(2 - x**2, (12, 1))
    seen = truth + np.random.default_rng(0).normal(0, 0.02, truth.shape)
    seen[3, 4], seen[6, 8], seen[:2, :3] = 9, -9, np.nan
    surface = fit_surface(seen, np.ones_like(seen))
    assert np.abs(surface.values - truth).max() < 0.04
    assert abs(surface.centre.value - 2) < 3 * surface.centre.sigma < 0.02


def step(latency, shortfall=0.5, dropped=None):
    frames = np.array([frame for frame in range(-1, 20) if frame != dropped])
    progress = np.where(frames < latency, 0, 1 - shortfall ** (frames - latency + 1.0))
    return StepResponse(frames, progress, 1e-4, 10.0)


def test_settling_time_follows_a_known_decay():
    estimates = fit_dynamics([step(3), step(3)]).estimates
    assert estimates["latency_frames"].value == 3
    assert estimates["settling_time_ms"].value == pytest.approx(10 * (math.log2(50) - 1))


def test_latency_is_refused_when_steps_disagree_or_a_drop_hides_it():
    with pytest.raises(UnsupportedError, match="disagree on the latency: 2, 2, 4, 5"):
        fit_dynamics([step(2), step(2), step(4), step(5)])
    with pytest.raises(UnsupportedError, match="clear lens steps"):
        fit_dynamics([step(3, dropped=3), step(3, dropped=3)])


@given(st.integers(1, 99_999), st.sampled_from(["{}mm", "{} MM", " {}_mm"]))
def test_distances_read_the_same_in_any_unit(millimetres, form):
    assert parse_distance(form.format(millimetres)) == 1000 / millimetres
    assert parse_distance(f"{millimetres / 1000}m") == pytest.approx(1000 / millimetres)


@pytest.mark.parametrize("text", ["600", "0m", "-1m", "1,5m", "nan", ""])
def test_unclear_distances_are_refused(text):
    with pytest.raises(InputError, match="with its unit"):
        parse_distance(text)
