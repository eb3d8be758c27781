"""Fusion of real pictures, against published scores and the enfuse chain."""

import numpy as np
import pytest

from afcore.imaging.fusion import fuse
from afcore.io.rgbd import find_rgbd
from trials import fusion_metrics as metrics
from trials.fusion import psnr_db, real_pairs, rendered_scene


@pytest.mark.parametrize(
    ("name", "least"),
    [("lytro", (0.762, 0.810)), ("mffw", (0.741, 0.785)), ("classic", (0.727, 0.772))],
)
def test_real_pairs_keep_their_scores(data, name, least):
    scores = []
    for pair in real_pairs(data / "multi-focus" / name):
        greys = [metrics.to_grey(picture) for picture in (*pair, fuse(pair, align="never").picture)]
        scores.append((metrics.q_abf(*greys), metrics.q_cb(*greys)))
    assert (np.mean(scores, axis=0) >= least).all()


def test_the_metrics_give_the_known_scores_of_an_unfused_source(data):
    greys = [map(metrics.to_grey, (a, b, a)) for a, b in real_pairs(data / "multi-focus" / "lytro")]
    scores = np.mean([metrics.score(*three) for three in greys], axis=0)
    assert scores == pytest.approx([1.314, 0.556, 0.991, 0.710], abs=0.002)


def test_a_rendered_scene_is_3_db_above_enfuse(data):
    enfuse_db = (30.9, 28.4)  # as tools/benchmarks/fusion_quality.py measures it on this stack
    stack = rendered_scene(*find_rgbd([data / "middlebury" / "Jadeplant"]), seed=2)
    fused = fuse(stack.frames)
    assert np.subtract(psnr_db(fused.picture, stack, fused.reference), enfuse_db).min() > 3


@pytest.mark.parametrize(("name", "breathing"), [("pcb", 0.036), ("keyboard", 0.06)])
def test_real_sweeps_register(data, name, breathing):
    fused = fuse(data / "sweeps" / name)
    scales = [place.matrix[0, 0] for place in fused.placements]
    assert max(scales) / min(scales) - 1 == pytest.approx(breathing, abs=0.012)
    assert max(place.residual_px for place in fused.placements) < 0.5 and not fused.notes
