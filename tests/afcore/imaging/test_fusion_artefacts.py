"""What a photographer would see at once: mottling, patchwork, rings and streaks."""

import cv2
import numpy as np
import pytest
import tifffile

from afcore.imaging.fusion import fuse
from afcore.imaging.fusion.seam import cut
from afsim import textures
from afsim.focal_stacks import Surface, render_stack

SHAPE = (240, 320)
SKY, GROUND = np.s_[10:90, 15:-15], np.s_[170:, :]


def band(picture):
    picture = picture.astype(np.float32)
    return cv2.GaussianBlur(picture, (0, 0), 1) - cv2.GaussianBlur(picture, (0, 0), 4)


def under_a_passing_cloud(slope, count, dimming):
    rows, frames = np.arange(SHAPE[0])[:, None], []
    sky = 150 + 30 * np.cos(np.arange(SHAPE[1]) / 70)
    for number, frame in enumerate(slope(count).frames):
        light = sky * (1 - dimming * (number == 1) * np.clip((150 - rows) / 60, 0, 1))
        light += np.random.default_rng(number).normal(0, 1.5, SHAPE)
        pixels = np.where(rows < 155, light, frame).astype(np.uint8)
        encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
        frames.append(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE))
    return frames


@pytest.mark.parametrize("count", [2, 3, 7])
@pytest.mark.parametrize("dimming", [0.3, 0.05, -0.15])
def test_a_smooth_ground_that_changes_stays_smooth(slope, count, dimming):
    frames = under_a_passing_cloud(slope, count, dimming)
    worst = max(band(frame)[SKY].std() for frame in frames)
    assert band(fuse(frames).picture)[SKY].std() < 1.5 * worst


def test_a_shadow_is_not_taken_for_a_change_of_exposure(slope, rms):
    shaded, even = (fuse(under_a_passing_cloud(slope, 3, share)).picture for share in (0.3, 0))
    assert rms(shaded, even, GROUND) < 1


@pytest.mark.parametrize("count", [2, 15])
def test_solid_discs_of_light_stay_solid(count):
    light, centres = np.full(SHAPE, 0.05, np.float32), {(70, 70): 8, (200, 80): 14, (150, 170): 22}
    for centre, radius in centres.items():
        cv2.circle(light, centre, radius, 0.5, cv2.FILLED)
    stack = render_stack([Surface(light, 0.0)], count, 70, noise=1)
    inside = cv2.erode((light > 0.1).astype(np.uint8), np.ones((3, 3))) > 0
    assert np.abs(fuse(stack.frames, align=False).picture - stack.truth(0))[inside].max() < 6


@pytest.mark.parametrize("count", [2, 4])
def test_light_paper_between_print_is_not_taken_for_blurred_highlights(count, rms):
    ink = np.zeros(SHAPE, np.uint8)
    for line in range(18, SHAPE[0], 22):
        cv2.putText(ink, "oboe 8096 depot bag and pod", (line % 7, line), 0, 0.75, 1, 2)
    stack = render_stack(
        [Surface(np.float32(0.8) - np.float32(0.77) * ink, 0.0)], count, 9, noise=1
    )
    assert rms(fuse(stack.frames).picture, stack.frames[0]) < 1


def test_real_brightfield_cells_come_from_the_pages_with_detail(data):
    pages = tifffile.imread(data / "sweeps" / "brightfield.tif")
    fused = fuse(pages)
    assert not any(placement.is_moved for placement in fused.placements)
    correlations = [np.corrcoef(fused.picture.ravel(), page.ravel())[0, 1] for page in pages]
    assert 12 <= np.argmax(correlations) <= 21 and max(correlations) > 0.8


def breathing_over_plain_ground(count=8):
    light = np.full((300, 400), 0.2, np.float32)
    light[70:230, 120:280] = 0.3 * textures.dead_leaves(5, (160, 160))
    return render_stack([Surface(light, 0.4)], count, 10, breathing=0.07, noise=1)


@pytest.mark.parametrize("method", ["select", "pyramid"])
@pytest.mark.parametrize("channels", [1, 3])
def test_hot_pixels_and_dust_leave_no_streaks(method, channels):
    stack = breathing_over_plain_ground()
    hot, dust = np.zeros((300, 400)), np.ones((300, 400), np.float32)
    hot[[30, 150, 270], [31, 20, 40]] = 110, 30, -90
    hot[20:22, 300:302] = 80
    for y, radius, share in ((40, 2, 0.4), (130, 4, 0.9), (255, 7, 0.6)):
        cv2.circle(dust, (365, y), radius, share, cv2.FILLED)
    dust = cv2.GaussianBlur(dust, (0, 0), 1)
    frames = [np.squeeze(np.dstack([f * dust + hot] * channels)).astype("u1") for f in stack.frames]
    before = [frame.copy() for frame in frames]
    fused = fuse(frames, method=method)
    errors = np.atleast_3d(fused.picture)[..., 0] - stack.truth(fused.reference)
    errors[40:260, 90:310] = 0
    assert fused.placements[0].matrix[0, 0] == pytest.approx(1 / 1.07, abs=0.004)
    assert np.abs(errors).max() < 7
    assert all(map(np.array_equal, frames, before))


def test_a_hot_pixel_that_hardly_moves_stays_one_dot():
    light = 0.3 * textures.dead_leaves(5, (300, 400))
    light[110:190, 200:280] = 0.1
    frames = render_stack([Surface(light, 0.4)], 8, 10, breathing=0.09, noise=1).frames
    for frame in frames:
        frame[150, 245] = 250
    marked = np.argwhere(fuse(frames).picture[130:170, 225:270] > 110)
    assert len(marked) and np.ptp(marked, axis=0).max() <= 1


def test_specks_of_the_scene_are_kept(rms):
    light = np.full((300, 400), 0.2, np.float32)
    for number, centre in enumerate(np.random.default_rng(1).integers(20, 280, (60, 2)).tolist()):
        cv2.circle(light, centre, number % 4, (0.01, 0.9)[number % 3 == 0], cv2.FILLED)
    stack = render_stack([Surface(light, 0.5)], 5, 2, breathing=0.03, noise=1)
    fused = fuse(stack.frames)
    truth = stack.truth(fused.reference)
    assert np.abs(cv2.blur(fused.picture - truth, (3, 3))).max() < 12


def test_the_cut_keeps_an_island_only_if_it_is_worth_its_seam():
    lead = np.full((64, 96), -0.2, np.float32)
    lead[20:30, 20:30], lead[20:30, 60:70] = 0.2, 1.0  # 20 and 100, for a seam of 40
    label = cut(lead, np.ones_like(lead))
    assert not label[:, :45].any() and label[21:29, 61:69].all()


def test_the_cut_runs_where_the_frames_agree():
    lead, seam_cost = np.zeros((64, 96), np.float32), np.ones((64, 96), np.float32)
    lead[:, :32], lead[:, 64:], seam_cost[:, 40:43] = 0.3, -0.3, 0.05
    label = cut(lead, seam_cost)
    assert label[:, :40].all() and not label[:, 43:].any()
