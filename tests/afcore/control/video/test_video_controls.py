import numpy as np
import pytest

from afcore import Autofocus, CameraProfile, FocusLoop, Frame
from afcore.errors import InputError
from afcore.io.recorder import Recorder
from afcore.io.recording import Recording
from afcore.replay import Replay
from afsim import Layer, ModuleSpec, Output, Scene, SimulatedModule, textures

SHAPE = (128, 256)
LEFT, RIGHT = (0.03, 0.2, 0.25, 0.6), (0.72, 0.2, 0.25, 0.6)


def three_panels(depths, outputs=Output.PAIR, start=4.0):
    layers = []
    for n in np.argsort(depths):
        alpha = np.zeros(SHAPE, np.float32)
        alpha[:, n * 85 : (n + 1) * 86] = 1
        layers.append(Layer(textures.dead_leaves(n, SHAPE), depths[n], alpha if layers else None))
    return SimulatedModule(Scene(layers), ModuleSpec(shape=SHAPE, outputs=outputs), start=start)


def loop_of(module, **settings):
    return FocusLoop(module.camera, module.lens, Autofocus(module.profile, **settings))


@pytest.mark.parametrize("outputs", [Output.PAIR, Output.PHASE, Output.IMAGE])
@pytest.mark.parametrize(
    ("depths", "windows", "wanted"),
    [
        ((2, 6, 2), [LEFT, RIGHT], 2),
        ((2, 8, 5), [LEFT, RIGHT], 5),
        ((2, 8, 5), [(*LEFT, 2), RIGHT], 2),
    ],
)
def test_several_windows_focus_on_one_of_their_depths(outputs, depths, windows, wanted):
    module = three_panels(depths, outputs)
    loop = loop_of(module)
    loop.send("set_windows", windows)
    assert loop.focus().decision.state == "focused"
    assert module.true_focus == pytest.approx(wanted, abs=0.25)


@pytest.mark.parametrize(
    "call",
    [
        lambda af: af.set_windows(LEFT),
        lambda af: af.set_windows([(*LEFT, -1)]),
        lambda af: af.set_windows([(*LEFT, 0)]),
        lambda af: af.set_windows([LEFT] * 11),
        lambda af: af.set_pull(float("nan")),
        lambda af: af.set_track("yes"),
        lambda af: af.move_to(3, -1),
    ],
)
def test_a_bad_value_changes_nothing(call):
    af = Autofocus(CameraProfile(), mode="continuous")
    before = af.settings
    with pytest.raises(InputError):
        call(af)
    assert af.settings == before


def rack(af, frames, first=0):
    indices = range(first, first + frames)
    return [
        af.step(
            Frame(n, n * 33_333_334, 1.0 if n == 0 else af.memory.lens.heading_for)
        ).lens_position
        for n in indices
    ]


def test_a_rack_focus_takes_its_time_and_eases_both_ends():
    af = Autofocus(CameraProfile(lens_range=(0, 12)))
    af.move_to(7, 1.0)
    steps = np.diff([1.0, *rack(af, 35)])
    assert steps.sum() == pytest.approx(6)
    assert (steps[:30] > 0).all()
    assert not steps[31:].any()
    assert max(steps[0], steps[29]) < steps.max() / 10


@pytest.mark.parametrize("stop", ["lock", "pause", "cancel"])
def test_a_rack_focus_stops_where_it_is(stop):
    af = Autofocus(CameraProfile(lens_range=(0, 12)))
    af.move_to(7, 1.0)
    reached = rack(af, 15)[-1]
    getattr(af, stop)()
    assert rack(af, 5, 15) == [reached] * 5


def test_the_crop_shows_the_same_view_at_every_position():
    profile = CameraProfile(lens_range=(0, 12), breathing_per_dioptre=0.01)
    crops = {at: Autofocus(profile).step(Frame(0, 0, at)).crop for at in (0.0, 5.0, 12.0)}
    assert crops[12] == (0, 0, 1, 1)
    for at, crop in crops.items():
        assert crop.width / (1 + 0.01 * at) == pytest.approx(1 / 1.12)
        assert crop.middle == pytest.approx((0.5, 0.5))


def test_video_controls_replay_exactly(tmp_path):
    loop = loop_of(three_panels((2, 8, 5)), mode="continuous", windows=[LEFT, (*RIGHT, 2)])
    calls = {8: ("set_pull", 0.2), 9: ("set_track", True), 12: ("set_window", LEFT, 10)}
    calls |= {20: ("set_windows", [LEFT, RIGHT]), 24: ("move_to", 9, 0.1)}
    with Recorder(tmp_path / "run.mcap", loop):
        for n in range(30):
            if n in calls:
                loop.send(*calls[n])
            loop.step()
    comparison = Replay(Recording(tmp_path / "run.mcap")).run()
    assert (comparison.frames, comparison.exact) == (30, True)
