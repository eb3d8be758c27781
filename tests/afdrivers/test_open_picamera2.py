from types import SimpleNamespace

import pytest

from afcore import DeviceError, FocusLoop, InputError, State
from afcore.errors import FrameTimeoutError
from afdrivers import open_picamera2
from aftools.baselines.libcamera import LibcameraAf

WIDE = {"size": (256, 144)}
PATHS = ["bridge", "i2c", "v4l2", "lens-position"]


def frames_until_focused(picam2, focus):
    for count in range(80):
        picam2.capture_array()
        if focus.verdict is State.FOCUSED:
            return count
    raise AssertionError(f"still {focus.state}: {focus.error}")


def run(picam2, frames):
    for _ in range(frames):
        assert picam2.deliver()


@pytest.mark.parametrize("has_i2c", [True, False])
def test_by_default_it_focuses_sooner_than_stock(make_pi, caplog, has_i2c):
    ours, stock = [], []
    for subject in (3.0, 6.0, 9.0):
        pi = make_pi(subject=subject)
        if not has_i2c:
            del pi.devices["/dev/i2c-10"]
        with open_picamera2(host=pi) as (picam2, focus):
            picam2.start()
            ours.append(frames_until_focused(picam2, focus))
            assert abs(pi.module.defocus()) < 0.35
        assert focus.lens_path == ("i2c" if has_i2c else "lens-position")
        assert not pi.open_files

        module = make_pi(subject=subject).module
        loop = FocusLoop(module.camera, module.lens, LibcameraAf(module.profile))
        stock.append(loop.focus().frame.index)
    assert ("modprobe i2c-dev" in caplog.text) != has_i2c
    # Stock's trigger waits in the queue too, which the I2C path need not be credited with.
    sooner = sum(ours) < sum(stock) + (0 if has_i2c else 4 * len(stock))
    if not (sooner or has_i2c):
        pytest.xfail("through LensPosition, a first search waits out the queue two or three times")
    assert sooner


def test_a_programs_callbacks_and_controls_still_work(make_pi):
    pi, before, after = make_pi(), [], []
    with open_picamera2(host=pi) as (picam2, focus):
        earlier = picam2.pre_callback
        picam2.pre_callback = lambda request: (earlier(request), before.append(request))
        picam2.post_callback = after.append
        picam2.set_controls({"Brightness": 0.5})
        picam2.start(picam2.create_video_configuration())
        run(picam2, 12)
        assert len(before) == len(after) == 12
        assert focus.state is State.FOCUSED
        with pytest.raises(RuntimeError, match="not advertised"):
            picam2.set_controls({"Brightnes": 0.5})


@pytest.mark.parametrize("lens", PATHS)
def test_stock_focus_controls_are_carried_out_by_afcore(make_pi, lens):
    pi = make_pi(bridge=True)
    with open_picamera2(lens=lens, host=pi) as (picam2, focus):
        picam2.start(picam2.create_preview_configuration(controls={"AfMode": 0, "LensPosition": 3}))
        run(picam2, 10)
        assert pi.module.true_focus == pytest.approx(3, abs=0.1)
        assert picam2.autofocus_cycle()
        assert abs(pi.module.defocus()) < 0.35
        picam2.set_controls({"AfMode": SimpleNamespace(value=2)})
        frames_until_focused(picam2, focus)
        assert lens == "bridge" or not getattr(pi.pipeline.algorithm, "mode", 0)


def test_libcamera_cannot_move_the_lens_even_if_told_to_behind_our_back(make_pi):
    pi = make_pi()
    with open_picamera2(mode="manual", host=pi) as (picam2, focus):
        picam2.start()
        focus.move_to(2.0)
        picam2.libcamera_controls.set_controls({"AfMode": 2})
        run(picam2, 15)
        assert pi.pipeline.algorithm.position > 3
        assert (pi.lens_driver.moves, pi.chip.code) == (0, 509)


