from dataclasses import replace

import numpy as np
import pytest

from afcore import Autofocus, FocusLoop
from afsim import Layer, ModuleSpec, Output, Scene, SimulatedModule, textures
from aftools.episodes import Ours
from aftools.episodes.video import LEAD_IN_FRAMES, SHOTS, ClipScore, film

SHAPE = (160, 320)
BOX = (0.35, 0.2, 0.3, 0.6)
PI = Output.PHASE | Output.CONTRAST


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cut", "pull", "plain-cut", "pan", "walk", "cross"])
def test_each_shot_on_two_seeds(name):
    """Too few clips to prove a rate: `make bench` does that."""
    shot = SHOTS[name]
    score = ClipScore.of([film(shot, Ours(), seed) for seed in (0, 2)])
    assert not replace(score, sharp=score.sharp + 0.02).misses(shot)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 2, 3])
def test_a_cut_ends_sharp_on_an_isp_whose_focus_curve_is_shallow(seed):
    clip = film(SHOTS["plain-cut-isp"], Ours(), seed)
    assert not clip.false_locks[LEAD_IN_FRAMES:].any()
    assert clip.errors[-1] <= clip.sharp_dioptres


def loop_on(scene, outputs, **settings):
    module = SimulatedModule(scene, ModuleSpec(shape=SHAPE, outputs=outputs), start=4.0)
    controller = Autofocus(module.profile, mode="continuous", **settings)
    return module, FocusLoop(module.camera, module.lens, controller)


def run(loop, frames):
    return [loop.step().decision for _ in range(frames)]


@pytest.mark.parametrize("outputs", [Output.PAIR, Output.IMAGE])
def test_other_content_at_the_same_distance_stays_sharp(outputs):
    module, loop = loop_on(Scene.flat(textures.dead_leaves(1), 5), outputs)
    run(loop, 30)
    module.scene = Scene.flat(0.5 + textures.dead_leaves(2), 5)
    after = run(loop, 45)
    assert [each.lens_position for each in after] == pytest.approx([5] * 45, abs=0.2)
    assert after[-1].state == "focused"


@pytest.mark.parametrize(("first", "second"), [(1, 8), (8, 1)])
def test_a_long_pull_comes_from_one_side(first, second):
    module, loop = loop_on(Scene.flat(textures.dead_leaves(1), first), Output.PAIR, pull_s=0.5)
    run(loop, 20)
    module.scene = Scene.flat(textures.dead_leaves(2), second)
    positions = np.array([each.lens_position for each in run(loop, 45)])
    assert positions.min() > 0.75 and positions.max() < 8.25
    assert np.abs(np.diff(positions)).max() < 0.8
    assert abs(module.defocus()) < 0.2


def walker(place):
    return Layer(textures.dead_leaves(1), 6.0, textures.blob(1, radius_px=50), place)


@pytest.mark.slow
@pytest.mark.parametrize("outputs", [Output.PAIR, Output.IMAGE, PI])
def test_tracking_holds_through_an_occlusion_and_says_when_the_subject_is_lost(outputs):
    back = Layer(textures.dead_leaves(2), 2.0)
    subject = walker(lambda time_s: (40 * max(time_s - 1, 0), 0.0))
    module, loop = loop_on(Scene((back, subject)), outputs, window=BOX, track=True)
    run(loop, 50)
    module.scene = Scene((back, subject, Layer(textures.dead_leaves(3), 10.0)), subject=1)
    hidden = run(loop, 20)
    assert hidden[-1].tracking == "hidden" and hidden[-1].state != "focused"
    assert [each.lens_position for each in hidden] == pytest.approx([6] * 20, abs=0.3)

    module.scene = Scene((back, subject))
    again = run(loop, 20)[-1]
    assert again.tracking == "following"
    assert (again.window.middle[0] - 0.5) * SHAPE[1] == pytest.approx(80, abs=15)

    module.scene = Scene((back,))
    assert run(loop, 35)[-1].tracking == "lost"


@pytest.mark.parametrize("names_the_frame", [True, False])
def test_a_late_box_does_not_drag_the_window_back(names_the_frame):
    scene = Scene(
        (Layer(textures.dead_leaves(2), 2.0), walker(lambda t: (150 * max(t - 0.5, 0), 0)))
    )
    _, loop = loop_on(scene, Output.PAIR, window=BOX, track=True)
    steps = [loop.step() for _ in range(30)]
    index = steps[-7].frame.index if names_the_frame else None
    loop.send("set_window", steps[-7].decision.window, index)
    moved = loop.step().decision.window.x - steps[-1].decision.window.x
    assert moved * SHAPE[1] == pytest.approx(5, abs=3)
