"""libcamera's focus controls and metadata in a picamera2 program, with and without the bridge."""

import pytest

from afcore import DeviceError, InputError, Mode, State
from afdrivers import open_picamera2
from afsim import Layer, Scene, textures

MANUAL, AUTO, CONTINUOUS = range(3)
IDLE, SCANNING, FOCUSED, FAILED = range(4)


@pytest.fixture(params=["bridge", "i2c", "v4l2", "lens-position"])
def running(request, make_pi):
    pi = make_pi(bridge=True)
    with open_picamera2(lens=request.param, host=pi) as (picam2, focus):
        picam2.start()
        while focus.verdict is None:
            picam2.deliver()
        yield pi, picam2, focus


def settled(picam2):
    picam2.drop_frames(10)
    return picam2.capture_metadata()


def by_attributes(picam2):
    picam2.controls.AfMode = MANUAL
    picam2.controls.LensPosition = 9.0


def in_a_block(picam2):
    with picam2.controls as controls:
        controls.LensPosition = 9.0  # one request carries both, so their order does not matter
        controls.AfMode = MANUAL
        controls.Brightness = 0.1
        assert controls.LensPosition == 9.0


def as_an_object(picam2):
    controls = type(picam2.libcamera_controls)(picam2, {"AfMode": MANUAL, "LensPosition": 9.0})
    picam2.set_controls(controls)


def in_a_configuration(picam2):
    controls = {"AfMode": MANUAL, "LensPosition": 9.0}
    picam2.switch_mode(picam2.create_preview_configuration(controls=controls))


@pytest.mark.parametrize(
    "set_manual", [by_attributes, in_a_block, as_an_object, in_a_configuration]
)
def test_every_way_of_setting_controls_reaches_afcore(running, set_manual):
    pi, picam2, focus = running
    set_manual(picam2)
    metadata = settled(picam2)
    assert (focus.mode, metadata["AfState"], metadata["LensPosition"]) == (Mode.MANUAL, IDLE, 9)
    assert pi.module.true_focus == pytest.approx(9, abs=0.15)


def test_lens_position_is_ignored_in_continuous_mode_and_the_metadata_is_true(running):
    pi, picam2, focus = running
    picam2.set_controls({"LensPosition": 0.0})
    metadata = settled(picam2)
    assert (focus.mode, metadata["AfState"]) == (Mode.CONTINUOUS, FOCUSED)
    assert metadata["LensPosition"] == pytest.approx(pi.module.true_focus, abs=0.15)
    assert abs(pi.module.defocus()) < 0.35
    focus.send("pause")
    assert settled(picam2)["AfPauseState"] == 2


def test_a_trigger_shows_as_scanning_even_with_the_lens_already_right(running):
    _, picam2, _ = running
    picam2.set_controls({"AfMode": AUTO, "AfTrigger": 0})
    states = [picam2.capture_metadata()["AfState"] for _ in range(4)]
    while states[-1] == SCANNING:
        states.append(picam2.capture_metadata()["AfState"])
    assert SCANNING in states and states[-1] == FOCUSED


def test_each_range_has_the_tunings_ends(running):
    _, picam2, focus = running
    for af_range, limits in enumerate([(-2, 12), (3, 15), (-2, 15)]):
        picam2.set_controls({"AfRange": af_range})
        picam2.drop_frames(2)
        assert focus.loop.controller.limits == limits


def test_limits_that_are_set_later_hold_for_manual_moves_too(running):
    _, picam2, focus = running
    focus.send("set_limits", (2, 7))
    picam2.set_controls({"AfMode": MANUAL, "LensPosition": 12.0})
    assert settled(picam2)["LensPosition"] == 7


@pytest.mark.parametrize("bridge", [False, True])
def test_the_controllers_options_are_taken(make_pi, bridge):
    pi = make_pi(bridge=bridge)
    with open_picamera2(prefer="far", strategy="pdaf", host=pi) as (picam2, focus):
        picam2.start()
        settings = focus.loop.controller.settings
        assert (settings.prefer, settings.strategy) == ("far", "pdaf")
    with pytest.raises(InputError, match="prefer"), open_picamera2(prefer="left", host=pi):
        pass
    assert not pi.open_files


