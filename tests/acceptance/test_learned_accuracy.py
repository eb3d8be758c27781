import numpy as np
import pytest

from afcore import AnccDefocus
from afmodels import MobileNetDefocus
from aftools.episodes import Pictures
from trials.accuracy import real, rendered


def test_the_baseline_gets_the_best_line():
    truth = np.linspace(-5, 5, 41)
    values = 3 - 0.5 * truth
    values[[3, 30]] += 4
    assert np.count_nonzero(rendered.errors_after_line(values, truth) > 1e-3) == 2


@pytest.mark.parametrize(("electrons", "share"), [(1000, 0.5), (5, 0.3)])
def test_error_and_sigma_on_held_out_photographs_and_kernels(data, electrons, share):
    profile, kernels = rendered.pixel_4_lens(data)
    pictures = Pictures.in_folder(data / "middlebury")
    frames, truth = zip(*rendered.patches(pictures, kernels, electrons, 600), strict=True)
    network = MobileNetDefocus(profile)
    defocus, sigma = np.array([network.estimate(frame, (1, 1)).whole for frame in frames]).T
    errors = abs(defocus - truth)
    assert errors.mean() < share * rendered.zncc_errors(frames, np.array(truth)).mean()
    assert 0.88 < np.mean(errors < 2 * sigma) < 0.995


@pytest.mark.parametrize(
    ("profile", "read"), [(real.CANON, real.canon_pairs), (real.PIXEL_4, real.pixel_4_pairs)]
)
def test_no_worse_than_ancc_on_real_pairs(data, profile, read):
    totals = np.zeros(2)
    for frame, truth in read(data, 128):
        known = np.isfinite(truth)
        for number, build in enumerate((MobileNetDefocus, AnccDefocus)):
            found = build(profile).estimate(frame, truth.shape).defocus
            totals[number] += rendered.errors_after_line(found[known], truth[known]).sum()
    assert totals[0] < totals[1]


@pytest.mark.parametrize("lens", [rendered.uncalibrated_lens, rendered.butterworth_lens])
def test_error_and_sigma_with_the_gain_off_by_up_to_30_percent(data, lens):
    (profile, kernels), pictures = lens(), Pictures.in_folder(data / "middlebury")
    frames, truth = zip(*rendered.patches(pictures, kernels, 1000, 600), strict=True)
    network = MobileNetDefocus(profile)
    defocus, sigma = np.array([network.estimate(frame, (1, 1)).whole for frame in frames]).T
    errors = abs(defocus - truth)
    assert errors.mean() < 0.35 * rendered.zncc_errors(frames, np.array(truth)).mean()
    assert 0.9 < np.mean(errors < 2 * sigma) < 0.97


@pytest.mark.parametrize("tile_px", [128, 64])
def test_sigma_covers_the_errors_on_the_real_canon(data, tile_px):
    network, scores = MobileNetDefocus(real.CANON), []
    for frame, truth in real.canon_pairs(data, tile_px):
        found = network.estimate(frame, truth.shape)
        answered = np.isfinite(truth + found.sigma)
        scores.extend((abs(found.defocus - truth) / found.sigma)[answered])
    assert 0.9 < np.mean(np.less(scores, 2)) < 0.97
