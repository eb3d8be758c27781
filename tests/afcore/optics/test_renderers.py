import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from afcore import InputError
from afcore.optics import BlurLayer, Pupil, render_dense, render_layers

PUPIL = Pupil().with_disparity_per_blur(0.3)
NOISE = np.random.default_rng(0).random((50, 71), np.float32)


def point(size=61):
    picture = np.zeros((size, size), np.float32)
    picture[size // 2, size // 2] = 1
    return picture


@pytest.mark.parametrize("blur", [0.2, -5, 7, -23])
def test_one_layer_is_a_plain_convolution_up_to_the_border(blur):
    wanted = [ndimage.convolve(NOISE, kernel, mode="mirror") for kernel in PUPIL.kernels(blur)]
    np.testing.assert_allclose(render_layers([BlurLayer(NOISE, blur)], PUPIL), wanted, atol=1e-5)


def test_a_smaller_shape_is_the_middle_of_the_whole():
    layers = [BlurLayer(NOISE, 12.0)]
    middle = render_layers(layers, PUPIL)[:, 10:40, 15:56]
    np.testing.assert_allclose(render_layers(layers, PUPIL, (30, 41)), middle, atol=1e-5)


@pytest.mark.parametrize("dense", [False, True])
def test_a_picture_in_focus_can_be_left_as_it_is(dense):
    layer = BlurLayer(NOISE, np.zeros(NOISE.shape), dense=dense)
    views = render_layers([layer], PUPIL, in_focus_blur=False)
    np.testing.assert_allclose(views, [NOISE, NOISE], atol=5e-3)


def test_a_sharp_foreground_hides_blur_and_a_blurred_one_spills_over():
    alpha = np.zeros((40, 60), np.float32)
    alpha[:, :30] = 1
    white, black = np.ones_like(alpha), np.zeros_like(alpha)
    sharp = render_layers([BlurLayer(white, -20.0), BlurLayer(black, 0.0, alpha)], PUPIL).mean(0)
    assert sharp[:, :29].max() < 1e-5 and sharp[:, 31:].min() > 1 - 1e-5
    soft = render_layers([BlurLayer(white, 0.0), BlurLayer(black, 20.0, alpha)], PUPIL).mean(0)
    assert 0.1 < soft[20, 25] < 0.5 < soft[20, 34] < 0.9


@pytest.mark.parametrize("dense", [False, True])
def test_even_light_stays_even_whatever_the_depths(dense):
    grey = np.full(NOISE.shape, 0.5, np.float32)
    layers = [BlurLayer(grey, 6 * NOISE - 3, dense=dense), BlurLayer(grey, 9.0, NOISE.round())]
    np.testing.assert_allclose(render_layers(layers, PUPIL), 0.5, atol=1e-3)


@pytest.mark.parametrize("dense", [False, True])
def test_colour_is_rendered_channel_by_channel(dense):
    colour, blur = np.dstack([NOISE, 1 - NOISE, NOISE**2]), 10 + NOISE

    def render(light):
        front = BlurLayer(light[::-1], 2.0, NOISE.round())
        return render_layers([BlurLayer(light, blur, dense=dense), front], PUPIL)

    np.testing.assert_allclose(render(colour)[..., 1], render(colour[..., 1]), atol=1e-5)


@given(st.floats(-40, 40))
def test_the_dense_renderer_has_the_layered_ones_disparity_and_spread(blur):
    x = np.arange(121) - 60
    dense = render_dense(point(121), np.full((121, 121), blur), 0.3).sum(axis=1)
    layered = render_layers([BlurLayer(point(121), blur)], PUPIL).sum(axis=1)
    np.testing.assert_allclose(dense @ x, layered @ x, rtol=5e-3, atol=2e-3)
    assert np.mean(dense @ x**2) == pytest.approx(np.mean(layered @ x**2), rel=0.02, abs=0.2)


def test_a_sloping_blur_gives_each_place_its_own_disparity():
    picture = np.tile(point(31), (3, 1))
    slope = np.repeat(np.linspace(-6, 6, 93, dtype=np.float32)[:, None], 31, axis=1)
    left, right = render_layers([BlurLayer(picture, slope)], PUPIL).reshape(2, 3, 31, 31)
    disparities = (right - left).sum(axis=1) @ np.arange(31)
    np.testing.assert_allclose(disparities, 0.3 * slope[15::31, 0], atol=0.03)


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="no layers"):
        render_layers([], PUPIL)
    with pytest.raises(InputError, match="blur map"):
        render_dense(NOISE, np.zeros((3, 3)), 0.3)
    with pytest.raises(InputError, match="finite"):
        render_dense(NOISE, np.full(NOISE.shape, np.nan), 0.3)
