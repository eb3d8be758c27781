import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afcore import InputError
from afcore.optics import Pupil


def moments(kernel):
    x = np.arange(len(kernel)) - len(kernel) // 2
    along = kernel.sum(axis=0)
    return along @ x, along @ x**2


@given(st.floats(-150, 150), st.floats(0.02, 0.41), st.floats(0, 0.8))
def test_disparity_is_linear_in_blur_of_any_size(blur, share, dip):
    left, right = Pupil(dip=dip).with_disparity_per_blur(share).kernels(blur)
    assert left.sum() == pytest.approx(1, abs=1e-4)
    assert left.min() > -1e-7
    np.testing.assert_allclose(left, right[:, ::-1], atol=1e-6)
    assert moments(right)[0] - moments(left)[0] == pytest.approx(share * blur, rel=3e-3, abs=1e-5)


@pytest.mark.parametrize("blur", [0, 0.3, 2, 30])
def test_both_views_add_up_to_a_disc_and_the_blur_in_focus(blur):
    whole = Pupil().kernels(blur).mean(axis=0)
    assert moments(whole)[1] == pytest.approx(blur**2 / 16 + 1 / 3, rel=5e-3)


def test_a_hard_split_gives_half_discs():
    assert Pupil(softness=0.001).disparity_per_blur == pytest.approx(4 / (3 * np.pi), rel=2e-3)


def test_off_axis_the_pupil_narrows_radially_and_the_views_stop_mirroring():
    left, right = Pupil().at(1, 0, 0.75, split_drift=0, cats_eye=0.5).kernels(20)
    assert moments(left + right)[1] < 0.8 * moments((left + right).T)[1]
    left, right = Pupil().at(1, 0, 0.75, split_drift=1, cats_eye=0).kernels(20)
    assert moments(right)[0] > 3 * abs(moments(left)[0])


@pytest.mark.parametrize(
    "call",
    [
        lambda: Pupil().with_disparity_per_blur(0.5),
        lambda: Pupil().kernels(float("nan")),
        lambda: Pupil().kernels(1e6),
        lambda: Pupil(softness=0),
    ],
)
def test_impossible_optics_are_refused(call):
    with pytest.raises(InputError):
        call()
