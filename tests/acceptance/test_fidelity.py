import numpy as np

from trials.fidelity import canon, pixel4


def test_the_soft_split_reproduces_the_pixel_4s_kernels_and_a_hard_one_does_not(data):
    measured = pixel4.read_kernels(data)
    field, hard = pixel4.fit_field(measured), pixel4.fit_half_discs(measured)
    assert field.overlap > 0.85 > hard.overlap
    assert field.disparity_error_px < 0.2 and hard.disparity_error_px > 2


def test_the_simulator_predicts_the_canons_disparities_on_tiles_it_was_not_fitted_to(data):
    flats = [canon.Flat(data, distance) for distance in canon.DISTANCES_MM]
    fitted = np.indices(canon.GRID).sum(axis=0) % 2 == 0
    lens = canon.fit_lens(flats, fitted)
    for flat in flats:
        error = np.abs(flat.simulated_px(lens) - flat.real_px)[~fitted].mean()
        assert error < 0.12 * np.abs(flat.real_px).mean()
