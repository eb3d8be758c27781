import cv2
import numpy as np
import pytest

from afcore import InputError
from afcore.measure.classical import (
    AGREEMENT_MEASURES,
    CONTRAST_MEASURES,
    contrast_measure_named,
    dct_energy_ratio,
)
from afsim import textures

PICTURE = 100 * textures.dead_leaves(3, (96, 128))


@pytest.mark.parametrize("name", CONTRAST_MEASURES)
def test_contrast_falls_with_blur(name):
    scores = [CONTRAST_MEASURES[name](cv2.GaussianBlur(PICTURE, (0, 0), px)) for px in (1, 3, 6)]
    assert scores[0] > scores[1] > scores[2]


@pytest.mark.parametrize("name", AGREEMENT_MEASURES)
def test_agreement_falls_with_disparity_whatever_the_imbalance(name):
    left = cv2.GaussianBlur(PICTURE, (0, 0), 1.5)
    scores = [AGREEMENT_MEASURES[name](left, 1.3 * np.roll(left, px, 1)) for px in (0, 2, 4)]
    assert scores[0] > scores[1] > scores[2]


@pytest.mark.parametrize("tile", [np.zeros((32, 32)), np.full((5, 3), -7), PICTURE[::2, ::3]])
def test_blank_tiny_and_strided_tiles_give_finite_scores(tile):
    tile = np.asarray(tile, np.float32)
    assert np.isfinite([measure(tile) for measure in CONTRAST_MEASURES.values()]).all()
    assert np.isfinite([measure(tile, tile) for measure in AGREEMENT_MEASURES.values()]).all()


def test_the_dct_ratio_equals_that_of_a_real_transform():
    blocks = PICTURE.reshape(12, 8, 16, 8).swapaxes(1, 2).reshape(-1, 8, 8)
    energy = sum(cv2.dct(block.astype(float)) ** 2 for block in blocks)
    assert dct_energy_ratio(PICTURE) == pytest.approx(energy.sum() / energy[0, 0] - 1, rel=1e-3)


def test_measures_go_by_name():
    assert contrast_measure_named("DCT-energy-ratio") is dct_energy_ratio
    with pytest.raises(InputError, match="one of intensity_variance"):
        contrast_measure_named("sharp")
