import copy
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afcore import Autofocus, CameraProfile, Failure, FocusLoop, Frame, InputError, PhaseMap, State
from afcore.control.loop import Control
from afsim import CAMERA_MODULE_3, Layer, ModuleSpec, Output, Scene, SimulatedModule, textures
from aftools.episodes import SCENARIOS


def rig(subject=5.0, start=1.0, outputs=Output.PAIR, scene=None, **options):
    scene = scene or Scene.flat(textures.dead_leaves(1), subject)
    module = SimulatedModule(scene, ModuleSpec(outputs=outputs), 0, start)
    af = Autofocus(module.profile, **options)
    return module, af, FocusLoop(module.camera, module.lens, af)


def run(loop, frames):
    return [loop.step().decision for _ in range(frames)]


@pytest.mark.parametrize("strategy", ["pdaf", "cdaf", "hybrid"])
def test_auto_waits_for_a_trigger_then_focuses_and_holds(strategy):
    module, _, loop = rig(strategy=strategy)
    assert {(d.state, d.lens_position) for d in run(loop, 3)} == {("idle", 1.0)}
    verdict = loop.focus().decision
    assert verdict.state == "focused"
    assert abs(module.defocus()) < 0.2
    assert {(d.state, d.lens_position) for d in run(loop, 8)} == {
        ("focused", verdict.lens_position)
    }


def test_pdaf_alone_fails_without_phase():
    _, _, loop = rig(scene=Scene.flat(textures.bands(0), 5), strategy="pdaf")
    assert loop.focus().decision.state == "failed"


def test_learned_gain_shortens_the_next_search():
    module, _, _ = rig(subject=8)
    loop = FocusLoop(
        module.camera, module.lens, Autofocus(replace(module.profile, disparity_per_dioptre=None))
    )
    loop.focus()
    run(loop, 3)
    module.scene = Scene.flat(textures.dead_leaves(2), 6)
    loop.send("trigger")
    assert loop.step().decision.lens_position == pytest.approx(6, abs=0.3)


@pytest.mark.parametrize("outputs", [Output.PAIR, Output.IMAGE])
@pytest.mark.parametrize(("prefer", "wanted"), [("near", 7), ("far", 4), ("largest", 4)])
def test_one_of_two_depths_is_picked(outputs, prefer, wanted):
    front = Layer(textures.dead_leaves(2), 7, np.tile(1.0 * (np.arange(304) < 115), (240, 1)))
    scene = Scene((Layer(textures.dead_leaves(1), 4), front))
    _, _, loop = rig(scene=scene, outputs=outputs, prefer=prefer)
    assert loop.focus().decision.lens_position == pytest.approx(wanted, abs=0.2)


def test_manual_goes_where_it_is_told_within_the_travel():
    _, af, loop = rig(mode="manual")
    af.trigger()
    for wanted, sent in ((3.5, 3.5), (99, 12), (-4, 0)):
        af.move_to(wanted)
        assert {(d.state, d.lens_position) for d in run(loop, 2)} == {("idle", sent)}


def test_cancel_stops_a_search_where_it_is():
    _, af, loop = rig(strategy="cdaf")
    af.trigger()
    last = run(loop, 2)[-1]
    af.cancel()
    assert {(d.state, d.lens_position) for d in run(loop, 5)} == {("idle", last.lens_position)}


@pytest.mark.parametrize(("stop", "start"), [("pause", "resume"), ("lock", "unlock")])
def test_pause_and_lock_hold_the_lens_until_lifted(stop, start):
    module, _, loop = rig(mode="continuous")
    held = run(loop, 10)[-1].lens_position
    loop.send(stop)
    module.scene = Scene.flat(textures.dead_leaves(1), 9)
    assert {d.lens_position for d in run(loop, 30)} == {held}
    loop.send(start)
    assert run(loop, 8)[-1].state == "focused"
    assert abs(module.defocus()) < 0.2


def test_a_lock_ignores_triggers():
    _, af, loop = rig()
    af.lock()
    af.trigger()
    assert {(d.state, d.lens_position) for d in run(loop, 5)} == {("idle", 1.0)}


def test_a_stuck_lens_is_never_called_focused():
    module, af, _ = rig()
    frame, position = module.camera.read(), 1.0
    af.trigger()
    states = set()
    for index in range(60):
        decision = af.step(replace(frame, index=index, lens_position=position))
        position = decision.lens_position
        states.add(decision.state)
    assert states == {State.SCANNING, State.FAILED}


