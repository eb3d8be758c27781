import numpy as np
import pytest

torch = pytest.importorskip("torch")

from afcore.assist import Doe, StereoRig  # noqa: E402
from afmodels.assist.training import (  # noqa: E402
    optics,
    run,
)
from afmodels.assist.training.batches import Light  # noqa: E402
from afmodels.assist.training.design import (  # noqa: E402
    design_doe,
    pattern_error,
    polished,
)
from afmodels.assist.training.scenes import (  # noqa: E402
    draw_surfaces,
    scattered_dots,
)
from afmodels.assist.training.volumes import correlate  # noqa: E402
from afmodels.training.loop import Schedule  # noqa: E402
from afsim import textures  # noqa: E402
from afsim.assist.formation import OUTDOOR, expose  # noqa: E402
from afsim.assist.geometry import view_surface  # noqa: E402
from trials.assist.gerchberg_saxton import gerchberg_saxton  # noqa: E402


def speckle(side):
    return Doe(np.random.default_rng(0).integers(16, size=(side, side), dtype=np.uint8))


def test_the_differentiable_chain_equals_the_simulators():
    doe, rig = speckle(256), StereoRig()
    projector = optics.LearnedProjector(doe, rig)
    pattern = doe.pattern(rig, optics.PATTERN_SHAPE)
    assert np.abs(projector().detach().numpy() - pattern).max() < 2e-3

    reflectance, nearness = draw_surfaces(np.random.default_rng(0), 1)[0]
    views = view_surface(reflectance, 40 * nearness)
    expected = expose(views, pattern[:320], OUTDOOR, np.random.default_rng(1))
    noise = torch.tensor(np.random.default_rng(1).standard_normal(expected.shape, np.float32))
    stacked, lighting = torch.tensor(np.stack(views))[None], torch.tensor([OUTDOOR])
    found = optics.expose(stacked, projector()[None, :320], lighting, noise)
    assert np.abs(found[0].detach().numpy() - expected).max() < 1e-3


def test_the_blocked_correlation_is_the_plain_one():
    left, other = torch.rand(1, 2, 16, 5), torch.rand(1, 2, 32 + 6, 5)
    plain = [(left * other[:, :, 6 - level :: 2][:, :, :16]).sum(-1) for level in range(6)]
    assert torch.allclose(correlate(left, other, 2, 6), torch.stack(plain, -1))


def test_depth_error_teaches_the_doe_to_light_the_view():
    start, rig = speckle(128), StereoRig()
    recipe = run.Recipe(schedule=Schedule(steps=40, learning_rate=0.03), light=Light.OUTDOOR)
    learned = run.learn_with_doe(run.new_network(0), start, recipe, None, lambda *_: None)
    assert learned.pattern(rig).mean() > 1.003 * start.pattern(rig).mean()


def test_each_preset_draws_its_own_light():
    rng = np.random.default_rng(0)
    ratios = {
        light: [d.ambient / d.laser for d in (light.draw(rng, 0.02) for _ in range(100))]
        for light in Light
    }
    assert min(ratios["general"]) < max(ratios["indoor"]) < 1
    assert 5 < min(ratios["outdoor"]) < max(ratios["general"])


@pytest.mark.parametrize(
    "target",
    [
        scattered_dots(np.random.default_rng(3), (64, 64), 4),
        np.pad(textures.still_life(3, (32, 32)), 16),
        textures.still_life(4, (64, 64)),
    ],
)
def test_designs_beat_gerchberg_saxton(target):
    ours = pattern_error(polished(design_doe(target), target, 400), target)
    for settings in ((False, 0), (True, 0), (True, 0.9)):
        assert ours < pattern_error(gerchberg_saxton(target, 400, *settings), target)
