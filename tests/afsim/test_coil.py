import numpy as np
import pytest

from afsim import CoilSpec
from afsim.coil import Coil

MS = 1_000_000
IDEAL = {"backlash_dioptres": 0, "first_frame_shortfall": 0, "ringing": 0}


def coil(**spec):
    return Coil(CoilSpec(**IDEAL | spec), 4.74, (-3, 18), start=0)


def visit(device, commands):
    landed = []
    for n, command in enumerate(commands):
        device.command(command, n * 1000 * MS)
        landed.append(device.expose((n * 1000 + 500) * MS, 1000).mean)
    return landed


def test_one_command_lands_apart_from_below_and_above():
    from_below, _, from_above = visit(coil(backlash_dioptres=0.3), [5, 8, 5])
    assert (from_below, from_above) == pytest.approx((4.85, 5.15))


def test_codes_offset_slope_and_stops():
    landed = visit(coil(offset_dioptres=0.5, slope=1.1), [1.01, 1.02, 99, -99])
    assert landed == pytest.approx([1.6, 0.5 + 1.1 * 33 / 32, 18, -3])


def test_the_first_frame_falls_short():
    assert visit(coil(first_frame_shortfall=0.04), [10, 10]) == pytest.approx([9.6, 9.984])


@pytest.mark.parametrize(("hertz", "sag"), [(75, 2.0), (100, 1.1), (150, 0.5)])
def test_gravity_sags_a_soft_spring_more(hertz, sag):
    assert visit(coil(resonance_hz=hertz, pitch_degrees=90), [0]) == pytest.approx([sag], abs=0.04)


def stepped():
    device = coil(ringing=1, resonance_hz=100, damping=0.1)
    device.command(5, 0)
    return device


def test_an_uncontrolled_step_rings_like_a_damped_spring():
    device = stepped()
    trace = np.array([device.expose(n * MS // 10, 1).mean for n in range(1, 700)]) / 5
    assert trace[0] < 0.01
    assert trace.argmax() + 1 == 50
    assert trace.max() - 1 == pytest.approx(np.exp(-np.pi * 0.1 / np.sqrt(0.99)), rel=0.01)
    assert np.abs(trace[520:] - 1).max() < 0.04


def test_an_exposure_sees_the_mean_and_spread_of_the_ringing():
    device = stepped()
    trace = [device.expose(10 * MS + n * MS // 100, 1).mean for n in range(800)]
    assert stepped().expose(10 * MS, 8000)[:2] == pytest.approx(
        (np.mean(trace), np.std(trace)), rel=0.01
    )