def test_a_copy_of_the_memory_resumes_exactly():
    _, af, loop = rig(mode="continuous")
    run(loop, 3)
    twin = Autofocus(af.profile, mode="continuous")
    twin.memory = copy.deepcopy(af.memory)
    for _ in range(12):
        step = loop.step()
        assert twin.step(step.frame) == step.decision


@pytest.mark.parametrize("value", [0, 64, 1023, np.nan, np.inf])
@pytest.mark.parametrize("kind", ["pair", "image", "contrast"])
def test_frames_with_nothing_in_them_fail_safely(kind, value):
    pixels = np.full((160, 224), value, np.float32)
    evidence = {"left": pixels, "right": pixels} if kind == "pair" else {kind: pixels}
    af, position = Autofocus(replace(CAMERA_MODULE_3, latency_frames=1)), 5.0
    af.trigger()
    for index in range(40):
        decision = af.step(Frame(index, index * 33_333_333, position, **evidence))
        position = decision.lens_position
        assert 0 <= position <= 12
        assert decision.state != "focused"
    assert decision.failure in (Failure.NO_DETAIL, Failure.OUT_OF_FRAMES)


def test_timestamps_that_go_backwards_change_nothing():
    module, af, _ = rig()
    af.trigger()
    commands = [1.0, 1.0]
    for index in range(8):
        frame = replace(
            module.camera.read(), timestamp_ns=-index * 10**9, lens_position=commands[index]
        )
        decision = af.step(frame)
        commands.append(decision.lens_position)
        module.lens.move(decision.lens_position)
    assert decision.state == "focused"
    assert abs(module.defocus()) < 0.2


numbers = st.floats(-30, 30) | st.floats()
grids = st.lists(numbers, min_size=4, max_size=4).map(lambda cells: np.reshape(cells, (2, 2)))
controls = st.sampled_from(
    [Control(name) for name in ("trigger", "cancel", "pause", "resume", "lock", "unlock")]
    + [Control("set_mode", (mode,)) for mode in ("auto", "continuous")]
    + [Control("set_strategy", (name,)) for name in ("pdaf", "cdaf", "hybrid")]
    + [Control("move_to", (50,)), Control("set_window", ((0, 0, 0.1, 0.1),))]
)


