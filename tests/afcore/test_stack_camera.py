from itertools import product

import cv2
import numpy as np
import pytest

from afcore import Autofocus, CameraProfile, Decision, Failure, FocusLoop, InputError, State
from afcore.stack_camera import StackCamera, fit_to_stack, focus_on_stack
from afsim import CAMERA_MODULE_3, Scene, SimulatedModule, textures


class Climber:
    def __init__(self, latency):
        self.profile = CameraProfile(latency_frames=latency)

    def step(self, frame):
        return Decision(frame.index + 1.0, State.SCANNING)


@pytest.mark.parametrize("latency", [1, 2, 5])
def test_a_command_shows_after_the_latency_just_as_the_loop_believes(latency):
    camera = StackCamera(range(10), lambda n: (np.full((4, 4), n),), latency_frames=latency)
    loop = FocusLoop(camera, camera.lens, Climber(latency))
    frames = [loop.step().frame for _ in range(16)]
    expected = np.clip(np.arange(16) + 1 - latency, 0, 9).tolist()
    assert [f.image[0, 0] for f in frames] == [f.lens_position for f in frames] == expected


@pytest.mark.parametrize("strategy", ["hybrid", "pdaf", "cdaf"])
@pytest.mark.parametrize("slices", [9, 41])
@pytest.mark.parametrize("profile", [CAMERA_MODULE_3, CameraProfile()], ids=["known", "unknown"])
def test_every_strategy_finds_the_nearest_slice(strategy, slices, profile):
    imager = SimulatedModule(Scene.flat(textures.dead_leaves(2), 6.3))
    true_positions = np.linspace(1, 9, slices).tolist()

    def render(number):
        views = imager.imager.views(imager.scene, true_positions[number], 0)
        return tuple((64 + 300 * views).astype(np.uint16))

    profile, positions = fit_to_stack(profile, true_positions, measured=True)
    run = focus_on_stack(StackCamera(positions, render), Autofocus(profile, strategy))
    assert run.decision.state is State.FOCUSED
    assert true_positions[run.best_slice] == pytest.approx(6.3, abs=0.31)
    assert len(run.trace) <= 20


def test_positions_in_any_unit_are_spread_over_the_lens_range():
    assert fit_to_stack(CameraProfile(), [400, 500, 800], measured=True)[1] == [0, 3, 12]
    with pytest.raises(InputError, match="cannot be this profile's dioptres"):
        fit_to_stack(CAMERA_MODULE_3, [400, 500, 800], measured=True)
    with pytest.raises(InputError, match="two or more"):
        fit_to_stack(CameraProfile(), [1.0], measured=True)


def search(sharpest, slices, start, **options):
    picture = 100 * textures.dead_leaves(1, (128, 128))
    views = [
        (cv2.GaussianBlur(picture, (0, 0), 0.7 + 8 * abs(n - sharpest) / slices),)
        for n in range(slices)
    ]
    profile, positions = fit_to_stack(CameraProfile(), range(slices), measured=False)
    camera = StackCamera(positions, views.__getitem__, start_slice=start)
    return focus_on_stack(camera, Autofocus(profile, **options))


@pytest.mark.parametrize("slices", [3, 4, 5, 6, 10])
def test_an_end_slice_that_is_sharpest_is_found_from_every_start(slices):
    for sharpest, start in product((0, slices - 1), range(slices)):
        run = search(sharpest, slices, start)
        assert (run.decision.state, run.best_slice) == (State.FOCUSED, sharpest)


def test_a_range_without_the_subject_fails_and_calls_nothing_near_or_far():
    assert search(17, 21, 0, limits=(0, 5)).decision.failure is Failure.OUTSIDE_RANGE
