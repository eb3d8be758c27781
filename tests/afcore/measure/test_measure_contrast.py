import cv2
import numpy as np
import pytest

from afcore import InputError, measure_contrast
from afsim import textures

PICTURE = textures.dead_leaves(3, (480, 640))


def exposed(picture, electrons, gain=1.0, seed=0):
    rng = np.random.default_rng(seed)
    signal = rng.poisson(picture * electrons) + rng.normal(0, 2, picture.shape)
    return (64 + gain * signal).astype(np.float32)


def contrast(image):
    return measure_contrast(image, black_level=64).item()


def test_falls_with_blur():
    values = [contrast(exposed(cv2.GaussianBlur(PICTURE, (0, 0), s), 500)) for s in (0.3, 1, 2, 4)]
    assert values == sorted(values, reverse=True)
    assert values[0] > 30 * values[-1]


@pytest.mark.parametrize(("electrons", "gain"), [(4000, 0.2), (100, 1), (100, 8), (20, 16)])
def test_noise_and_exposure_leave_it_unchanged(electrons, gain):
    soft = cv2.GaussianBlur(PICTURE, (0, 0), 1)
    reference = contrast(exposed(soft, 1000))
    assert contrast(exposed(soft, electrons, gain)) == pytest.approx(reference, rel=0.12)


def test_noise_and_hot_pixels_alone_are_no_contrast():
    wall = exposed(np.ones_like(PICTURE), 30)
    wall[np.random.default_rng(1).random(wall.shape) < 0.0003] = 1023
    assert abs(contrast(wall)) < 0.02 * contrast(exposed(PICTURE, 30))


def test_each_tile_has_its_own():
    half = np.where(np.arange(640) < 300, PICTURE, 1)
    busy, plain = measure_contrast(exposed(half, 1000), (1, 2), black_level=64)[0]
    assert busy > 100 * abs(plain)


@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_unusable_pictures_have_none(value):
    assert contrast(np.full((64, 64), value, np.float32)) == 0


def test_colour_is_refused():
    with pytest.raises(InputError, match="2-D grey"):
        measure_contrast(np.zeros((64, 64, 3)))
