import numpy as np

from afcore.imaging.fusion import fuse
from afmodels import FusionNetwork
from afsim.focal_stacks import random_surfaces, render_stack


def test_the_network_improves_on_the_score_that_it_corrects():
    network, gains_db = FusionNetwork(), []
    for seed in range(9000, 9008):  # training's seeds stay far below
        stack = render_stack(random_surfaces(seed, (150, 203)), 6, 20, noise=2)
        pictures = (fuse(stack.frames, model=model).picture for model in (None, network))
        plain, corrected = (np.mean((picture - stack.truth(0)) ** 2) for picture in pictures)
        gains_db.append(10 * np.log10(plain / corrected))
    assert np.mean(gains_db) > 0.15


def test_training_lowers_the_error_and_exports_a_usable_model(torch, tmp_path):
    from afmodels.stacking.training import example, train

    train(tmp_path / "tiny.onnx", stacks=1, steps=80)
    seen = example(0)
    pictures = (
        fuse(seen.frames.numpy(), model=model, align=False).picture
        for model in (None, FusionNetwork(tmp_path / "tiny.onnx"))
    )
    plain, corrected = (np.mean((picture - seen.truth.numpy()) ** 2) for picture in pictures)
    assert corrected < plain
