import numpy as np
import pytest
from scipy import ndimage

from afcore import InputError
from afsim import textures
from aftools.baselines.zncc import zncc_phase

LEFT = ndimage.gaussian_filter(textures.dead_leaves(1), 1)


@pytest.mark.parametrize("shift", [-11.3, 0, 0.4, 6])
def test_every_tile_finds_a_shift_along_either_axis(shift):
    right = 0.8 * ndimage.shift(LEFT, (0, shift), mode="mirror")
    found = zncc_phase(LEFT, right, (3, 8))
    np.testing.assert_allclose(found.disparity, shift, atol=0.1)
    assert found.confidence.min() > 0.2
    turned = zncc_phase(LEFT.T, right.T, (8, 3), split="vertical")
    np.testing.assert_array_equal(turned.disparity, found.disparity.T)


@pytest.mark.parametrize("picture", [np.zeros((60, 80), np.uint16), textures.bands()])
def test_nothing_to_match_gives_no_confidence(picture):
    assert zncc_phase(picture, picture, (2, 2)).confidence.max() < 0.01


def test_a_grid_finer_than_the_picture_is_refused():
    with pytest.raises(InputError):
        zncc_phase(LEFT[:4], LEFT[:4])


def test_a_penalty_picks_the_nearest_of_equal_peaks():
    left, right = (textures.stripes(10, phase=phase) for phase in (0, -0.2))
    found = zncc_phase(left, right, (1, 2), penalty_per_px=0.005)
    np.testing.assert_allclose(found.disparity, 2, atol=0.05)
