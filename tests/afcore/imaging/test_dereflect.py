import numpy as np
import pytest

from afcore import CameraProfile
from afcore.imaging import DualPixelPair, dereflect, has_reflection
from afcore.optics import BlurLayer, Pupil, render_layers
from afsim import textures

SHAPE = (320, 400)
SCENE = 0.3 * textures.dead_leaves(1, SHAPE)
OTHER = 0.3 * textures.dead_leaves(2, SHAPE, smallest_px=12)
Y, X = np.indices(SHAPE)


def exposed(views, **options):
    light = np.random.default_rng(0).poisson(views * 6000) / 6000
    return DualPixelPair(*light.astype(np.float32), white_level=1, **options)


def through_glass(scene, other, blur_px):
    return scene + render_layers([BlurLayer(other, blur_px)], Pupil())


def gain_db(pair, scene):
    before, after = pair.turned(pair.combined()), dereflect(pair)
    return 20 * np.log10(np.std(before - scene) / np.std(after - scene))


@pytest.mark.parametrize("blur_px", [12.0, -24.0])
def test_a_reflection_is_removed(blur_px):
    pair = exposed(through_glass(SCENE, OTHER, blur_px))
    assert gain_db(pair, SCENE) > 4
    assert 0.8 < dereflect(pair).mean() / SCENE.mean() < 1.4


def test_unequal_views_in_colour_and_split_vertically():
    scene, other = SCENE[..., None] * [1, 0.7, 0.4], OTHER[..., None] * [0.3, 0.8, 1]
    views = through_glass(scene, other.astype(np.float32), 20.0)
    views *= np.reshape([1.1, 0.9], (2, 1, 1, 1))
    assert gain_db(exposed(views.swapaxes(1, 2), split="vertical"), scene.swapaxes(0, 1)) > 4


@pytest.mark.parametrize(
    "cover",
    [X < 0, X >= 0, X < 200, (X % 40 < 3) | (Y % 40 < 3), X % 64 < 16],
    ids=["all blurred", "all sharp", "a sharp half", "a fence", "bars"],
)
def test_an_opaque_scene_comes_back_unchanged(cover):
    layers = [BlurLayer(OTHER, 20.0), BlurLayer(SCENE, 0.0, cover.astype(np.float32))]
    pair = exposed(render_layers(layers, Pupil()))
    assert not has_reflection(pair)
    np.testing.assert_allclose(dereflect(pair), pair.combined(), atol=1e-6)


@pytest.mark.parametrize(
    "views",
    [
        through_glass(SCENE, OTHER, 12.0)[:, :32, :33],
        np.full((2, 40, 50), 255, np.uint8),
        np.random.default_rng(0).random((2, 70, 60, 3)),
    ],
    ids=["tiny", "white", "noise"],
)
def test_odd_pairs_give_finite_pictures_even_when_forced(views):
    pair = DualPixelPair(*views)
    assert not has_reflection(pair)
    scene = dereflect(pair, reflection=True)
    assert scene.shape == views[0].shape
    assert np.isfinite(scene).all()


def test_the_profiles_offset_does_not_hide_a_reflection():
    left, right = through_glass(SCENE, OTHER, 16.0)
    views = np.stack([np.roll(left, -1, axis=1), np.roll(right, 1, axis=1)])
    assert gain_db(exposed(views, profile=CameraProfile(disparity_offset=2)), SCENE) > 8


def test_an_offset_that_no_profile_gives_does_not_hide_a_reflection():
    left, right = through_glass(SCENE, OTHER, 16.0)
    views = np.stack([np.roll(left, -1, axis=1), np.roll(right, 1, axis=1)])
    assert gain_db(exposed(views), SCENE) > 8


@pytest.mark.parametrize("blur_px", [-16.0, 7.0, 18.0])
@pytest.mark.parametrize("glass", [X >= 0, X < 230], ids=["all over", "over the sharp part"])
def test_defocused_parts_of_the_scene_stay_as_they_are(blur_px, glass):
    behind = BlurLayer(0.3 * textures.dead_leaves(3, SHAPE, smallest_px=6), blur_px)
    scene = render_layers([behind, BlurLayer(SCENE, 0.0, (X < 230).astype(np.float32))], Pupil())
    pair = exposed(through_glass(scene, OTHER * glass, 18.0))
    before, after, truth = pair.combined(), dereflect(pair), scene.mean(axis=0)
    np.testing.assert_allclose(after[:, 255:], before[:, 255:], atol=0.003)
    assert np.std((after - truth)[:, :190]) < 0.7 * np.std((before - truth)[:, :190])


def test_a_plain_part_of_the_scene_loses_its_reflection_too():
    scene, plain = SCENE.copy(), np.s_[110:210, 140:260]
    scene[plain] = 0.3
    pair = exposed(through_glass(scene, OTHER, 18.0))
    assert np.std(dereflect(pair)[plain]) < 0.6 * np.std(pair.combined()[plain])
