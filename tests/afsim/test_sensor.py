import numpy as np
import pytest
from scipy import stats

from afsim import SensorSpec
from afsim.sensor import Sensor

SHAPE = (300, 400)
CLEAN = {"gain_spread": 0, "offset_spread_e": 0, "hot_pixel_share": 0, "dark_e_per_s": 0}


def sensor(**spec):
    return Sensor(SensorSpec(**spec), SHAPE, (256, 4095), np.random.default_rng(1))


def flat(device, electrons, exposure_us=1000, gain=1):
    raw = device.read(np.full(SHAPE, electrons, np.float32), exposure_us, gain)
    return raw - 256.0


def test_photon_transfer_recovers_gain_read_noise_and_response_spread():
    device = sensor(read_noise_e=3, hot_pixel_share=0)
    pairs = [(flat(device, e), flat(device, e)) for e in (0, 100, 500, 1500, 3000)]
    means = [np.mean(pair) for pair in pairs]
    temporal = [np.var(a - b) / 2 for a, b in pairs]
    system_gain = np.polyfit(means, temporal, 1)[0]
    assert system_gain == pytest.approx(device.dn_per_electron(1), rel=0.02)
    assert np.sqrt(temporal[0] - 1 / 12) / system_gain == pytest.approx(3, rel=0.03)
    fixed = np.sqrt(np.var(pairs[-1][0]) - temporal[-1]) / means[-1]
    assert fixed == pytest.approx(0.007, rel=0.05)


@pytest.mark.parametrize("electrons", [0.3, 5, 15.9])
def test_dim_light_is_counted_in_whole_electrons(electrons):
    counts = flat(sensor(read_noise_e=0, full_well_e=4095 - 256, **CLEAN), electrons).astype(int)
    shares = np.bincount(counts.ravel()) / counts.size
    np.testing.assert_allclose(shares, stats.poisson.pmf(range(len(shares)), electrons), atol=4e-3)


def test_brighter_light_keeps_the_poisson_skew_and_neighbours_are_independent():
    counts = flat(sensor(read_noise_e=0, **CLEAN), 20, gain=16).ravel()
    assert stats.skew(counts) == pytest.approx(20**-0.5, abs=0.03)
    assert abs(np.corrcoef(*counts.reshape(2, -1))[0, 1]) < 0.02


def test_dark_current_doubles_with_temperature():
    dark = [flat(sensor(temperature_c=c, hot_pixel_share=0), 0, 10e6).mean() for c in (25, 32)]
    assert dark[1] / dark[0] == pytest.approx(2, rel=0.01)


def test_hot_pixels_stay_put_and_highlights_clip():
    device = sensor(hot_pixel_share=1e-3)
    first, second = (flat(device, 0) > 40 for _ in range(2))
    assert 80 < first.sum() < 160 and (first == second).all()
    assert (flat(device, 1e6) == 4095 - 256).all()
