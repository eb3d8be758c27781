import numpy as np
import pytest

from afcore import InputError
from afsim import Layer, ModuleSpec, OpticsSpec, Scene, textures
from afsim.imager import Imager

PLAIN = OpticsSpec(vignetting=0, imbalance=(1, 1), breathing=0)
IMAGER = Imager(ModuleSpec(optics=PLAIN))
PICTURE = textures.dead_leaves(2)


def detail(views):
    return np.abs(np.diff(views.mean(axis=0))).mean()


@pytest.mark.parametrize("layers", [None, 6])
def test_each_part_of_a_depth_map_is_sharp_at_its_own_distance(layers):
    dioptres = np.full(PICTURE.shape, 2.0)
    dioptres[:, 140:] = 5
    dioptres[100:110] = np.nan
    scene = Scene.from_depth(PICTURE, dioptres, layers=layers)
    assert scene.subject_dioptres() == 5
    sharp = IMAGER.views(Scene.flat(PICTURE, 0), 0, 0)
    for focus, there, elsewhere in [(2, np.s_[:80], np.s_[120:]), (5, np.s_[120:], np.s_[:80])]:
        views = IMAGER.views(scene, focus, 0)
        assert detail(views[..., there]) == pytest.approx(detail(sharp[..., there]), rel=0.03)
        assert detail(views[..., elsewhere]) < 0.5 * detail(sharp[..., elsewhere])


def test_an_object_moves_across_and_in_depth():
    square = np.ones((20, 20), np.float32)
    mover = Layer(square, lambda t: 3 + t, square, shift_px=lambda t: (30 * t, -10.25 * t))
    scene = Scene((Layer(np.zeros((8, 8)), 1.0), mover))
    view = IMAGER.views(scene, 5, 2).mean(axis=0)
    assert scene.subject_dioptres(2) == 5
    assert view.sum() == pytest.approx(400, rel=1e-3)
    centre = [(view * axis).sum() / view.sum() for axis in np.indices(view.shape)]
    assert centre == pytest.approx([79.5 - 20.5, 111.5 + 60], abs=0.02)


def test_a_large_chart_is_shrunk_without_aliasing():
    fine = textures.stripes(2.1, (600, 900))
    assert IMAGER.views(Scene.flat(fine, 0, scale=0.25), 0, 0).std() < 0.05


@pytest.mark.parametrize(
    "make", [textures.clouds, textures.dead_leaves, textures.still_life, textures.bands]
)
def test_textures_follow_their_seed_and_have_a_mean_of_one(make):
    assert np.array_equal(make(3), make(3)) and not np.array_equal(make(3), make(4))
    assert make(3).mean() == pytest.approx(1, abs=1e-4) and make(3).min() >= 0


@pytest.mark.parametrize(
    "make",
    [
        lambda: Scene(()),
        lambda: Scene.flat(np.ones((8, 8, 3)), 1),
        lambda: Scene.flat(np.full((8, 8), np.nan), 1),
        lambda: Scene.from_depth(PICTURE, np.ones((4, 4))),
        lambda: Scene.from_depth(PICTURE, PICTURE * np.nan),
        lambda: Scene.flat(PICTURE, float("nan")).subject_dioptres(),
    ],
)
def test_bad_scenes_are_refused(make):
    with pytest.raises(InputError):
        make()
