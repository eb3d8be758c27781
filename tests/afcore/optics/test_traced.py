from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afcore import CameraProfile
from afcore.errors import InputError
from afcore.optics import TracedSpread, point_spread

STORED = Path(__file__).parents[2] / "fixtures" / "profile-traced-v1.toml"
PROFILE = CameraProfile.load(STORED)
places = st.floats(-1, 1)


def centroids(kernels):
    return kernels.sum(axis=1) @ (np.arange(kernels.shape[1]) - kernels.shape[1] // 2)


def test_the_version_1_table_gives_the_gain_that_was_stored_with_it():
    near, far = (point_spread(PROFILE).kernels(d * PROFILE.blur_px_per_dioptre) for d in (3, -3))
    gain = (np.diff(centroids(near)) - np.diff(centroids(far))) / 6
    assert gain == pytest.approx(PROFILE.disparity_per_dioptre, rel=0.03)


@given(places, places, st.floats(-80, 80), st.booleans())
def test_kernels_are_centred_whole_and_mirror_across_the_frame(x, y, blur_px, in_focus_blur):
    spread = TracedSpread(PROFILE, x, y)
    kernels = spread.kernels(blur_px, in_focus_blur=in_focus_blur)
    assert kernels.shape == (2, *[2 * spread.reach_px(blur_px) + 1] * 2) and kernels.min() >= 0
    assert kernels.sum(axis=(1, 2)) == pytest.approx(1, abs=1e-5)
    left, right = centroids(kernels)
    expected = spread.offset_px + spread.disparity_per_blur * blur_px
    assert (left + right, right - left) == pytest.approx((0, expected), rel=0.04, abs=0.04)
    mirrored = TracedSpread(PROFILE, -x, y).kernels(blur_px, in_focus_blur=in_focus_blur)
    assert np.abs(mirrored[::-1, :, ::-1] - kernels).sum() < 0.1


def test_binning_halves_the_kernels_and_refocusing_removes_the_offset():
    whole, binned = (TracedSpread(replace(PROFILE, pixel_pitch_um=p), 1, 1) for p in (4, 8))
    assert binned.offset_px == pytest.approx(whole.offset_px / 2) != 0
    assert np.diff(centroids(whole.refocused().kernels(0))) == pytest.approx(0, abs=0.01)


def test_a_profile_without_a_table_gets_the_pupil_with_its_gain():
    modelled = replace(PROFILE, traced=None, disparity_per_dioptre=-1, gain_map=((0.5, 1, 0.5),))
    for x, gain in ((0, 1), (1, 0.5)):
        share = point_spread(modelled, x).disparity_per_blur
        assert share * modelled.blur_px_per_dioptre == pytest.approx(gain, rel=1e-3)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("[traced]\nversion = 1", "[traced]\nversion = 2", "upgrade afcore"),
        ('rays = "', 'rays = "AAAA', "damaged"),
        ('rays = "', 'rays = "é', "damaged"),
        ("rings = 7", "", "traced.rings is missing"),
        ("rings = 7", "rings = 7\nring = 4", "traced.ring'"),
        ("sensor_mm = [4.0, 3.0]", "sensor_mm = 4", "traced.sensor_mm"),
        ("f_number = ", "f_number = 1", "was traced at"),
    ],
)
def test_a_damaged_or_contradicted_table_is_refused(tmp_path, old, new, named):
    (tmp_path / "bad.toml").write_text(STORED.read_text().replace(old, new, 1), encoding="utf-8")
    with pytest.raises(InputError, match=named):
        CameraProfile.load(tmp_path / "bad.toml")
