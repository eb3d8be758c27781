import numpy as np
import pytest

torch = pytest.importorskip("torch")

from afcore.assist import Doe, StereoRig  # noqa: E402
from afmodels import ActiveStereo  # noqa: E402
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
from afmodels.assist.training.objective import ranking_loss  # noqa: E402
from afmodels.assist.training.projector import LearnedProjector  # noqa: E402
from afmodels.assist.training.saving import save_model  # noqa: E402
from afmodels.assist.training.scenes import (  # noqa: E402
    draw_surfaces,
    scattered_dots,
)
from afmodels.assist.training.volumes import correlate, peaks  # noqa: E402
from afmodels.training import loop  # noqa: E402
from afmodels.training.export import load_weights  # noqa: E402
from afmodels.training.loop import Schedule  # noqa: E402
from afsim import textures  # noqa: E402
from afsim.assist.formation import OUTDOOR, expose  # noqa: E402
from afsim.assist.geometry import view_surface  # noqa: E402
from trials.assist.gerchberg_saxton import gerchberg_saxton  # noqa: E402


def speckle(side):
    return Doe(np.random.default_rng(0).integers(16, size=(side, side), dtype=np.uint8))


def test_the_differentiable_chain_equals_the_simulators():
    doe, rig = speckle(256), StereoRig()
    projector = LearnedProjector(doe, rig)
    pattern = doe.pattern(rig, optics.PATTERN_SHAPE)
    assert np.abs(projector.pattern.numpy() - pattern).max() < 2e-3

    reflectance, nearness = draw_surfaces(np.random.default_rng(0), 1)[0]
    views = view_surface(reflectance, 40 * nearness)
    expected = expose(views, pattern[:320], OUTDOOR, np.random.default_rng(1))
    noise = torch.tensor(np.random.default_rng(1).standard_normal(expected.shape, np.float32))
    stacked, lighting = torch.tensor(np.stack(views))[None], torch.tensor([OUTDOOR])
    found = optics.expose(stacked, projector.pattern[None, :320], lighting, noise)
    assert np.abs(found[0].detach().numpy() - expected).max() < 1e-3


def test_the_blocked_correlation_is_the_plain_one():
    left, other = torch.rand(1, 2, 16, 5), torch.rand(1, 2, 32 + 6, 5)
    plain = [(left * other[:, :, 6 - level :: 2][:, :, :16]).sum(-1) for level in range(6)]
    assert torch.allclose(correlate(left, other, 2, 6), torch.stack(plain, -1))


def test_a_cells_two_peaks_are_found_between_levels():
    probabilities = torch.full((16,), 1e-6)
    probabilities[[3, 4, 5, 15]] = torch.tensor([0.1, 0.4, 0.3, 0.2])
    disparity, mass = peaks(probabilities.log().view(1, 1, 1, -1))
    assert disparity.flatten().tolist() == pytest.approx([8.5, 30], abs=1e-3)
    assert mass.flatten().tolist() == pytest.approx([0.8, 0.2], abs=1e-3)


def test_candidates_that_agree_do_not_lose_to_a_less_likely_outlier():
    # Three agree and are right at six pixels in ten. At the rest, the fourth is.
    misses = torch.tensor([[0.0, 0, 0, 10]] * 6 + [[10.0, 10, 10, 0]] * 4).view(10, 4, 1, 1)
    preferences = torch.zeros(1, 4, 1, 1, requires_grad=True)
    for _ in range(40):
        loss = ranking_loss(preferences.expand_as(misses), misses).mean()
        preferences = preferences - 0.1 * torch.autograd.grad(loss, preferences)[0]
    *agreeing, outlier = preferences.flatten().tolist()
    assert np.exp(np.array(agreeing) - outlier) == pytest.approx(6 / 4, rel=0.01)


def test_depth_error_turns_a_random_phase_into_dots_within_the_view():
    network, start = run.new_network(0), run.random_doe(0)
    load_weights(network, ActiveStereo().model)
    recipe = run.Recipe(schedule=Schedule(steps=160, learning_rate=1e-4), light=Light.OUTDOOR)
    learned = run.learn_with_doe(network, start, recipe, None, lambda *_: None)
    before, after = (doe.pattern(StereoRig()) for doe in (start, learned))
    assert after.mean() > 1.25 * before.mean()
    assert after.std() > 3 * before.std()


def test_an_interrupted_run_ends_with_the_same_network_and_doe(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_SECONDS_BETWEEN_SAVES", 0)
    recipe = run.Recipe(schedule=Schedule(steps=12))

    def train(checkpoint, stop_at=None):
        def report(steps, _):
            if steps == stop_at:
                raise KeyboardInterrupt

        network = run.new_network(0)
        doe = run.learn_with_doe(network, speckle(128), recipe, checkpoint, report)
        return doe.levels, torch.cat([p.detach().flatten() for p in network.parameters()])

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "run.npz", stop_at=5)
    resumed, whole = train(tmp_path / "run.npz"), train(None)
    assert not np.array_equal(whole[0], speckle(128).levels)
    assert np.array_equal(resumed[0], whole[0])
    assert torch.equal(resumed[1], whole[1])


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


def test_the_shipped_network_can_be_saved_again(tmp_path):
    shipped, network = ActiveStereo(), run.new_network(0)
    load_weights(network, shipped.model)
    save_model(network, shipped.doe, tmp_path / "again.onnx")
    assert np.array_equal(ActiveStereo(tmp_path / "again.onnx").doe.levels, shipped.doe.levels)
