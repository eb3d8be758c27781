from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afcore import CameraProfile
from afcore.errors import InputError
from afcore.imaging import DualPixelPair, MeasuredKernels, deblur
from afcore.imaging.deblurring.noise import Noise
from afcore.optics import BlurLayer, Pupil, point_spread, render_layers
from afsim import textures

SHAPE = (256, 320)
SCENE = 0.4 * textures.dead_leaves(1, SHAPE)
MEASURED = MeasuredKernels(*Pupil().kernels(24.0))


def exposed(views, profile=None, electrons=6000, **options):
    light = np.random.default_rng(0).poisson(views * electrons) / electrons
    return DualPixelPair(*light.astype(np.float32), profile, white_level=1, **options)


def rendered(blur_px, scene=SCENE, pupil=None):
    return render_layers([BlurLayer(scene, blur_px)], pupil or Pupil())


def gain_db(pair, sharp, truth, where=...):
    before, after = ((p - truth)[where] for p in (pair.turned(pair.combined()), sharp))
    return 10 * np.log10(np.mean(before**2) / np.mean(after**2))


@pytest.mark.parametrize("blur_px", [7.0, -14.0, 30.0])
@pytest.mark.parametrize("kernels", [MEASURED, None], ids=["measured", "fitted"])
def test_any_blur_is_undone_with_kernels_of_another_or_with_none(blur_px, kernels):
    pair = exposed(rendered(blur_px))
    assert gain_db(pair, deblur(pair, kernels), rendered(0.0)[0]) > 4


def test_a_soft_split_is_not_taken_for_a_small_blur():
    pair = exposed(rendered(14.0, pupil=Pupil(softness=2.0)))
    assert gain_db(pair, deblur(pair), rendered(0.0)[0]) > 4


def test_a_blur_beyond_the_usual_range_is_found():
    scene = cv2.resize(SCENE, None, fx=2, fy=2)
    pair = exposed(rendered(66.0, scene))
    assert gain_db(pair, deblur(pair), scene) > 3


def test_a_traced_profile_supplies_the_kernels(monkeypatch):
    profile = CameraProfile.load(Path(__file__).parents[2] / "fixtures" / "profile-traced-v1.toml")
    monkeypatch.setattr(
        "afcore.imaging.deblurring.survey.Survey.fitted", lambda _, model, finely: model
    )
    pair = exposed(rendered(16.0, pupil=point_spread(profile)), profile)
    with_profile = gain_db(pair, deblur(pair), rendered(0.0)[0])
    pair = exposed(rendered(16.0, pupil=point_spread(profile)))
    assert with_profile > max(gain_db(pair, deblur(pair), rendered(0.0)[0]) + 0.3, 4)


@pytest.mark.parametrize("scene", [SCENE, 0.4 * textures.clouds(0, SHAPE)], ids=["leaves", "soft"])
def test_a_sharp_picture_stays_as_it_is(scene):
    pair = exposed(rendered(0.0, scene))
    np.testing.assert_allclose(deblur(pair), pair.combined(), atol=1e-6)


def test_a_sharp_subject_stays_while_its_background_sharpens():
    subject = 0.4 * textures.dead_leaves(2, SHAPE)
    alpha = np.zeros(SHAPE, np.float32)
    alpha[:, :130] = 1
    views, truth = (
        render_layers([BlurLayer(SCENE, blur), BlurLayer(subject, 0.0, alpha)], Pupil())
        for blur in (-14.0, 0.0)
    )
    pair = exposed(views)
    sharp = deblur(pair)
    assert np.abs(sharp - pair.combined())[:, :126].mean() < 1e-3
    assert gain_db(pair, sharp, truth[0], np.s_[:, 150:]) > 4


def test_a_strong_edge_does_not_ring_under_slightly_wrong_kernels():
    scene = SCENE.copy()
    scene[:, 150:], scene[:, 235:] = 0.05, 0.8
    sharp = deblur(exposed(rendered(18.0, scene, Pupil(dip=0.5))), MEASURED)
    across = sharp[:, 190:290].mean(axis=0)
    assert across.min() > 0.035 and across.max() < 0.85
    assert across[49] - across[40] > 0.65


def test_colour_and_a_vertical_split():
    scene = np.dstack([SCENE * textures.clouds(seed, SHAPE, 0.2) for seed in range(3)])
    pair = exposed(rendered(12.0, scene).swapaxes(1, 2), split="vertical")
    sharp = deblur(pair, MeasuredKernels(*Pupil().kernels(24.0).swapaxes(1, 2)))
    assert sharp.dtype == np.float32
    assert gain_db(pair, sharp, rendered(0.0, scene)[0].swapaxes(0, 1)) > 4


def test_a_model_takes_the_place_of_deconvolution():
    class Doubling:
        def sharp(self, left, right):
            return left + right

    pair = exposed(np.stack([rendered(8.0)] * 3, axis=-1), split="vertical")
    found = deblur(pair, model=Doubling())
    np.testing.assert_allclose(found, 2 * pair.turned(pair.combined()), atol=1e-5)
    with pytest.raises(InputError, match="no kernels"):
        deblur(pair, MEASURED, Doubling())


@pytest.mark.parametrize(
    "views",
    [
        rendered(9.0)[:, :32, :32],
        rendered(9.0)[:, :33, :257],
        np.full((2, 40, 50), 255, np.uint8),
        np.random.default_rng(0).random((2, 70, 60, 3)),
    ],
    ids=["tiny", "thin", "white", "noise"],
)
def test_odd_pairs_give_finite_pictures(views):
    sharp = deblur(DualPixelPair(*views))
    assert sharp.shape == views[0].shape
    assert np.isfinite(sharp).all()


