from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from afcore import Autofocus, Failure, FocusLoop, Frame, InputError, RangeMap
from afcore.io.recorder import Recorder
from afcore.io.recording import Recording
from afcore.replay import Replay
from afsim import CAMERA_MODULE_3, CoilSpec, ModuleSpec, Output, Scene, SimulatedModule, textures

WALL = np.ones((64, 64), np.float32)


class Rig:
    """A simulated module, whose frames get whatever `reading` holds."""

    def __init__(self, picture, subject, *, light=1000, spec=None, seed=0, every=1, **options):
        self.module = SimulatedModule(Scene.flat(picture, subject), spec or ModuleSpec(), seed)
        self.module.light = light
        self.reading, self.sigma, self.every = subject, 0.03, every
        self.rng = np.random.default_rng(seed)
        self.af = Autofocus(options.pop("profile", self.module.profile), **options)
        self.loop = FocusLoop(self, self.module.lens, self.af)

    def __getattr__(self, name):
        return getattr(self.module.camera, name)

    def read(self, *args, **options):
        frame = self.module.camera.read(*args, **options)
        if self.reading is None or frame.index % self.every:
            return frame
        cells = np.atleast_2d(self.reading) + self.rng.normal(0, self.sigma)
        return replace(frame, range=RangeMap(cells, np.full(cells.shape, self.sigma)))

    def show(self, picture, subject):
        self.module.scene, self.reading = Scene.flat(picture, subject), subject

    def run(self, frames):
        return [self.loop.step().decision for _ in range(frames)]

    @property
    def sharp(self):
        return abs(self.module.defocus()) < 0.2


@pytest.mark.parametrize("light", [0.01, 2, 1000])
@pytest.mark.parametrize("outputs", [Output.PAIR, Output.IMAGE])
def test_a_blank_wall_is_focused_by_its_range(light, outputs):
    for seed, subject in enumerate([0.3, 2.5, 6.0, 11.5]):
        rig = Rig(WALL, subject, light=light, seed=seed, spec=ModuleSpec(outputs=outputs))
        step = rig.loop.focus()
        assert (step.decision.state, rig.sharp) == ("focused", True)
        assert step.frame.index <= 4


def test_a_focus_figure_is_searched_before_the_range_is_believed():
    rig = Rig(WALL, 6.0, spec=ModuleSpec(outputs=Output.CONTRAST))
    assert (rig.loop.focus().decision.state, rig.sharp) == ("focused", True)


@pytest.mark.parametrize("outputs", [Output.PAIR, Output.IMAGE])
@pytest.mark.parametrize("glass", [3.6, 5.0, 9.0])
def test_the_picture_overrules_the_range_of_a_pane_of_glass(outputs, glass):
    rig = Rig(textures.dead_leaves(1), 3.0, spec=ModuleSpec(outputs=outputs))
    rig.reading = glass
    assert (rig.loop.focus().decision.state, rig.sharp) == ("focused", True)


def test_a_range_gives_the_first_move_when_the_gain_is_unknown():
    profile = replace(CAMERA_MODULE_3, disparity_per_dioptre=None)
    rig = Rig(textures.dead_leaves(1), 7.0, profile=profile)
    rig.af.trigger()
    first = rig.run(1)[0]
    assert first.subject == pytest.approx(7.0, abs=0.3)
    assert first.lens_position == pytest.approx(7.0, abs=0.7), "on a slope of the peak, or its top"


def test_a_vague_range_places_the_lens_but_proves_nothing():
    rig = Rig(WALL, 6.0)
    rig.sigma = 0.3
    verdict = rig.loop.focus().decision
    assert verdict.failure is Failure.NO_DETAIL
    assert verdict.lens_position == pytest.approx(6.0, abs=1.0)


@pytest.mark.parametrize(
    "options",
    [
        {"strategy": "pdaf"},
        {"strategy": "cdaf"},
        {"profile": replace(CAMERA_MODULE_3, f_number=None)},
    ],
)
def test_a_range_needs_the_hybrid_strategy_and_real_dioptres(options):
    assert Rig(WALL, 6.0, **options).loop.focus().decision.state == "failed"


def test_a_range_beyond_the_limits_is_reported():
    verdict = Rig(WALL, 9.0, limits=(0, 5)).loop.focus().decision
    assert (verdict.failure, verdict.lens_position) == (Failure.NEAR_LIMIT, 5)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, 8), ({"prefer": "far"}, 2), ({"window": (0, 0, 0.4, 1)}, 2)],
)
def test_window_and_preference_pick_among_ranges(options, expected):
    rig = Rig(WALL, 5.0, **options)
    rig.reading = np.where(np.arange(160) < 90, 2.0, 8.0) * np.ones((120, 1))
    assert rig.loop.focus().decision.lens_position == pytest.approx(expected, abs=0.15)


def test_the_units_offset_is_learned_from_pictures():
    rig = Rig(WALL, 1.0, spec=ModuleSpec(coil=CoilSpec(offset_dioptres=0.5)))
    for subject in (3.0, 7.0):
        rig.show(textures.dead_leaves(1), subject)
        rig.loop.focus()
    rig.show(WALL, 5.0)
    assert (rig.loop.focus().decision.state, rig.sharp) == ("focused", True)


def test_continuous_mode_holds_follows_and_lets_go():
    rig = Rig(WALL, 4.0, light=0.01, mode="continuous", every=3)
    held = rig.run(60)[10:]
    assert {decision.state for decision in held} == {"focused"}
    assert len({decision.lens_position for decision in held}) <= 2
    rig.reading = 9.0  # something passes
    assert max(decision.lens_position for decision in rig.run(8)) < 4.2
    for subject in np.linspace(4, 6, 40):
        rig.show(WALL, subject)
        rig.run(1)
    assert (rig.run(8)[-1].state, rig.sharp) == ("focused", True)
    rig.reading = None
    assert "focused" not in {decision.state for decision in rig.run(50)[10:]}
    rig.show(WALL, 1.0)
    assert (rig.run(12)[-1].state, rig.sharp) == ("focused", True)
    rig.show(textures.dead_leaves(1), 3.0)
    rig.module.light, rig.reading = 1000, 1.0
    assert (rig.run(30)[-1].state, rig.sharp) == ("focused", True)


def test_ranges_are_recorded_and_replayed(tmp_path):
    rig = Rig(WALL, 4.0, light=0.01)
    with Recorder(tmp_path / "a.mcap", rig.loop):
        rig.loop.focus()
    steps = list(Recording(tmp_path / "a.mcap"))
    assert steps[0].frame.range.dioptres == pytest.approx(4.0, abs=0.15)
    assert steps[-1].decision.state == "focused"
    assert Replay(Recording(tmp_path / "a.mcap")).run().first_difference is None


@given(st.lists(arrays(float, (2, 3, 5)), min_size=1, max_size=6))
def test_any_range_keeps_the_lens_within_its_limits(readings):
    af, position = Autofocus(CAMERA_MODULE_3, mode="continuous", limits=(1, 8)), 2.0
    for index, reading in enumerate(readings):
        frame = Frame(index, index * 33_000_000, position, range=RangeMap(*reading))
        position = af.step(frame).lens_position
        assert 1 <= position <= 8


def test_a_range_is_checked():
    assert RangeMap(2.0, 0.05).shape == (1, 1)
    with pytest.raises(InputError, match="differ in shape"):
        RangeMap(np.ones((2, 2)), np.ones((2, 3)))
    with pytest.raises(InputError, match="must be a RangeMap"):
        Frame(0, 0, range=2.0)
