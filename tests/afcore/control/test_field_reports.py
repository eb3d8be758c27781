"""Faults that users of other autofocus systems have reported, played on the simulator."""

from dataclasses import replace

import numpy as np
import pytest

from afcore import Autofocus, Failure, FocusLoop, PhaseMap, measure_latency
from afsim import (
    CAMERA_MODULE_3,
    CoilSpec,
    Layer,
    ModuleSpec,
    OpticsSpec,
    Output,
    Scene,
    SimulatedModule,
    textures,
)

PAIR, IMAGE, GRID = Output.PAIR, Output.IMAGE, Output.PHASE | Output.IMAGE
BACK, FRONT = textures.dead_leaves(1), textures.dead_leaves(2)


def module_of(scene, start=1.0, light=1000, seed=0, **spec):
    scene = scene if isinstance(scene, Scene) else Scene.flat(BACK, scene)
    return SimulatedModule(scene, ModuleSpec(**spec), seed, start, light=light)


def loop_of(module, tamper=None, **options):
    if tamper:
        read = module.camera.read
        module.camera.read = lambda timeout_s=1.0: tamper(read())
    return FocusLoop(module.camera, module.lens, Autofocus(module.profile, **options))


def commands(loop, frames):
    return np.array([loop.step().decision.lens_position for _ in range(frames)])


def settled(loop, module, frames):
    commands(loop, frames)
    return loop.step().decision.state == "focused" and abs(module.defocus()) < 0.2


@pytest.mark.parametrize("cells", [(1, 1), (12, 16)])
def test_a_small_window_of_noisy_phase_does_not_hunt(cells):
    module, rng = module_of(4.0, outputs=IMAGE), np.random.default_rng(0)

    def noisy_phase(frame):
        disparity = 1.35 * module.defocus() + rng.normal(0, 0.2, cells)
        return replace(frame, phase=PhaseMap(disparity, np.full(cells, 0.2)))

    loop = loop_of(module, noisy_phase, mode="continuous", window=(0.45, 0.45, 0.1, 0.1))
    commands(loop, 40)
    assert np.abs(np.diff(commands(loop, 500))).sum() < 0.35
    assert abs(module.defocus()) < 0.2


@pytest.mark.parametrize("outputs", [PAIR, GRID, IMAGE])
def test_recovers_again_and_again_when_a_near_object_is_pulled_away(outputs):
    module = module_of(10.0, outputs=outputs)

    def lost_to_blur(frame):
        if abs(module.defocus()) < 4 or outputs == IMAGE:
            return frame
        if frame.phase:
            return replace(frame, phase=PhaseMap(frame.phase.disparity, 0 * frame.phase.confidence))
        return replace(frame, right=np.full_like(frame.right, frame.right.mean()))

    loop = loop_of(module, lost_to_blur, mode="continuous")
    for subject in (10, 1, 10, 1, 10, 1):
        module.scene = Scene.flat(BACK, subject)
        assert settled(loop, module, 40)


@pytest.mark.parametrize("mode", ["auto", "continuous"])
@pytest.mark.parametrize("fault", ["offset", "zero", "constant", "reversed", "random"])
def test_contrast_overrules_confident_but_wrong_phase(fault, mode):
    module, rng = module_of(7.0, start=3, outputs=IMAGE), np.random.default_rng(0)

    def wrong_phase(frame):
        true = module.defocus()
        told = {"offset": true - 2, "zero": 0, "constant": 1.5, "reversed": -true}
        disparity = 1.35 * told.get(fault, rng.uniform(-3, 3)) + rng.normal(0, 0.02, (12, 16))
        return replace(frame, phase=PhaseMap(disparity, np.full((12, 16), 0.9)))

    loop = loop_of(module, wrong_phase, mode=mode)
    assert loop.focus().decision.state == "focused"
    assert abs(module.defocus()) < 0.2
    assert np.ptp(commands(loop, 90)) < 0.2


def test_contrast_overrules_a_shift_between_the_views():
    module = module_of(7.0, optics=OpticsSpec(disparity_offset_px=3.5))
    assert loop_of(module).focus().decision.state == "focused"
    assert abs(module.defocus()) < 0.2


@pytest.mark.parametrize("outputs", [PAIR, IMAGE])
def test_a_lens_that_has_drifted_is_followed_past_infinity_or_the_limit_is_reported(outputs):
    cold = {"coil": CoilSpec(offset_dioptres=1.4), "outputs": outputs}
    wide = module_of(0.0, 3, profile=replace(CAMERA_MODULE_3, lens_range=(-2, 12)), **cold)
    assert loop_of(wide).focus().decision.state == "focused"
    assert abs(wide.defocus()) < 0.2
    verdict = loop_of(module_of(0.0, 3, **cold)).focus().decision
    assert (verdict.failure, verdict.lens_position) == (Failure.FAR_LIMIT, 0)


@pytest.mark.parametrize("outputs", [PAIR, IMAGE, Output.CONTRAST])
@pytest.mark.parametrize("subject", [0.0, 12.0])
def test_a_subject_right_at_the_end_of_travel_is_in_focus(outputs, subject):
    module = module_of(subject, 5, outputs=outputs)
    assert loop_of(module).focus().decision.state == "focused"
    assert abs(module.defocus()) < 0.2


