import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from afcore import InputError, measure_phase
from afsim import textures

GRID = (3, 4)


def shifted_pair(shift_px, picture=None, noise=2.0, seed=0):
    """Views 256x192 of one picture, the right one moved by `shift_px`."""
    rng = np.random.default_rng(seed)
    picture = textures.clouds(seed, (192, 512), 0.25) if picture is None else picture
    ramp = np.exp(-1j * np.pi * np.fft.rfftfreq(512) * shift_px)
    views = (np.fft.irfft(np.fft.rfft(picture) * turn)[:, 128:384] for turn in (ramp.conj(), ramp))
    return [(300 * view + rng.normal(0, noise, view.shape)).astype(np.float32) for view in views]


@given(st.floats(-16, 16), st.integers(0, 20))
def test_finds_any_shift_to_a_fraction_of_a_pixel(shift, seed):
    phase = measure_phase(*shifted_pair(shift, seed=seed), GRID)
    assert np.median(phase.disparity) == pytest.approx(shift, abs=0.1)
    assert np.abs(phase.disparity - shift).max() < 0.25
    assert np.median(phase.confidence) > 0.7


def test_searches_as_far_as_it_is_asked():
    phase = measure_phase(*shifted_pair(-45), (2, 2), search_px=60)
    assert phase.disparity == pytest.approx(-45, abs=0.3)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32, np.float64, np.int32, ">u2"])
def test_every_type_and_stride_gives_the_same_answer(dtype):
    left, right = (np.clip(view / 3, 0, 255).round().astype(dtype) for view in shifted_pair(2.5))
    expected = measure_phase(left, right, GRID).disparity
    assert expected == pytest.approx(2.5, abs=0.15)
    interleaved = np.dstack([left, right]).reshape(192, 512)
    padded = np.pad(left, 9)[9:-9, 9:-9]
    padded.flags.writeable = False
    for pair in (
        (interleaved[:, ::2], interleaved[:, 1::2]),
        (padded, np.asfortranarray(right)),
        (left[::-1].copy()[::-1], right),
    ):
        assert np.array_equal(measure_phase(*pair, GRID).disparity, expected)


def test_vertical_split_is_the_transpose():
    left, right = shifted_pair(-3.3)
    turned = measure_phase(left.T.copy(), right.T.copy(), GRID[::-1], split="vertical")
    assert pytest.approx(measure_phase(left, right, GRID).disparity, abs=0.01) == turned.disparity.T


def test_imbalance_and_vignetting_do_not_move_it():
    left, right = shifted_pair(1.5)
    across = np.linspace(-1, 1, 256, dtype=np.float32)
    vignette = 1 - 0.5 * across**2
    phase = measure_phase(left * vignette * (1.25 - 0.15 * across), right * vignette * 0.7, GRID)
    assert phase.disparity == pytest.approx(1.5, abs=0.15)


@pytest.mark.parametrize("white_level", [None, 1023])
def test_clipped_highlights_and_hot_pixels_do_not_pull_it_to_zero(white_level):
    views = [np.clip(view / 4, 0, 1023).astype(np.uint16) for view in shifted_pair(6.0)]
    hot = np.random.default_rng(1).random(views[0].shape) < 0.003
    for view in views:
        view[hot] = 1023
        for x in range(32, 256, 64):
            cv2.circle(view, (x, 96), 10, 1023, cv2.FILLED)
    assert measure_phase(*views, GRID, white_level=white_level).disparity == pytest.approx(
        6, abs=0.3
    )


def test_print_on_burnt_out_paper_still_gives_a_lead():
    views = (np.minimum(view, 260) for view in shifted_pair(4.0))
    phase = measure_phase(*views, GRID)
    assert np.median(phase.disparity) == pytest.approx(4, abs=0.2)
    assert np.median(phase.confidence) > 0.1


@pytest.mark.parametrize("shift", [0, -5, 7, 9.5, -14])
@pytest.mark.parametrize("period", [4.7, 5.9, 7, 8, 10, 12.3, 14, 17, 20, 24])
def test_stripes_give_low_confidence_or_the_truth(period, shift):
    x = np.arange(256) + np.zeros((192, 1))
    noise = np.random.default_rng(0).normal(0, 2, (2, 192, 256))
    left, right = (300 + 150 * np.sin(2 * np.pi * (x - s) / period) for s in (0, shift))
    phase = measure_phase(left + noise[0], right + noise[1], GRID)
    assert (phase.confidence[np.abs(phase.disparity - shift) > 1] < 0.1).all()


@pytest.mark.parametrize("picture", [textures.bands(0, (192, 512)), np.ones((192, 512))])
def test_nothing_across_the_split_gives_no_confidence(picture):
    phase = measure_phase(*shifted_pair(3, picture), GRID)
    assert phase.confidence.max() < 0.1


def test_a_blank_tile_takes_its_guess_from_its_neighbours():
    left, right = shifted_pair(3)
    left[64:128, 40:152] = right[64:128, 40:152] = 300
    phase = measure_phase(left, right, GRID)
    assert phase.confidence[1, 1] == 0
    assert phase.disparity[1, 1] == pytest.approx(3, abs=0.7)


@given(
    st.tuples(st.integers(8, 40), st.integers(24, 70)).flatmap(
        lambda shape: arrays(np.float32, (2, *shape), elements=st.floats(width=32))
    ),
    st.integers(1, 2),
    st.integers(1, 6),
)
def test_any_pixels_give_finite_guesses(views, rows, columns):
    phase = measure_phase(*views, (rows, columns))
    assert phase.shape == (rows, columns)
    assert np.isfinite(phase.disparity).all()
    assert ((phase.confidence >= 0) & (phase.confidence <= 1)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"right": np.zeros((64, 65))}, "differ in shape"),
        ({"left": np.zeros((64, 64, 3))}, "2-D"),
        ({"left": [[1, 2]]}, "numpy array"),
        ({"grid": (0, 4)}, "grid rows"),
        ({"grid": (40, 40)}, "too fine"),
        ({"grid": 4}, "two numbers"),
        ({"split": "diagonal"}, "horizontal or vertical"),
        ({"search_px": float("nan")}, "search_px"),
    ],
)
def test_bad_input_is_named(change, message):
    arguments = {"left": np.zeros((64, 64)), "right": np.zeros((64, 64)), "grid": (2, 2)}
    with pytest.raises(InputError, match=message):
        measure_phase(**arguments | change)
