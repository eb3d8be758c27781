"""libcamera's controls, on the real controller and an ideal camera."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afcore import Autofocus, CameraProfile, Frame, PhaseMap
from afcore.errors import InputError
from afdrivers.af_controls import AfControls, Ranges

MANUAL, AUTO, CONTINUOUS = range(3)
IDLE, SCANNING, FOCUSED, FAILED = range(4)
RUNNING, PAUSING, PAUSED = range(3)
IMMEDIATE, DEFERRED, RESUME = range(3)
START, CANCEL = range(2)
PROFILE = CameraProfile(
    focal_length_mm=4.74,
    f_number=1.8,
    pixel_pitch_um=2.8,
    lens_range=(-2.0, 15.0),
    disparity_per_dioptre=-1.35,
)


class Camera:
    def __init__(self, subject=5.0, pull_s=0.0, **controls):
        self.subject, self.index, self.commands = subject, 0, [1.0, 1.0]
        self.rng = np.random.default_rng(0)
        self.af = Autofocus(PROFILE, mode="manual", pull_s=pull_s)
        self.controls = AfControls(
            lambda name, *a: getattr(self.af, name)(*a), PROFILE.lens_range, pull_s=pull_s
        )
        self.controls.set_field((768, 432, 3072, 1728))
        self.run(1, **controls)

    @property
    def lens(self):
        return self.commands[-1]

    def run(self, frames, **controls):
        self.controls.apply(controls)
        for _ in range(frames):
            position = self.commands[-2]
            disparity = -1.35 * (self.subject - position) + self.rng.normal(0, 0.03, (12, 16))
            phase = PhaseMap(disparity, np.full((12, 16), 0.8))
            decision = self.af.step(
                Frame(self.index, self.index * 33_333_333, position, phase=phase)
            )
            self.index += 1
            self.commands.append(decision.lens_position)
            self.controls.observe(decision.state)
        return tuple(self.controls.metadata.values())


def test_lens_position_counts_only_in_manual_mode_and_reaches_the_whole_travel():
    camera = Camera(AfMode=CONTINUOUS)
    assert camera.run(20, LensPosition=9.0) == (FOCUSED, RUNNING)
    assert camera.lens == pytest.approx(5, abs=0.2)
    assert camera.run(2, AfMode=MANUAL, LensPosition=99.0) == (IDLE, RUNNING)
    assert camera.lens == 15


def test_auto_mode_waits_for_a_trigger_whatever_else_is_set():
    camera = Camera(AfMode=AUTO)
    assert camera.run(5, AfRange=1, AfPause=IMMEDIATE) == (IDLE, RUNNING)
    assert camera.lens == 1
    assert camera.run(0, AfTrigger=START) == (SCANNING, RUNNING)
    assert camera.run(20) == (FOCUSED, RUNNING)
    focused_at, camera.subject = camera.lens, 8.0
    moved = {"AfMetering": 1, "AfWindows": [(800, 500, 300, 300)], "AfTrigger": CANCEL}
    assert camera.run(5, **moved) == (FOCUSED, RUNNING)
    assert camera.lens == focused_at


def test_a_trigger_in_mid_scan_is_ignored_and_a_cancel_holds_the_lens():
    camera = Camera(AfMode=AUTO)
    assert FOCUSED in [camera.run(1, AfTrigger=START)[0] for _ in range(12)]
    camera = Camera(AfMode=AUTO, AfTrigger=START)
    before = camera.lens
    assert camera.run(5, AfTrigger=CANCEL) == (IDLE, RUNNING)
    assert camera.lens == before


def test_a_deferred_pause_lets_the_scan_finish():
    camera = Camera(AfMode=CONTINUOUS)
    assert camera.run(0, AfPause=DEFERRED) == (SCANNING, PAUSING)
    assert camera.run(20) == (FOCUSED, PAUSED)
    before, camera.subject = camera.lens, 2.0
    assert camera.run(10, AfTrigger=START) == (FOCUSED, PAUSED)
    assert camera.lens == before
    assert camera.run(30, AfPause=RESUME) == (FOCUSED, RUNNING)
    assert camera.lens == pytest.approx(2, abs=0.2)


def test_an_immediate_pause_keeps_the_state_and_ends_with_its_mode():
    camera = Camera(AfMode=CONTINUOUS)
    assert camera.run(5, AfPause=IMMEDIATE) == (SCANNING, PAUSED)
    assert camera.run(1, AfMode=AUTO) == (IDLE, RUNNING)
    assert camera.run(20, AfMode=CONTINUOUS) == (FOCUSED, RUNNING)


@pytest.mark.parametrize(
    ("af_range", "subject", "state"),
    [(0, 14, FAILED), (0, -1, FOCUSED), (1, 14, FOCUSED), (1, 1, FAILED), (2, 14, FOCUSED)],
)
def test_each_range_bounds_the_search(af_range, subject, state):
    assert Camera(subject, AfMode=AUTO, AfTrigger=START, AfRange=af_range).run(60)[0] == state


def test_a_tunings_ranges_are_kept():
    block = {"ranges": {"normal": {"min": 2, "max": 8}, "macro": {"min": 4, "max": 32}}}
    assert Ranges.within((-2, 15), block) == ((2, 8), (4, 15), (-2, 15))


def test_windows_are_sensor_pixels_cut_to_the_field():
    windows = [(0, 0, 1536, 864), (0, 0, 10, 10), (900, 900, 0, 0)]
    camera = Camera(AfMode=CONTINUOUS, AfWindows=windows)
    assert camera.af.settings.window is None
    camera.run(1, AfMetering=1)
    assert camera.af.settings.window == pytest.approx((0, 0, 0.25, 0.25))


def test_several_windows_stay_apart():
    windows = [(768, 432, 768, 432), (3072, 1728, 768, 432)]
    camera = Camera(AfMode=CONTINUOUS, AfMetering=1, AfWindows=windows)
    expected = [(0, 0, 0.25, 0.25), (0.75, 0.75, 0.25, 0.25)]
    assert [each.window for each in camera.af.settings.windows] == expected
    camera.run(1, AfMetering=0)
    assert not camera.af.settings.windows


def test_fast_speed_sets_the_easing_aside():
    camera = Camera(pull_s=0.7, AfMode=CONTINUOUS, AfSpeed=1)
    assert camera.af.settings.pull_s == 0
    camera.run(1, AfSpeed=0)
    assert camera.af.settings.pull_s == 0.7


@pytest.mark.parametrize(
    "bad", [{"AfRange": 3}, {"LensPosition": "x"}, {"AfWindows": [1, 2, 3, 4]}]
)
def test_a_malformed_control_is_named_and_changes_nothing(bad):
    camera = Camera()
    with pytest.raises(InputError, match=next(iter(bad))):
        camera.run(1, AfMode=CONTINUOUS, **bad)
    assert camera.run(1) == (IDLE, RUNNING)


_REQUESTS = st.fixed_dictionaries(
    {},
    optional={name: st.integers(0, 2) for name in ("AfMode", "AfRange", "AfPause")}
    | {"AfTrigger": st.integers(0, 1), "LensPosition": st.floats(-50, 50)},
)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(_REQUESTS, max_size=12))
def test_any_controls_leave_the_lens_still_unless_libcamera_lets_it_move(requests):
    camera = Camera()
    for request in requests:
        before = camera.lens
        state, pause = camera.run(0, **request)
        mode = camera.controls.mode
        camera.run(1)
        assert (state != IDLE) if mode == "continuous" else (pause == RUNNING)
        told = mode == "manual" and "LensPosition" in request
        if pause == PAUSED or (mode != "continuous" and state != SCANNING and not told):
            assert camera.lens == before
