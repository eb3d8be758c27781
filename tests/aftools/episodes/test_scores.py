import numpy as np
import pytest

from afcore import State
from aftools.episodes import Episode, Score, Target
from aftools.episodes.scores import ACQUIRE_FRAMES

STATES = {"s": State.SCANNING, "F": State.FOCUSED, "x": State.FAILED}


def episode(states, errors, commands=None, seed=0):
    errors = np.array(errors, float)
    commands = 0 * errors if commands is None else commands
    return Episode(seed, tuple(STATES[s] for s in states), commands, 5 + errors, 5 + 0 * errors, 30)


@pytest.mark.parametrize(
    ("states", "errors", "success", "false_lock", "frame"),
    [
        ("ssFF", [3, 1, 0.19, -0.1], 1, 0, 2),
        ("ssFF", [3, 1, 0.3, 0.1], 0, 0, 2),
        ("ssFF", [3, 1, 0.1, 0.3], 0, 0, 2),
        ("ssFF", [3, 1, 0.1, -0.5], 0, 1, 2),
        ("sFsF", [0, 0, 0, 0], 0, 0, 1),
        ("ssxx", [3, 1, 0, 0], 0, 0, 2),
        ("ssss", [0, 0, 0, 0], 0, 0, 4),
    ],
)
def test_success_is_focused_staying_so_and_sharp(states, errors, success, false_lock, frame):
    score = Score.of_searches([episode(states, errors)])
    assert (score.success, score.false_locks, score.median_frames) == (success, false_lock, frame)


def test_on_a_blank_wall_only_failing_succeeds():
    episodes = [episode("sxx", [4, 4, 4]), episode("sFF", [0, 0, 0], seed=7)]
    score = Score.of_searches(episodes, State.FAILED)
    assert (score.success, score.worst_seeds) == (0.5, (7,))


def test_frames_are_over_all_episodes():
    score = Score.of_searches([episode("s" * n + "x", [0] * (n + 1)) for n in range(11)])
    assert (score.median_frames, score.p90_frames) == (5, 9)


def test_tracking_is_scored_after_the_subject_is_found():
    errors = [3] * ACQUIRE_FRAMES + [0] * 30 + [0.3] * 6 + [1] * 4
    commands = 0.01 * np.arange(len(errors))
    score = Score.of_tracks([episode("s" * ACQUIRE_FRAMES + "F" * 40, errors, commands)])
    assert (score.success, score.travel, score.false_locks) == pytest.approx((0.75, 0.3, 0.04))


def test_a_target_names_what_falls_short():
    met = {"episodes": 200, "success": 0.98, "false_locks": 0.005, "median_frames": 4}
    assert Target(0.98, 4).misses(Score(**met)) == []
    missed = Score(**met | {"success": 0.975, "false_locks": 0.01, "median_frames": 4.5})
    assert Target(0.98, 4).misses(missed) == ["success", "frames", "false locks"]
    assert Target(0.9, travel=0.02).misses(Score(**met, travel=0.03)) == ["travel"]
