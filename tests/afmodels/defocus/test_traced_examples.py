from pathlib import Path

import numpy as np
import pytest

from afcore import CameraProfile
from afcore.optics import BlurLayer
from afmodels.defocus.training.traced import through_traced_lens

PROFILE = CameraProfile.load(Path(__file__).parents[2] / "fixtures" / "profile-traced-v1.toml")


@pytest.mark.parametrize("seed", range(4))
def test_an_examples_disparity_is_the_one_that_its_label_says(seed):
    point = BlurLayer(np.pad(np.ones((1, 1), np.float32), 40), 20.0)
    views, _, split = through_traced_lens(np.random.default_rng(seed), [point], (81, 81), PROFILE)
    left, right = views.sum(axis=1) @ np.arange(81) / views.sum(axis=(1, 2))
    assert right - left == pytest.approx(20 * split, rel=0.05)
