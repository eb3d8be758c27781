"""What the posterior makes of a network."""

from dataclasses import replace

import numpy as np
import pytest

from afcore import Autofocus, DefocusMap, FocusLoop, State
from afcore.io.recorder import Recorder
from afcore.io.recording import Recording
from afcore.replay import Replay
from afmodels import CascadeDefocus
from afsim import ModuleSpec, Output, Scene, SimulatedModule, textures


def camera(outputs=Output.IMAGE, light=300, seed=1, subject=5.0, start=8.0):
    scene = Scene.flat(textures.still_life(seed), subject)
    return SimulatedModule(scene, ModuleSpec(outputs=outputs), seed, start, light=light)


def loop_on(module, profile, estimator):
    controller = Autofocus(profile, window=(0, 0, 1, 1), estimator=estimator)
    return FocusLoop(module.camera, module.lens, controller)


class TwoPeaks:
    """Its mean and sigma say little. Its likelihood says 3 dioptres, to one side or the other."""

    def estimate(self, frame, grid, window):
        defocus = np.linspace(-12, 12, 241)
        likelihood = np.array([defocus, np.exp(-(((abs(defocus) - 3) / 0.4) ** 2))])
        return DefocusMap(np.zeros(grid), np.full(grid, np.inf), None, 1.0, likelihood)


def test_the_posterior_takes_both_peaks_of_a_likelihood():
    module = camera(Output.PAIR, start=6.0)
    controller = Autofocus(module.profile, estimator=TwoPeaks())
    posterior, beliefs = controller._posterior, []
    believe = posterior.belief
    posterior.belief = lambda *given: beliefs.append((given[0], believe(*given))) or beliefs[-1][1]
    controller.trigger()
    controller.step(replace(module.camera.read(), lens_position=6.0))
    setup, belief = beliefs[-1]
    far, between, near = np.interp([3, 6, 9], setup.grid[0], belief.joint.sum(axis=0))
    assert min(far, near) > 4 * between


def test_one_plain_frame_puts_the_subject_to_either_side():
    module = camera()
    loop = loop_on(module, module.profile, CascadeDefocus(module.profile))
    loop.send("trigger")
    assert abs(loop.step().decision.lens_position - 8) == pytest.approx(3, abs=1.2)


@pytest.mark.parametrize("factor", [0.5, 0.75, 1.4, 2])
def test_a_network_that_misjudges_the_blur_is_overruled(factor):
    for seed, (subject, start) in enumerate([(5, 8), (2, 11), (9.5, 1), (6.2, 5)]):
        module = camera(seed=seed, subject=subject, start=start)
        wrong = replace(module.profile, f_number=factor * module.profile.f_number)
        decision = loop_on(module, module.profile, CascadeDefocus(wrong)).focus().decision
        assert decision.state is State.FOCUSED and abs(module.defocus()) < 0.2


@pytest.mark.parametrize(("outputs", "light"), [(Output.IMAGE, 300), (Output.PAIR, 2)])
def test_a_recording_begun_in_mid_search_replays_exactly(tmp_path, outputs, light):
    module = camera(outputs, light)
    loop = loop_on(module, module.profile, CascadeDefocus(module.profile))
    loop.send("trigger")
    for _ in range(3):
        loop.step()
    with Recorder(tmp_path / "a.mcap", loop):
        for _ in range(6):
            loop.step()
    again = Replay(Recording(tmp_path / "a.mcap"), estimator=CascadeDefocus(module.profile)).run()
    assert (again.exact, again.frames, again.notes) == (True, 6, [])
