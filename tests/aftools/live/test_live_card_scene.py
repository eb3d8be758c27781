"""Hard places to focus in the simulator's scene. Each must be right or `failed`."""

from contextlib import ExitStack

import numpy as np
import pytest

from aftools.live.simulator import open_simulator
from aftools.live.steering import Steering

HEDGE = [0.1, 0.3]


@pytest.fixture
def source():
    with ExitStack() as stack:
        yield open_simulator(stack, None, {"mode": "continuous"})


def states_after_clicks(source, points):
    """Click the hedge and then each point. `focused` must be on what was clicked."""
    steering, loop, states = Steering(source, "ancc"), source.loop, []
    module = source.scene.module
    steering.note_frame(loop.step().frame)
    for point in points:
        for where, depth in (HEDGE, 0.5), (point, 5):
            steering.focus({"point": where})
            while (state := loop.step().decision.state) == "scanning":
                pass
            states.append(state)
            for _ in range(3):
                assert state != "focused" or abs(module.true_focus - depth) < 0.4, where
                state = loop.step().decision.state
    return states[1::2]


@pytest.mark.parametrize("strategy", ["hybrid", "cdaf"])
def test_the_cards_blank_margin(source, strategy):
    source.loop.send("set_strategy", strategy)
    assert states_after_clicks(source, [[0.60, 0.32]]) in (["focused"], ["failed"])


@pytest.mark.slow
def test_a_grid_of_points_on_the_card(source):
    points = [[x, y] for y in np.linspace(0.32, 0.68, 7) for x in np.linspace(0.3, 0.7, 9)]
    assert states_after_clicks(source, points).count("focused") >= 50


def test_at_one_electron_contrast_does_not_stay_focused_on_where_the_card_was(source):
    loop, scene = source.loop, source.scene
    loop.send("set_strategy", "cdaf")
    loop.send("set_window", (0.38, 0.38, 0.24, 0.24))
    scene.change(light=1, distance_m=0.3)
    for _ in range(90):
        loop.step()
    assert abs(scene.module.defocus()) < 0.4
    scene.change(distance_m=0.5)
    for frame in range(120):
        state = loop.step().decision.state
        assert frame < 15 or state != "focused" or abs(scene.module.defocus()) < 0.4
