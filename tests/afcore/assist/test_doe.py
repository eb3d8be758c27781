from zipfile import ZipFile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from afcore import InputError
from afcore.assist import Doe, StereoDepth, StereoRig
from afcore.imaging.disparity import DepthMap
from afcore.io.does import read_doe, write_doe
from afcore.profile import CameraProfile
from afcore.window import Window
from afmodels.assist.dual_pixel import fit_prior
from afmodels.assist.materials import refractive_index

RIG = StereoRig()


def grating(side, period):
    return Doe.from_phase(np.tile(2 * np.pi * np.arange(side) / period, (side, 1)))


@given(arrays(float, (8, 8), elements=st.floats(-50, 50)))
def test_any_phase_keeps_its_light_and_moves_by_at_most_half_a_level(phase):
    doe = Doe.from_phase(phase)
    assert doe.far_field().sum() == pytest.approx(1)
    assert np.abs(np.angle(np.exp(1j * (doe.phase - phase)))).max() <= np.pi / 16 + 1e-9


def test_a_blazed_grating_throws_one_spot_where_the_grating_equation_says():
    doe = grating(64, 16)
    assert doe.far_field()[32, 36] == pytest.approx(1)
    pattern = doe.pattern(RIG)
    column = np.average(np.arange(640), weights=pattern.sum(0)) - 319.5
    assert column == pytest.approx(RIG.focal_px * 0.85 / (16 * RIG.doe_pitch_um), abs=0.02)
    assert pattern.mean() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("name", "nm", "index"),
    [("Fused Silica", 850, 1.4525), ("BK7", 587.6, 1.5168), ("pmma", 589, 1.4906), ("1.7", 9, 1.7)],
)
def test_materials_have_their_published_index(name, nm, index):
    assert refractive_index(name, nm) == pytest.approx(index, abs=2e-4)


def test_a_doe_comes_back_from_its_file_and_a_damaged_one_is_named(tmp_path):
    doe, path = grating(16, 8), tmp_path / "doe.npz"
    write_doe(path, doe, 1000, 1.5)
    assert np.array_equal(read_doe(path).levels, doe.levels)
    assert np.load(path)["height_um"][0, 4] == pytest.approx(1.0)  # half a wave
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match=r"cannot read .*doe\.npz"):
        read_doe(path)
    np.savez(path, phase=np.ones((3, 4)))
    with pytest.raises(InputError, match="square"):
        read_doe(path)


@pytest.mark.parametrize("side", [1, 2049])
def test_a_doe_of_an_absurd_size_is_refused(side):
    with pytest.raises(InputError, match="side must be from 8 to 2048"):
        Doe.from_phase(np.broadcast_to(0.0, (side, side)))


def test_metres_and_ranges_leave_out_what_is_not_valid():
    disparity, sigma = np.full((2, 8, 16), [[[RIG.disparity_per_dioptre / 2]], [[0.2]]])
    sigma[:, 8:] = 5
    found = StereoDepth(disparity, sigma)
    assert found.metres(RIG)[:, :8] == pytest.approx(2)
    assert np.isnan(found.metres(RIG)[:, 8:]).all()
    ranges = found.range(RIG, (1, 2), Window(0.25, 0, 0.5, 1))
    assert ranges.dioptres[0, 0] == pytest.approx(0.5)
    assert 0.2 < ranges.sigma[0, 0] * RIG.disparity_per_dioptre < 0.3
    assert np.isinf(ranges.sigma[0, 1])


def test_the_affine_fit_survives_outliers_and_declines_a_flat_scene():
    rng = np.random.default_rng(0)
    truth = np.tile(np.linspace(10, 40, 96, dtype=np.float32), (64, 1))
    theirs = 2 - 0.1 * truth + rng.normal(0, 0.05, truth.shape)
    dual_pixel = DepthMap(theirs.astype(np.float32), np.ones_like(truth), CameraProfile())
    ours = np.where(rng.random(truth.shape) < 0.15, rng.uniform(0, 90, truth.shape), truth)
    prior = fit_prior(dual_pixel, StereoDepth(ours, np.zeros_like(truth)))
    assert np.abs(prior.disparity - truth).mean() < 0.5
    assert fit_prior(dual_pixel, StereoDepth(0 * truth + 9, 0 * truth)) is None
    with pytest.raises(InputError, match="same field"):
        fit_prior(dual_pixel, StereoDepth(truth.T, truth.T))


def test_a_phase_that_is_not_real_numbers_is_refused(tmp_path):
    np.savez(tmp_path / "complex.npz", phase=np.ones((8, 8), complex))
    with ZipFile(tmp_path / "text.npz", "w") as archive:
        archive.writestr("phase.npy", b"hello")
    for name in ("complex.npz", "text.npz"):
        with pytest.raises(InputError, match="not real numbers"):
            read_doe(tmp_path / name)
