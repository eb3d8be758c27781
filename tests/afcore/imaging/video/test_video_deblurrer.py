import tracemalloc

import numpy as np
import pytest

from afcore.errors import InputError
from afcore.imaging import DualPixelPair, MeasuredKernels, VideoDeblurrer, deblur
from afcore.optics import Pupil
from afsim import textures
from trials import clips
from trials.clips import ACTIONS, BLACK, SETTLED, WHITE, Action

SCENE, OTHER = (textures.dead_leaves(seed, (300, 400)) for seed in (3, 4))
KERNELS = Pupil().kernels
MEASURED = MeasuredKernels(*KERNELS(21.0))
SHAKE = Action(blur_px=12, shake_px=2)


def film(action=SHAKE, frames=9, scene=SCENE, shape=(128, 192), kernels=KERNELS):
    return list(clips.render_clip(scene, kernels, action, frames, shape))


def run(pairs, kernels=MEASURED):
    video = VideoDeblurrer(kernels)
    return [video.step(pair) for pair in pairs]


def raw(views, **options):
    return DualPixelPair(*views, **{"black_level": BLACK, "white_level": WHITE} | options)


def both_ways(shots, kernels=MEASURED):
    video = run((shot.pair() for shot in shots), kernels)[SETTLED:]
    return video, [deblur(shot.pair(), kernels) for shot in shots[SETTLED:]], shots[SETTLED:]


@pytest.mark.parametrize(
    ("action", "is_measured"), [("shake", True), ("lens leaving focus", True), ("shake", False)]
)
def test_it_gains_on_stills_with_half_their_flicker_under_pixel_4_kernels(
    data, action, is_measured
):
    kernels = clips.pixel4_kernels(data, 20)
    shots = film(ACTIONS[action], 10, shape=(192, 256), kernels=kernels)
    video, stills, shots = both_ways(
        shots, MeasuredKernels(*kernels(21.0)) if is_measured else None
    )
    assert clips.error_db(stills, shots) - clips.error_db(video, shots) > 1.5
    assert clips.flicker(video, shots) < 0.5 * clips.flicker(stills, shots)


def test_a_lens_that_passes_through_focus_still_gains():
    shots = film(Action(blur_px=12, lens_px=-1.5, shake_px=1), 13)
    video, stills, shots = both_ways(shots)
    for ours, still, shot in zip(video, stills, shots, strict=True):
        assert clips.error_db([ours], [shot]) < clips.error_db([still], [shot])


@pytest.mark.parametrize(
    ("blur_px", "electrons"), [(0, 200), (14, 5000)], ids=["resampling", "the kernels' error"]
)
def test_what_averaging_cannot_lessen_does_not_build_up(data, blur_px, electrons):
    scene = clips.photograph(data / "middlebury" / "Motorcycle" / "im0.png")
    kernels, action = clips.pixel4_kernels(data, 19), Action(blur_px, shake_px=2)
    shots = list(clips.render_clip(scene, kernels, action, 10, (128, 256), electrons))
    video, stills, shots = both_ways(shots, MeasuredKernels(*kernels(21.0)))
    assert clips.error_db(video, shots) < clips.error_db(stills, shots) - 0.3


def test_a_moving_subject_leaves_no_ghost():
    shots = film(ACTIONS["moving subject"], shape=(192, 256))
    video, stills, scored = both_ways(shots)
    assert clips.ghost_share(video, shots) < clips.ghost_share(stills, shots) + 0.05
    assert clips.error_db(video, scored) < clips.error_db(stills, scored) - 0.5


def test_the_first_frame_and_that_after_a_cut_are_stills():
    pairs = [shot.pair() for shot in film(frames=3) + film(frames=2, scene=OTHER)]
    video = VideoDeblurrer(MEASURED)
    results, cuts = zip(*((video.step(pair), video.was_cut) for pair in pairs), strict=True)
    assert cuts == (False, False, False, True, False)
    for number in (0, 3):
        np.testing.assert_allclose(results[number], deblur(pairs[number], MEASURED), atol=1e-4)
    np.testing.assert_allclose(results[4], run(pairs[3:])[1], atol=1e-5)


def test_a_repeated_frame_adds_nothing_and_results_are_the_callers_own():
    first, second = (shot.pair() for shot in film(frames=2))
    video, expected = VideoDeblurrer(MEASURED), run([first, second])
    for _ in range(3):
        result = video.step(first)
        np.testing.assert_allclose(result, expected[0], atol=1e-5)
        result[:] = 0
    np.testing.assert_allclose(video.step(second), expected[1], atol=1e-5)


def test_a_passing_highlight_does_not_dim_a_clip_without_a_white_level():
    views = [shot.views for shot in film(Action(blur_px=12), 3)]
    views[1][:, :4, :4] = 12_000
    levels = [sharp[32:].mean() for sharp in run(raw(one, white_level=None) for one in views)]
    assert levels == pytest.approx([levels[0]] * 3, rel=0.01)


def test_history_follows_a_change_of_exposure():
    shots = film(frames=6)
    dim = (BLACK + 0.7 * (shots[-1].views - BLACK)).astype(np.uint16)
    steady = run(shot.pair() for shot in shots)[-1]
    dimmed = run([*(shot.pair() for shot in shots[:-1]), raw(dim)])[-1] / 0.7
    assert clips.error_db([dimmed], shots[-1:]) < clips.error_db([steady], shots[-1:]) + 0.3


def test_a_vertical_split_gives_the_turned_result():
    views = [shot.views for shot in film(frames=3)]
    level = run(map(raw, views), None)[-1]
    upright = run((raw(one.swapaxes(1, 2), split="vertical") for one in views), None)[-1]
    assert np.abs(upright.T - level).mean() < 0.01 * level.mean()


def test_colour_noise_is_averaged_too():
    films = [clips.render_clip(SCENE, KERNELS, Action(12), 6, (96, 128), seed=n) for n in range(3)]
    pairs = [raw(np.stack([s.views for s in shots], -1)) for shots in zip(*films, strict=True)]
    ours, still = run(pairs)[-1], deblur(pairs[-1], MEASURED)
    assert ours.shape == (96, 128, 3)
    assert np.std(ours[..., 0] - ours[..., 2]) < 0.55 * np.std(still[..., 0] - still[..., 2])


@pytest.mark.parametrize("shape", [(32, 32), (33, 701), (401, 35)])
def test_any_size_works(shape):
    result = run(shot.pair() for shot in film(frames=3, shape=shape))[-1]
    assert (result.shape, result.dtype, np.isfinite(result).all()) == (shape, np.float32, True)


def test_memory_is_flat_while_the_lens_moves():
    video, held = VideoDeblurrer(MEASURED), []
    action = Action(blur_px=6, lens_px=0.4, shake_px=1)
    tracemalloc.start()
    for shot in clips.render_clip(SCENE, KERNELS, action, 30, (128, 128)):
        video.step(shot.pair())
        held.append(sum(t.size for t in tracemalloc.take_snapshot().traces if t.size > 60_000))
    tracemalloc.stop()
    assert max(held[20:]) <= max(held[5:15]) + 128 * 128 * 4


def test_another_size_is_refused_until_a_reset():
    video, other = VideoDeblurrer(MEASURED), film(frames=1, shape=(64, 64))[0].pair()
    video.step(film(frames=1)[0].pair())
    with pytest.raises(InputError, match=r"64x64 .* but the clip is 192x128"):
        video.step(other)
    with pytest.raises(InputError, match="takes a DualPixelPair"):
        video.step(np.zeros((64, 64)))
    video.reset()
    assert video.step(other).shape == (64, 64)