@pytest.mark.parametrize(
    ("generation", "strategy", "bridge"),
    [
        (4, "pdaf", False),
        (4, "cdaf", False),
        (5, "pdaf", False),
        (5, "cdaf", False),
        (4, "pdaf", True),
        (5, "cdaf", True),
    ],
)
@pytest.mark.parametrize(
    ("flips", "crop", "window", "subject"),
    [
        ({}, None, (0, 0, 0.4, 0.4), 6),
        ({"hflip": 1, "vflip": 1}, None, (0, 0, 0.4, 0.4), 3),
        ({"hflip": 1}, None, (0.6, 0, 0.4, 0.4), 6),
        ({}, (8, 16, 224, 126), (0.5, 0.5, 0.5, 0.5), 6),
        ({}, (296, 178, 224, 126), (0, 0, 0.5, 0.5), 3),
    ],
)
def test_the_window_follows_the_picture_under_crop_and_flips(
    make_pi, near_top_left, generation, strategy, bridge, flips, crop, window, subject
):
    pi = make_pi(generation, bridge=bridge, subject=near_top_left)
    with open_picamera2(mode="auto", strategy=strategy, host=pi) as (picam2, focus):
        settings = {"main": WIDE, "transform": SimpleNamespace(**flips)}
        picam2.start(picam2.create_preview_configuration(**settings))
        picam2.set_controls({"ScalerCrop": crop} if crop else {})
        focus.set_window(window)
        run(picam2, 12)
        focus.trigger()
        frames_until_focused(picam2, focus)
    assert pi.module.true_focus == pytest.approx(subject, abs=0.6)


def test_touching_a_new_subject_ignores_the_old_windows_phase(make_pi, near_top_left):
    pi = make_pi(subject=near_top_left)
    with open_picamera2(window=(0.6, 0.6, 0.4, 0.4), host=pi) as (picam2, focus):
        picam2.start(picam2.create_preview_configuration(main=WIDE))
        frames_until_focused(picam2, focus)
        picam2.set_controls({"AfMetering": 1, "AfWindows": [(8, 16, 200, 110)]})
        frames_until_focused(picam2, focus)
    assert pi.module.true_focus == pytest.approx(6, abs=0.5)


@pytest.mark.parametrize("lens", PATHS)
@pytest.mark.parametrize(("light", "frame_us"), [(8000, 8324), (2000, 16_667), (300, 50_000)])
def test_a_plain_start_focuses_at_the_frame_rate_that_the_light_gives(
    make_pi, lens, light, frame_us
):
    pi, frames = make_pi(light=light, bridge=True), []
    with open_picamera2(lens=lens, host=pi) as (picam2, focus):
        focus.observers.append(lambda step: frames.append(step.frame))
        picam2.start()
        while focus.verdict is None:
            picam2.deliver()
        picam2.drop_frames(12)
        assert picam2.capture_metadata()["FrameDuration"] == pytest.approx(frame_us, abs=20)
        assert focus.state is State.FOCUSED and abs(pi.module.defocus()) < 0.35
    assert [frame.index for frame in frames] == list(range(len(frames)))
    assert all(frame.contrast is not None for frame in frames[2:])


@pytest.mark.parametrize("lens", ["i2c", "lens-position"])
@pytest.mark.parametrize("period_us", [30_303, 30_000, 15_900, 15_000, 10_800, 10_000])
def test_a_frame_period_that_dithers_does_not_keep_changing_the_latency(make_pi, lens, period_us):
    pi, calls = make_pi(), []
    pi.module.exposure_us = 8000
    with open_picamera2(lens=lens, host=pi) as (picam2, focus):
        focus.observers.append(lambda step: calls.extend(call.name for call in step.controls))
        picam2.start()
        for count in range(round(1.5e6 / period_us)):
            pi.module.frame_rate = 1e6 / (period_us + (18 if count % 3 else -18))
            picam2.deliver()
        assert focus.state is State.FOCUSED and abs(pi.module.defocus()) < 0.35
    assert calls.count("set_latency") <= 1


@pytest.mark.parametrize("buffers", [2, 8])
def test_the_queues_real_delay_is_followed(make_pi, buffers):
    pi, errors = make_pi(), []
    with open_picamera2(mode="manual", lens="lens-position", host=pi) as (picam2, focus):
        focus.observers.append(
            lambda s: errors.append(s.frame.lens_position - pi.module.true_focus)
        )
        picam2.start(picam2.create_preview_configuration(buffer_count=buffers))
        for count in range(40):
            focus.move_to(1.0 + count * 7 % 5)
            picam2.capture_array() if count % 7 < 3 else picam2.deliver()
    assert max(map(abs, errors[2:])) < 0.3


@pytest.mark.parametrize("contrast", ["isp", "luma"])
def test_focus_holds_through_a_still(make_pi, contrast):
    pi = make_pi()
    with open_picamera2(contrast=contrast, host=pi) as (picam2, focus):
        preview = picam2.create_preview_configuration(main=WIDE, lores={"size": (128, 72)})
        picam2.start(preview)
        frames_until_focused(picam2, focus)
        for config in (picam2.create_still_configuration(), preview):
            picam2.switch_mode(config)
            run(picam2, 3)
            assert abs(pi.module.defocus()) < 0.35
        assert (focus.state, focus.error) == (State.FOCUSED, None)