def test_noise_is_read_at_each_brightness():
    ramp = np.tile(np.linspace(0.05, 0.9, 640, dtype=np.float32), (2, 480, 1))
    levels = np.array([0.2, 0.7], np.float32)
    found = Noise.of(*exposed(ramp, electrons=1000).light()).variance(levels)
    assert found == pytest.approx(levels / 1000, rel=0.3)


@given(st.floats(-48, 48), st.floats(-1, 1), st.floats(-1, 1))
def test_scaled_kernels_keep_their_light_their_place_and_their_disparity(blur_px, x, y):
    pair = MEASURED.field(SHAPE, False).at(x, y)(blur_px)
    left, right = pair.sum(axis=1) @ (np.arange(pair.shape[1]) - pair.shape[1] // 2)
    assert pair.sum(axis=(1, 2)) == pytest.approx(1, abs=1e-4)
    assert left + right == pytest.approx(0, abs=0.1)
    assert right - left == pytest.approx(Pupil().disparity_per_blur * blur_px, rel=0.05, abs=0.02)


def test_a_list_of_kernels_is_a_grid_read_row_by_row():
    pupils = [Pupil(softness=0.2 + 0.2 * n) for n in range(12)]
    listed = np.stack([pupil.kernels(16.0) for pupil in pupils], axis=1)
    grid = MeasuredKernels(*listed.reshape(2, 3, 4, *listed.shape[2:])).field((300, 400), False)
    np.testing.assert_array_equal(
        MeasuredKernels(*listed).field((300, 400), False).pairs, grid.pairs
    )


LEFT, RIGHT = Pupil().kernels(12.0)


@pytest.mark.parametrize(
    ("left", "right", "cause"),
    [
        (LEFT, RIGHT[None], "but the right"),
        (LEFT[0], RIGHT[0], "must have shape"),
        (LEFT[:, 1:], RIGHT[:, 1:], "must have shape"),
        (np.ones((300, 300)), np.ones((300, 300)), "the most is"),
        (LEFT * np.nan, RIGHT, "not finite"),
        (LEFT, RIGHT * 0, "no light"),
        (LEFT.astype(str), RIGHT, "real numbers"),
        (*Pupil().kernels(0.0), "in focus"),
        (LEFT, LEFT, "do not differ"),
        (LEFT.T, RIGHT.T, "horizontal split"),
    ],
)
def test_bad_kernels_are_refused(left, right, cause):
    with pytest.raises(InputError, match=cause):
        deblur(exposed(rendered(5.0)), MeasuredKernels(left, right))


def test_print_on_paper_that_is_the_brightest_value_is_not_taken_for_clipped():
    page = np.full(SHAPE, 255, np.uint8)
    for line in range(30, 240, 26):
        cv2.putText(page, "Small print 0123456789", (15, line), 0, 0.6, 20, 1, cv2.LINE_AA)
    scene = page / np.float32(255)
    pair = DualPixelPair(*rendered(14.0, scene))
    assert gain_db(pair, deblur(pair), rendered(0.0, scene)[0]) > 3


@pytest.mark.parametrize("split", ["horizontal", "vertical"])
@pytest.mark.parametrize("blur_px", [0.0, 10.0])
def test_the_profiles_offset_is_not_taken_for_blur(blur_px, split):
    views, truth = rendered(blur_px), rendered(0.0)[0]
    expected = np.std(deblur(exposed(views)) - truth)
    views[0, :128], views[1, :128] = np.roll(views[0, :128], -1, 1), np.roll(views[1, :128], 1, 1)
    offsets = np.repeat([[1.0], [-1.0]], 32, axis=0)
    if split == "vertical":
        views, offsets = views.swapaxes(1, 2), offsets.T
    pair = exposed(views, CameraProfile(split=split, disparity_offset=1, offset_map=offsets))
    errors = np.delete(pair.turned(deblur(pair)) - truth, np.s_[116:140], axis=0)[:, 8:-8]
    assert np.std(errors) < 1.1 * expected


@pytest.mark.parametrize("gain", [1e-4, 9.0])
def test_a_gain_that_no_pupil_gives_does_not_stop_it(gain):
    optics = {"focal_length_mm": 4.0, "f_number": 2.0, "pixel_pitch_um": 2.0}
    pair = exposed(rendered(12.0), CameraProfile(**optics, disparity_per_dioptre=gain))
    assert gain_db(pair, deblur(pair), rendered(0.0)[0]) > 4


def test_hot_pixels_do_not_become_rings():
    views, truth = rendered(8.0), rendered(0.0)[0]
    clean = np.std(deblur(exposed(views, electrons=200)) - truth)
    views[0, 20::60, 25::60] = views[1, 50::60, 45::60] = 4
    assert np.std(deblur(exposed(views, electrons=200)) - truth) < 1.05 * clean


def test_sharp_points_of_light_are_not_taken_for_hot_pixels():
    scene = SCENE.copy()
    scene[20::60, 25::60] = 0.95
    pair = exposed(np.stack([scene, scene]))
    np.testing.assert_allclose(deblur(pair), pair.combined(), atol=1e-6)


def test_sharp_stripes_along_the_split_stay_as_they_are():
    stripes = 0.4 + 0.24 * np.sign(np.sin(np.indices(SHAPE, np.float32)[0] / 4))
    pair = exposed(rendered(0.0, stripes))
    np.testing.assert_allclose(deblur(pair), pair.combined(), atol=1e-6)
