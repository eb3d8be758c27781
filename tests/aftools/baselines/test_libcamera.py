"""The baseline against frame counts taken from libcamera's own code on an ideal camera."""

import numpy as np
import pytest

from afcore import CameraProfile, Frame, InputError, PhaseMap
from aftools.baselines.libcamera import LibcameraAf

PROFILE = CameraProfile(disparity_per_dioptre=1.0)
SUBJECTS = (0.5, 2, 5, 10)
STREAK_FRAMES = (
    3  # continuous mode waits for four like-signed frames; the reference leaves that out
)


def ideal_run(subject, speed="normal", mode="auto", phase=True, slope=1.0, delay=2, frames=150):
    """The decisions from frame 1 on. `subject` may be None (blank) or a function of frame."""
    af = LibcameraAf(PROFILE, speed, mode)
    af.trigger()
    commands, decisions = [1.0] * delay, []
    for index in range(frames):
        lens, at = commands[index], subject(index) if callable(subject) else subject
        error = 0 if at is None else at - lens
        confidence = 200 / 512 if phase and at is not None else 0
        frame = Frame(
            index,
            index * 33_333_333,
            lens,
            phase=PhaseMap(np.array([[round(16 * slope * error) / 16]]), np.array([[confidence]])),
            contrast=np.array([[200 + (at is not None) * 10000 / (1 + error**2)]]),
        )
        decisions.append(af.step(frame))
        commands.append(decisions[-1].lens_position)
    return decisions


def reports(decisions, state):
    return 1 + [decision.state for decision in decisions].index(state)


def settles(decisions, subject, continuous):
    away = [n for n, d in enumerate(decisions, 1) if abs(d.lens_position - subject) > 0.25]
    return 1 + max(away, default=0) - (STREAK_FRAMES if continuous else 0)


@pytest.mark.parametrize(
    ("settings", "frames"),
    [
        ({}, [8, 10, 12, 15]),
        ({"speed": "fast"}, [7, 8, 10, 12]),
        ({"phase": False}, [48, 54, 72, 102]),
        ({"phase": False, "mode": "continuous"}, [57, 63, 81, 111]),
        ({"phase": False, "speed": "fast"}, [25, 29, 39, 59]),
    ],
)
def test_frames_until_it_reports_focus(settings, frames):
    assert [reports(ideal_run(at, **settings), "focused") for at in SUBJECTS] == frames


@pytest.mark.parametrize(("mode", "frames"), [("auto", [2, 4, 6, 9]), ("continuous", [3, 4, 7, 9])])
def test_frames_until_the_command_stays_close(mode, frames):
    assert [
        settles(ideal_run(at, mode=mode), at, mode == "continuous") for at in SUBJECTS
    ] == frames


@pytest.mark.parametrize(
    ("settings", "frames"), [({}, 109), ({"mode": "continuous"}, 118), ({"speed": "fast"}, 69)]
)
def test_frames_until_it_gives_up_on_a_blank_scene(settings, frames):
    assert reports(ideal_run(None, **settings), "failed") == frames


def test_a_steep_slope_and_a_longer_delay_make_it_ring():
    hard = {"slope": 1.5, "delay": 3}
    assert [settles(ideal_run(at, mode="continuous", **hard), at, True) for at in (2, 5, 10)] == [
        9,
        25,
        29,
    ]
    assert all(abs(ideal_run(at, **hard)[-1].lens_position - at) > 0.25 for at in (2, 5, 10))


@pytest.mark.parametrize("later", [1, 9])
def test_continuous_mode_scans_again_from_where_it_is(later):
    decisions = ideal_run(
        lambda n: 5 if n < 100 else later, mode="continuous", phase=False, frames=260
    )
    assert decisions[-1].state == "focused"
    assert decisions[-1].lens_position == pytest.approx(later, abs=0.1)


@pytest.mark.parametrize("settings", [{"speed": "warp"}, {"mode": "manual"}, {"loop_gain": -1}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError):
        LibcameraAf(PROFILE, **settings)
