import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afcore.imaging.deblurring.noise import Noise
from afcore.imaging.video.history import MOST_FRAMES, Mean, with_newest
from afcore.imaging.video.shot import Shot
from afcore.optics import Pupil
from afsim import textures
from trials.clips import BLACK, Action, render_clip

SCENE = textures.dead_leaves(5, (300, 400))


def followed(action, frames, electrons=200):
    shot, truths = (
        None,
        list(render_clip(SCENE, Pupil().kernels, action, frames, (128, 192), electrons)),
    )
    for truth in truths:
        left, right = truth.views - np.float32(BLACK)
        frame, noise = Mean.of(cv2.merge([left, right])), Noise.of(left, right)
        shot = shot.followed_by(frame, noise) if shot else Shot.of(frame, noise)
    return shot, truths


@pytest.mark.parametrize("blur_px", [0.0, 14.0])
def test_shake_is_followed_to_a_fraction_of_a_pixel(blur_px):
    shot, (*_, before, now) = followed(Action(blur_px, shake_px=4), 4)
    grid = np.indices((128, 192), np.float32)[::-1].transpose(1, 2, 0).copy()
    true = cv2.transform(grid, (np.linalg.inv(before.to_scene) @ now.to_scene)[:2])
    assert np.median(np.linalg.norm(shot.motion.places - true, axis=2)) < 0.2
    assert np.median(shot.mean().frames) > 3.9


def test_a_subject_keeps_its_own_history_and_its_edge_has_none():
    shot, truths = followed(Action(6, subject_px=4, subject_blur_px=4), 4)
    cover, frames = truths[-1].subject, shot.mean().frames
    inside, around = (way(cover, np.ones((31, 31))) for way in (cv2.erode, cv2.dilate))
    assert np.median(frames[inside == 1]) > 3
    assert np.median(frames[around == 0]) > 3.9
    assert np.median(frames[(cover == 0) & (truths[-2].subject == 1)]) < 1.5


@pytest.mark.parametrize(("electrons", "blur_px"), [(30, 8), (200, 16)])
def test_the_noise_is_read_from_the_change_between_frames(electrons, blur_px):
    shot, _ = followed(Action(blur_px, shake_px=1), 3, electrons)
    level = shot.newest.light.mean(keepdims=True)
    assert shot.noise.variance(level).item() == pytest.approx(
        level.item() ** 2 / electrons, rel=0.35
    )


def test_texture_passes_less_for_noise_than_in_one_bright_frame():
    shot, truths = followed(Action(8, shake_px=1), 3, 1000)
    level = shot.newest.light.mean(keepdims=True)
    alone = Noise.of(*(truths[-1].views - np.float32(BLACK)))
    assert level**2 / 1000 < shot.noise.variance(level) < alone.variance(level) / 2


def test_old_frames_fade():
    assert followed(Action(8), 16)[0].mean().frames.max() == pytest.approx(MOST_FRAMES)


def means_of(offsets_px, blur_px):
    """Each frame's light is its offset."""
    means = []
    for offset in offsets_px:
        newest = Mean(np.full((2, 2, 2), offset, np.float32), np.ones((2, 2), np.float32), offset)
        means = with_newest(means, newest, np.array([blur_px]), unit=1)
    return means


@given(st.lists(st.floats(-3, 3), min_size=1, max_size=20), st.floats(-30, 30))
def test_means_stay_few_and_hold_the_blur_of_their_frames(offsets_px, blur_px):
    means = means_of(offsets_px, blur_px)
    assert 1 <= len(means) <= 2
    assert sum(mean.count for mean in means) <= len(offsets_px)
    for mean in means:
        assert mean.light[0, 0, 0] == pytest.approx(mean.offset_px, abs=0.02)


@pytest.mark.parametrize(("offsets_px", "kept"), [([-9, -6, -3, 0], -9), ([9, 6, 3, 0], 3)])
def test_the_sharpest_earlier_frame_is_kept(offsets_px, kept):
    assert [mean.offset_px for mean in means_of(offsets_px, 10.0)] == [0, kept]
