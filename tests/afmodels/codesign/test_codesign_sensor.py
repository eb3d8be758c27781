import numpy as np
import pytest

from afsim import SensorSpec
from afsim.sensor import Sensor

torch = pytest.importorskip("torch")

from afmodels.codesign.sensor import DifferentiableSensor  # noqa: E402

SHAPE, LEVELS = (96, 128), (256, 4095)


def build(kind=DifferentiableSensor, **spec):
    return kind(SensorSpec(**spec), SHAPE, LEVELS, np.random.default_rng(1))


def test_it_gives_the_simulators_values_with_or_without_gradients():
    electrons = torch.logspace(-1, 4, SHAPE[0] * SHAPE[1]).view(SHAPE)
    wanted = build(Sensor).read(electrons.numpy(), 20_000, 2)
    for given in (electrons, electrons.clone().requires_grad_()):
        np.testing.assert_array_equal(build().expose(given, 20_000, 2).detach(), wanted)


@pytest.mark.parametrize("mean_e", [8.0, 400.0])
def test_gradients_follow_the_mean_and_the_shot_noise(mean_e):
    sensor = build(hot_pixel_share=0, gain_spread=0, offset_spread_e=0)
    level = torch.tensor(mean_e, requires_grad=True)
    read_e = sensor.expose(level * torch.ones(SHAPE), 1000, 8) / sensor.dn_per_electron(8)
    for statistic in (read_e.mean(), read_e.var()):  # each grows by 1 with every electron
        (slope,) = torch.autograd.grad(statistic, level, retain_graph=True)
        assert slope == pytest.approx(1, rel=0.05)


def test_clipped_pixels_pass_no_gradient():
    electrons = torch.full(SHAPE, 1e5, requires_grad=True)
    build().expose(electrons, 1000, 1).sum().backward()
    assert not electrons.grad.any()


def test_the_emva1288_package_recovers_its_parameters(monkeypatch):
    monkeypatch.setattr(np, "asfarray", lambda values: np.asarray(values, float), raising=False)
    process = pytest.importorskip("emva1288.process")
    sensor = build(read_noise_e=4, offset_spread_e=2, gain_spread=0.01, hot_pixel_share=0)
    efficiency, exposure_ns = 0.6, 1e6

    def frames(photons, count):
        electrons = torch.full(SHAPE, efficiency * photons, requires_grad=True)
        raws = [sensor.expose(electrons, 1000, 1).detach().numpy() for _ in range(count)]
        return process.routines.get_int_imgs(raws)

    temporal = {
        photons: {name: np.sum(value) for name, value in frames(photons, 2).items()}
        for photons in np.linspace(0, 11_000, 56).tolist()
    }
    spatial = {photons: frames(photons, 50) for photons in (0.0, 5000.0)}
    measured = {"temporal": {exposure_ns: temporal}, "spatial": {exposure_ns: spatial}}
    data = process.Data1288(measured | {"height": SHAPE[0], "width": SHAPE[1]})
    found = process.Results1288(data.data)
    for value, wanted, within in [
        (found.K, sensor.dn_per_electron(1), 0.01),
        (found.QE, 100 * efficiency, 0.01),
        (found.sigma_d, 4, 0.03),
        (found.u_e_sat, 6000, 0.05),
        (found.DSNU1288, 2, 0.03),
        (found.PRNU1288, 1, 0.03),
    ]:
        assert value == pytest.approx(wanted, rel=within)