def test_a_seed_and_limits_shorten_a_search_and_a_budget_ends_one():
    module = module_of(8.2, outputs=Output.CONTRAST)
    unaided = loop_of(module_of(8.2, outputs=Output.CONTRAST)).focus().frame.index
    loop = loop_of(module, limits=(7, 9.5))
    loop.send("trigger", 8.0, 20)
    verdict = next(step for step in loop if step.decision.state != "scanning")
    assert verdict.decision.state == "focused"
    assert verdict.frame.index < unaided
    loop = loop_of(module_of(8.2, outputs=IMAGE))
    loop.send("trigger", None, 3)
    assert [loop.step().decision.failure for _ in range(3)] == [None, None, Failure.OUT_OF_FRAMES]


@pytest.mark.parametrize("outputs", [PAIR, IMAGE])
@pytest.mark.parametrize("subject", [1.0, 4.0, 9.0])
def test_no_command_leaves_the_users_limits(outputs, subject):
    loop = loop_of(module_of(subject, 11, outputs=outputs), mode="continuous", limits=(3, 6))
    sent = commands(loop, 80)
    assert sent.min() >= 3 and sent.max() <= 6
    assert sent[-30:] == pytest.approx(np.clip(subject, 3, 6), abs=0.2)
    assert (loop.step().decision.state == "focused") == (subject == 4)


@pytest.mark.parametrize("outputs", [PAIR, IMAGE])
@pytest.mark.parametrize("latency", [2, 5, 12])
def test_a_slow_lens_is_measured_and_stays_stable_as_frame_time_changes(outputs, latency):
    module = module_of(6.0, outputs=outputs, extra_latency_frames=latency - 2)
    assert measure_latency(module.camera, module.lens, module.profile) == latency
    for _ in range(latency):
        module.camera.read()
    loop = loop_of(module, mode="continuous")
    loop.send("set_latency", latency)
    assert settled(loop, module, 5 * latency + 8)
    for module.frame_rate in (10, 30, 5):
        assert np.ptp(commands(loop, 15)) < 0.1


@pytest.mark.parametrize("outputs", [PAIR, GRID, IMAGE])
def test_focus_follows_the_chosen_region(outputs):
    front = Layer(FRONT, 7, np.tile(1.0 * (np.arange(304) < 152), (240, 1)))
    module = module_of(Scene((Layer(BACK, 3), front)), outputs=outputs)
    loop = loop_of(module, mode="continuous")
    for x, wanted in ((0.62, 3), (0.05, 7), (0.62, 3)):
        loop.send("set_window", (x, 0.2, 0.33, 0.6))
        assert commands(loop, 25)[-1] == pytest.approx(wanted, abs=0.2)


@pytest.mark.parametrize("outputs", [PAIR, IMAGE])
@pytest.mark.parametrize("xs", [np.linspace(0, 0.6, 60), np.repeat([0.6, 0, 0.6], 25)])
def test_a_moving_region_is_not_mistaken_for_defocus(outputs, xs):
    fading = 1 + (BACK - 1) * np.linspace(1, 0.15, 304)
    loop = loop_of(
        module_of(Scene.flat(fading, 5), outputs=outputs),
        mode="continuous",
        window=(0, 0.2, 0.4, 0.6),
    )
    commands(loop, 25)
    for x in xs:
        loop.send("set_window", (x, 0.2, 0.4, 0.6))
        assert loop.step().decision.lens_position == pytest.approx(5, abs=0.2)


@pytest.mark.parametrize("outputs", [PAIR, GRID, IMAGE])
@pytest.mark.parametrize("radius_px", [45, 110])
def test_brief_crossings_do_not_draw_focus_but_a_newcomer_does(outputs, radius_px):
    def place(time_s):  # across in a third of a second, once a second, until it stays
        return (0.0 if time_s > 5 else 1300 * (time_s % 1) - 1000, 0.0)

    head = Layer(FRONT, 9, textures.blob(0, radius_px=radius_px), shift_px=place)
    module = module_of(Scene((Layer(BACK, 4), head)), outputs=outputs)
    loop = loop_of(module, mode="continuous")
    commands(loop, 16)
    assert commands(loop, 130) == pytest.approx(4, abs=0.2)
    if radius_px > 80:
        assert commands(loop, 50)[-1] == pytest.approx(9, abs=0.25)


def test_a_small_moving_subject_is_kept_against_a_busy_background():
    subject = Layer(
        FRONT,
        lambda time_s: 6 + 1.5 * np.sin(1.2 * time_s),
        textures.blob(1, radius_px=42),
        shift_px=lambda time_s: (55 * np.sin(time_s), 15 * np.sin(2 * time_s)),
    )
    module = module_of(Scene((Layer(BACK, 2), subject)), start=5)
    loop = loop_of(module, mode="continuous")
    commands(loop, 15)
    errors = [abs(module.defocus()) for _ in range(200) if loop.step()]
    assert max(errors) < 1.0, "the background is never nearer than 2.5 dioptres to the subject"
    assert np.mean(np.array(errors) < 0.25) > 0.9