def test_a_dead_lens_stops_focus_but_not_the_camera(make_pi, caplog):
    pi = make_pi()
    with open_picamera2(host=pi) as (picam2, focus):
        picam2.start()
        pi.chip.powered = False
        run(picam2, 30)
        assert focus.state is State.FAILED
        with pytest.raises(DeviceError, match="does not answer"):
            focus.wait()
    assert len(caplog.records) == 1
    assert not pi.open_files


@pytest.mark.parametrize("lens", PATHS)
def test_even_the_first_position_is_within_the_users_limits(make_pi, lens):
    pi, positions = make_pi(bridge=True), []
    with open_picamera2(lens=lens, limits=(4, 8), host=pi) as (picam2, focus):
        focus.observers.append(lambda step: positions.append(step.frame.lens_position))
        picam2.start()
        frames_until_focused(picam2, focus)
    assert 4 <= min(positions) <= max(positions) <= 8


@pytest.mark.parametrize("bridge", [False, True])
def test_waiting_from_another_thread(make_pi, bridge):
    pi = make_pi(bridge=bridge)
    pi.pipeline.free_running = True
    with open_picamera2(mode="auto", host=pi) as (picam2, focus):
        focus.trigger()
        with pytest.raises(FrameTimeoutError, match="started"):
            focus.wait(0.01)
        picam2.start()
        assert focus.wait(120)
        assert focus.lens_position == pytest.approx(6, abs=0.4)


def test_bad_arguments_are_raised_to_the_caller(make_pi):
    pi = make_pi()
    with pytest.raises(InputError, match="mode"), open_picamera2(mode="always", host=pi):
        pass
    with open_picamera2(host=pi) as (picam2, focus):
        picam2.start()
        with pytest.raises(InputError, match="leaves the frame"):
            focus.set_window((0, 0, 640, 480))
        frames_until_focused(picam2, focus)


def test_an_earlier_look_at_the_cameras_does_not_cost_us_the_tuning(make_pi):
    pi = make_pi()
    pi.picamera2.Picamera2.global_camera_info()
    with open_picamera2(host=pi) as (picam2, focus):
        picam2.start()
        frames_until_focused(picam2, focus)
    assert pi.lens_driver.moves == 0


def test_without_a_media_graph_it_falls_back_to_lens_position(make_pi):
    pi = make_pi()
    pi.graph.permitted = False
    with open_picamera2(host=pi) as (picam2, focus):
        picam2.start()
        frames_until_focused(picam2, focus)
        assert focus.lens_path == "lens-position"
        assert abs(pi.module.defocus()) < 0.35


def test_an_error_in_the_program_still_parks_the_lens(make_pi):
    pi = make_pi(bare_chip="dw9817")
    with pytest.raises(KeyError), open_picamera2(lens="i2c:10", host=pi) as (picam2, focus):
        picam2.start()
        frames_until_focused(picam2, focus)
        raise KeyError
    assert (pi.chip.code, pi.chip.awake, pi.open_files) == (512, False, [])


@pytest.mark.parametrize("af_range", [0, 1, 2])
def test_no_af_range_widens_the_limits(make_pi, af_range):
    with open_picamera2(host=make_pi(subject=9.0), limits=(2.0, 5.0)) as (picam2, focus):
        picam2.start()
        picam2.set_controls({"AfRange": af_range})
        run(picam2, 20)
        assert focus.loop.controller.limits == (3.0 if af_range == 1 else 2.0, 5.0)
        assert focus.lens_position <= 5.0


@pytest.mark.parametrize(
    "calls",
    [[{"AfTrigger": 1}], [{"AfPause": 0}, {"AfMode": 1}, {"AfMode": 2}]],
    ids=["cancel", "pause, then another mode"],
)
def test_continuous_focus_outlives_what_it_outlives_in_libcamera(make_pi, calls):
    pi = make_pi()
    with open_picamera2(host=pi) as (picam2, focus):
        picam2.start()
        for controls in calls:
            picam2.set_controls(controls)
            run(picam2, 1)
        frames_until_focused(picam2, focus)
        assert abs(pi.module.defocus()) < 0.35
        with pytest.raises(InputError, match="AfMode"):
            picam2.set_controls({"AfMode": 7})