@pytest.mark.filterwarnings("error")
@given(
    st.lists(
        st.tuples(grids, grids, grids, st.integers(-(10**12), 10**12)) | controls,
        min_size=25,
        max_size=60,
    )
)
def test_no_evidence_or_control_sends_the_lens_past_its_limits(events):
    af, position = Autofocus(CAMERA_MODULE_3, mode="continuous", limits=(2, 7)), 1.0
    for index, event in enumerate(events):
        if isinstance(event, Control):
            event.apply(af)
            continue
        disparity, confidence, contrast, timestamp_ns = event
        frame = Frame(
            index, timestamp_ns, position, phase=PhaseMap(disparity, confidence), contrast=contrast
        )
        position = af.step(frame).lens_position
        assert 2 <= position <= 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": (0.2, 0.2, 0, 0.5)}, "empty"),
        ({"window": (100, 100, 50, 50)}, "shares from 0 to 1"),
        ({"window": (0, 0, 1)}, "x, y, width, height"),
        ({"strategy": "laser"}, "hybrid, pdaf, cdaf"),
        ({"limits": (5, 2)}, "low to high"),
        ({"limits": (20, 30)}, "outside the lens's travel"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(InputError, match=message):
        Autofocus(CAMERA_MODULE_3, **options)


@pytest.mark.parametrize("position", [np.nan, 445.0])
def test_a_nonsense_lens_position_is_named(position):
    with pytest.raises(InputError, match="lens_position"):
        Autofocus(CAMERA_MODULE_3).step(Frame(0, 0, position, image=np.zeros((64, 64))))


def test_nothing_is_compiled_after_the_first_frame_and_only_numpy_and_numba_are_needed(tmp_path):
    frames = []
    for name in ("lamps", "stripes", "two-depths"):
        module = SCENARIOS[name].module(0)
        loop = FocusLoop(module.camera, module.lens, Autofocus(module.profile))
        loop.send("trigger")
        frames += [loop.step().frame for _ in range(14)]
    np.savez(
        tmp_path / "run",
        views=[(f.left, f.right) for f in frames],
        at=[f.lens_position for f in frames],
    )
    script = f"""
import sys, numpy as np, numba.core.event
sys.modules.update(dict.fromkeys(["cv2", "PIL", "tifffile", "tomli_w", "typer"]))
from afcore import Autofocus, CameraProfile, Frame
run = np.load({str(tmp_path / "run.npz")!r})
af = Autofocus(CameraProfile(disparity_per_dioptre=1.35, white_level=1023), mode="continuous")
frames = [Frame(i, 0, at, *views) for i, (views, at) in enumerate(zip(run["views"], run["at"]))]
af.step(frames[0])
with numba.core.event.install_recorder("numba:compiler_lock") as loads:
    for frame in frames:
        af.step(frame)
print(len(loads.buffer))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "0\n", result.stderr


def test_a_search_that_finds_nothing_puts_the_lens_back():
    _, _, loop = rig(scene=Scene.flat(np.ones((64, 64)), 5), start=2.0)
    verdict = loop.focus().decision
    assert (verdict.failure, verdict.lens_position) == (Failure.NO_DETAIL, 2.0)


@pytest.mark.parametrize("subject", [3.0, 6.0, 9.0])
def test_the_same_view_twice_is_not_taken_for_focus(subject):
    module, _, loop = rig(subject)
    read = module.camera.read
    module.camera.read = lambda timeout_s: replace(frame := read(), right=frame.left)
    assert loop.focus().decision.state == "focused"
    assert abs(module.defocus()) < 0.2


def test_focused_does_not_outlive_its_evidence():
    _, af, loop = rig(mode="continuous")
    held = run(loop, 10)[-1]
    after = [af.step(Frame(i, i * 33_333_333, held.lens_position)).state for i in range(11, 60)]
    assert (held.state, after[0]) == ("focused", "focused")
    assert "focused" not in after[20:]


def test_a_new_window_is_not_called_focused_while_paused():
    _, af, loop = rig(mode="continuous")
    run(loop, 10)
    af.pause()
    af.set_window((0, 0, 0.3, 0.3))
    assert loop.step().decision.state == "idle"


def test_a_figure_is_not_compared_across_exposures():
    module, _, loop = rig(7.0, outputs=Output.CONTRAST)
    module.gain = 1.0
    loop.send("trigger")
    for index, step in enumerate(loop):
        module.exposure_us = 16_000 * (1 + 3 * 0.6 ** min(index, 9))
        if step.decision.state != "scanning":
            break
    assert step.decision.state == "focused"
    assert abs(module.defocus()) < 0.2


def test_a_lens_with_less_travel_than_the_profile_reports_its_limit():
    module, _, _ = rig(subject=14)
    af = Autofocus(replace(module.profile, lens_range=(0, 15)))
    assert FocusLoop(module.camera, module.lens, af).focus().decision.failure == Failure.NEAR_LIMIT


@pytest.mark.parametrize("subject", [0.0, 2.0])
def test_without_optics_a_sharp_picture_at_a_limit_is_focused(subject):
    module, _, _ = rig(subject, outputs=Output.IMAGE)
    nominal = CameraProfile(black_level=64, lens_range=(0, 2))
    assert (
        FocusLoop(module.camera, module.lens, Autofocus(nominal)).focus().decision.state
        == "focused"
    )
    assert abs(module.defocus()) < 0.2


@pytest.mark.parametrize("gain", [None, -1.35])
@pytest.mark.parametrize("start", [0.5, 3.0, 11.0])
def test_the_sign_learned_on_one_object_serves_for_the_next(gain, start):
    thing = Layer(textures.dead_leaves(5), 6.0, textures.blob(1, radius_px=60))
    module, _, _ = rig(scene=Scene((Layer(textures.dead_leaves(1), 1.5), thing)), start=start)
    af = Autofocus(replace(module.profile, disparity_per_dioptre=gain), window=(0, 0, 1, 1))
    step = FocusLoop(module.camera, module.lens, af).focus()
    assert step.decision.state == "focused" and step.frame.index < (30 if gain else 15)
    # While it believes a wrong sign, the search also takes far for near.
    depths = [6.0] if gain is None else [6.0, 1.5]
    assert min(abs(step.decision.lens_position - depth) for depth in depths) < 0.25
