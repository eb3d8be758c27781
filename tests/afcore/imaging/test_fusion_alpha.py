import cv2
import numpy as np
import pytest

from afcore.imaging.fusion import fuse

pytestmark = pytest.mark.parametrize("method", ["select", "pyramid"])


def with_alpha(frame, alpha, hidden=0):
    pixels = np.dstack([frame, alpha]).astype(frame.dtype)
    pixels[alpha == 0, :-1] = hidden
    return pixels


def disc(shape):
    return cv2.circle(np.zeros(shape[:2], np.uint8), (150, 120), 90, 255, cv2.FILLED)


@pytest.mark.parametrize(("kind", "full"), [("uint8", 255), ("uint16", 65535), ("float32", 1)])
def test_a_transparent_border_comes_from_the_frames_that_reach_it(still, method, kind, full):
    frames = []
    for number, frame in enumerate(still.frames):
        plain, alpha = frame.astype(kind), np.full(frame.shape, full)
        plain[:, 250:] = 160
        alpha[:, 320 - 7 * number :] = 0
        frames.append(with_alpha(plain, alpha))
    picture = fuse(frames, method=method).picture
    assert (picture[..., 1] == full).all()
    assert np.abs(picture[:, 285:, 0] - 160.0).max() <= 2


@pytest.mark.parametrize("colour", [False, True])
def test_a_matte_is_kept_and_is_sharp_up_to_its_edge(slope, rms, method, colour):
    stack = slope(colour=colour)
    matte, truth = disc(stack.frames[0].shape), np.atleast_3d(stack.truth(0))
    picture = fuse([with_alpha(frame, matte) for frame in stack.frames], method=method).picture
    whole = np.atleast_3d(fuse(stack.frames, method=method).picture)
    rim = matte > cv2.erode(matte, np.ones((9, 9)))
    assert np.array_equal(picture[..., -1], matte)
    assert rms(picture[..., :-1], truth, matte > 0) < 1.15 * rms(whole, truth, matte > 0)
    assert rms(picture[..., :-1], truth, rim) < 1.7 * rms(whole, truth, rim)


def test_what_lies_under_transparent_pixels_changes_nothing(slope, method):
    frames = [frame.astype(np.float32) for frame in slope(breathing=0.04).frames]
    matte = disc(frames[0].shape) / 255
    black, undefined = (
        fuse([with_alpha(frame, matte, hidden) for frame in frames], method=method, depth=True)
        for hidden in (0, np.nan)
    )
    assert any(placement.is_moved for placement in black.placements)
    assert np.array_equal(black.picture, undefined.picture)
    assert np.array_equal(black.depth, undefined.depth)


def test_a_pixel_that_one_frame_alone_shows_is_kept(method):
    lone = np.zeros((40, 40), np.uint8)
    lone[21, 13] = 200
    frames = [with_alpha(np.full_like(lone, 90), alpha) for alpha in (lone, 0 * lone)]
    picture = fuse(frames, method=method).picture
    assert picture[21, 13].tolist() == [90, 200] and np.count_nonzero(picture) == 2


def test_opaque_frames_fuse_as_they_do_without_alpha(slope, method):
    frames = slope(colour=True, breathing=0.03).frames
    opaque = [with_alpha(frame, np.full(frame.shape[:2], 255)) for frame in frames]
    picture, expected = (fuse(each, method=method).picture for each in (opaque, frames))
    assert (picture[..., 3] == 255).all()
    assert np.abs(picture[..., :3] - expected.astype(int)).max() <= 1
