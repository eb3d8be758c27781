import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr

from afcore.calibration import UnsupportedError, slanted_edge_mtf


def edge(sigma, degrees=5.0, shape=(80, 60), offset=0.0):
    y, x = np.indices(shape) - np.array(shape)[:, None, None] / 2
    angle = math.radians(degrees)
    return 200 + 600 * ndtr((x * math.cos(angle) - y * math.sin(angle) - offset) / sigma)


def gaussian_mtf50(sigma):
    return math.sqrt(math.log(2) / 2) / (math.pi * sigma)


@given(st.floats(0.5, 2.5), st.floats(3, 12), st.floats(-5, 5), st.integers(0, 3))
def test_a_gaussian_edge_gives_its_analytic_mtf50(sigma, degrees, offset, turns):
    found = slanted_edge_mtf(np.rot90(edge(sigma, degrees, offset=offset), turns))
    assert found.mtf50 == pytest.approx(gaussian_mtf50(sigma), rel=0.025)
    assert abs(found.angle_degrees) == pytest.approx(degrees, abs=0.1)


def test_the_whole_curve_is_right_past_nyquist():
    found = slanted_edge_mtf(edge(0.4, -6))
    expected = np.exp(-2 * (math.pi * 0.4 * found.frequency) ** 2)
    assert np.abs(found.response - expected).max() < 0.02


def test_noise_moves_it_little():
    noisy = edge(1.0) + np.random.default_rng(0).normal(0, 10, (80, 60))
    assert slanted_edge_mtf(noisy).mtf50 == pytest.approx(gaussian_mtf50(1.0), rel=0.05)


@pytest.mark.parametrize(
    ("region", "message"),
    [
        (np.full((40, 40), 7.0), "no clear edge"),
        (np.random.default_rng(0).normal(size=(40, 40)), "no clear edge"),
        (np.full((40, 40), np.nan), "no clear edge"),
        (edge(1, 0), "not slanted"),
        (edge(1)[:8], "12 pixels"),
    ],
)
def test_regions_without_a_usable_edge_are_refused(region, message):
    with pytest.raises(UnsupportedError, match=message):
        slanted_edge_mtf(region)