@pytest.mark.parametrize("levels", ["*:WARN", "ERROR", "RPi*:3"])
def test_the_users_log_levels_do_not_turn_phase_off(make_pi, monkeypatch, levels):
    monkeypatch.setenv("LIBCAMERA_LOG_LEVELS", levels)
    with open_picamera2(strategy="pdaf", host=make_pi()) as (picam2, focus):
        picam2.start()
        settled(picam2)
        assert settled(picam2)["AfState"] == FOCUSED
        assert focus.lens_path == "i2c"


@pytest.mark.parametrize("generation", [4, 5])
def test_a_built_bridge_is_used_with_no_i2c_log_or_tuning_edit(make_pi, caplog, generation):
    pi, frames = make_pi(generation, bridge=True), []
    del pi.devices["/dev/i2c-10"]
    with open_picamera2(host=pi) as (picam2, focus):
        focus.observers.append(lambda step: frames.append(step.frame))
        picam2.start()
        assert settled(picam2)["AfState"] == FOCUSED
        assert (focus.lens_path, frames[-1].phase.shape) == ("bridge", (12, 16))
        assert abs(pi.module.defocus()) < 0.35
        assert (pi.pipeline._tuning, pi.pipeline._log) == (pi.pipeline.stock_tuning, None)
    assert not caplog.records and not pi.open_files


def test_a_stale_bridge_is_named_and_done_without(make_pi, caplog):
    pi = make_pi(bridge=True)
    pi.bridge = pi.bridge._replace(problem="libcamera has changed", fix="build it again")
    with open_picamera2(host=pi) as (_, focus):
        assert focus.lens_path == "i2c"
    assert "libcamera has changed: build it again" in caplog.text
    with pytest.raises(DeviceError, match="has changed"), open_picamera2(lens="bridge", host=pi):
        pass


def test_a_libcamera_that_ignores_the_bridge_is_opened_again_without_it(make_pi, caplog):
    pi = make_pi(bridge=True)
    pi.pipeline.has_plugin = lambda: False
    with open_picamera2(host=pi) as (picam2, focus):
        picam2.start()
        settled(picam2)
        assert (focus.lens_path, settled(picam2)["AfState"]) == ("i2c", FOCUSED)
    assert "did not load the bridge" in caplog.text


def test_a_sensor_without_stock_autofocus_does_not_need_the_bridge(make_pi, caplog):
    with open_picamera2(host=make_pi(model="imx519", bridge=True)) as (_, focus):
        assert (focus.lens_path, focus.state, caplog.text) == ("v4l2", State.IDLE, "")


NEAR, FAR = (0.0, 0.0, 0.4, 0.4), (0.6, 0.6, 0.4, 0.4)


@pytest.mark.parametrize("bridge", [False, True])
@pytest.mark.parametrize(
    ("aim", "subject"),
    [
        (lambda picam2, focus: focus.set_windows([FAR, NEAR]), 6),
        (lambda picam2, focus: focus.set_windows([NEAR, (*FAR, 3.0)]), 3),
        (lambda picam2, focus: (focus.set_window(FAR), focus.set_windows([(*NEAR, 2), FAR])), 6),
        (
            lambda picam2, focus: picam2.set_controls(
                {"AfMetering": 1, "AfWindows": [(320, 190, 200, 110), (8, 16, 200, 110)]}
            ),
            6,
        ),
    ],
    ids=["equal", "weighted", "replaced", "AfWindows"],
)
def test_several_windows_are_not_blended(make_pi, near_top_left, bridge, aim, subject):
    pi = make_pi(subject=near_top_left, bridge=bridge)
    with open_picamera2(mode="auto", host=pi) as (picam2, focus):
        picam2.start(picam2.create_preview_configuration({"size": (256, 144)}))
        aim(picam2, focus)
        settled(picam2)
        assert picam2.autofocus_cycle()
    assert pi.module.true_focus == pytest.approx(subject, abs=0.5)


def test_pooled_phase_follows_a_tracked_window(make_pi):
    scene = Scene((Layer(textures.dead_leaves(3), 5.0, shift_px=lambda time_s: (30 * time_s, 0)),))
    pi = make_pi(subject=scene)
    with open_picamera2(window=(0.2, 0.3, 0.3, 0.4), track=True, contrast="luma", host=pi) as (
        picam2,
        focus,
    ):
        picam2.start(picam2.create_preview_configuration({"size": (256, 144)}))
        picam2.drop_frames(45)
        ((x, *_),) = pi.pipeline._settings["AfWindows"]
        assert focus.decision.window.x > 0.3
        assert (x - 8) / 512 == pytest.approx(focus.decision.window.x, abs=0.04)
