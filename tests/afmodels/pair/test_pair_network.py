import numpy as np
import pytest

from afcore.imaging import DualPixelPair, depth
from afcore.optics import BlurLayer, Pupil, render_layers
from afmodels import PairNetwork
from afsim import textures

PUPIL = Pupil()


def test_the_shipped_network_measures_and_sharpens_across_its_tiles():
    light = textures.dead_leaves(7, (650, 150), 5)
    sharp = render_layers([BlurLayer(light, 0.0)], PUPIL)[0]
    network = PairNetwork()
    for blur_px in (-14, 9):
        views = render_layers([BlurLayer(light, blur_px)], PUPIL)
        found = depth(DualPixelPair(*views), network).disparity
        assert np.abs(found - blur_px * PUPIL.disparity_per_blur).mean() < 0.4
        restored = network.sharp(*views)
        for rows in (slice(None), slice(496, 528)):
            assert (restored - sharp)[rows].std() < 0.8 * (views.mean(axis=0) - sharp)[rows].std()
    assert network.sharp(*views * 1000) == pytest.approx(1000 * restored, abs=1)


def test_the_reblur_twin_equals_the_renderer():
    torch = pytest.importorskip("torch")
    from afmodels.pair.training.losses import reblurred

    light = textures.dead_leaves(0, (64, 64))
    blur = np.tile(np.linspace(2, 6, 64, dtype=np.float32), (64, 1))
    nodes = torch.arange(2.0, 7.0)
    kernels = [torch.from_numpy(PUPIL.kernels(node)) for node in nodes.tolist()]
    found = reblurred(torch.from_numpy(light), torch.from_numpy(blur), nodes, kernels).numpy()
    expected = render_layers([BlurLayer(light, blur)], PUPIL)
    assert np.abs(found - expected)[:, 6:-6, 6:-6].max() < 1e-4


def test_the_depth_loss_ignores_gain_and_offset():
    torch = pytest.importorskip("torch")
    from afmodels.pair.training.losses import affine_invariant_error

    truth = 10 * torch.from_numpy(textures.clouds(0, (32, 32)))
    assert affine_invariant_error(3 * truth + 7, truth) < 0.01
    assert affine_invariant_error(truth.mT, truth) > 1


def test_training_is_reproducible_and_exports_a_model_that_runs(tmp_path):
    pytest.importorskip("torch")
    pytest.importorskip("onnx")
    from afmodels.pair.training.run import train

    paths = tmp_path / "first.onnx", tmp_path / "second.onnx"
    for path in paths:
        train(path, scenes=6, steps=2)
    assert paths[0].read_bytes() == paths[1].read_bytes()
    view = textures.clouds(0, (50, 70))
    assert PairNetwork(paths[0]).sharp(view, view).shape == view.shape
