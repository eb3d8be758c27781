"""When the lens moves, how fast, and what an exposure sees of it."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afcore import InputError
from afsim import CoilSpec, ModuleSpec, Scene, SensorSpec, SimulatedModule, Timeline, textures
from afsim.coil import Coil, Exposed
from afsim.mixture import focus_mixture

MS = 1_000_000
IDEAL = CoilSpec(backlash_dioptres=0, first_frame_shortfall=0, ringing=0)
PICTURE = textures.dead_leaves(1)


def module(start=0, subject=5, shape=(16, 16), coil=IDEAL, light=1000, **spec):
    spec = ModuleSpec(shape=shape, coil=coil, **spec)
    return SimulatedModule(Scene.flat(PICTURE, subject), spec, start=start, light=light)


def step_response(unit, frames=5, to=10, wait_s=0):
    unit.camera.read()
    unit.clock.sleep(wait_s)
    unit.lens.move(to)
    return [unit.camera.read() and unit.true_focus for _ in range(frames)]


@pytest.mark.parametrize("exposure_us", [2000, 16_000, 33_333])
@pytest.mark.parametrize(
    ("latency", "seen"),
    [(1, [10, 10, 10]), (1.5, [5, 10, 10]), (2, [0, 10, 10]), (2.4, [0, 6, 10]), (3, [0, 0, 10])],
)
def test_the_fraction_of_a_latency_is_the_share_exposed_before_the_move(latency, seen, exposure_us):
    unit = module(extra_latency_frames=latency - 2, exposure_us=exposure_us)
    assert step_response(unit, 3, wait_s=0.01) == pytest.approx(seen)
    assert unit.profile.latency_frames == 2


def test_a_latency_under_one_frame_is_refused():
    with pytest.raises(InputError, match="at least one frame"):
        module(extra_latency_frames=-1.5)
    with pytest.raises(InputError, match="latency_frames"):
        module().latency_frames = 0.5


def test_a_move_in_mid_exposure_gives_the_sum_of_two_blurs_not_their_mean_focus():
    options = {"shape": (64, 64), "light": 1e6, "sensor": SensorSpec(full_well_e=4e6)}
    unit = module(3, extra_latency_frames=-0.5, **options)
    unit.camera.read()
    unit.lens.move(7)
    mixed = unit.camera.read().left.astype(float)
    far, sharp, near = (module(at, **options).camera.read().left.astype(float) for at in (3, 5, 7))
    assert (unit.defocus(), unit.mean_focus_error()) == pytest.approx((0, 2))
    assert np.abs(mixed - (far + near) / 2).mean() < 0.5
    assert np.abs(mixed - sharp).mean() > 10


@settings(max_examples=50)
@given(st.lists(st.floats(0, 12), min_size=1, max_size=40), st.floats(0, 12))
def test_a_mixture_keeps_the_light_and_the_mean_focus(path, subject):
    exposed = Exposed(float(np.mean(path)), float(np.std(path)), tuple(path))
    positions, shares = np.array(focus_mixture(exposed, [subject], 4.5)).T
    assert len(shares) <= 4
    assert (shares.sum(), positions @ shares) == pytest.approx((1, exposed.mean))


@pytest.mark.parametrize(
    ("frame_rate", "exposure_us", "latency", "seen"),
    [
        (30, 1000, 1.5, [0, 10, 10]),
        (20, 50_000, 2.313, [0, 6.87, 10]),
        (120, 1000, 2.998, [0, 0, 10]),
    ],
)
def test_on_a_pis_timeline_latency_follows_exposure_and_frame_rate(
    frame_rate, exposure_us, latency, seen
):
    unit = module(timeline=Timeline())
    unit.frame_rate, unit.exposure_us = frame_rate, exposure_us
    assert unit.latency_frames == pytest.approx(latency, abs=0.002)
    assert step_response(unit, 3) == pytest.approx(seen, abs=0.15)


def test_on_a_timeline_a_slow_program_delays_the_move_by_as_long():
    def second_frame(wait_s):
        return step_response(module(timeline=Timeline()), wait_s=wait_s)[1]

    assert second_frame(0) == 10
    assert second_frame(0.01) == pytest.approx(10 * (1 - (41.65 - 33.33) / 16), abs=0.15)


def test_some_commands_land_one_frame_late():
    unit = module(late_share=0.25)
    landed = [step_response(unit, 3, to).index(to) + 1 for to in [10, 0] * 100]
    assert set(landed) == {2, 3}
    assert landed.count(3) / 200 == pytest.approx(0.25, abs=0.07)


@pytest.mark.parametrize("frame_rate", [15, 30, 60])
def test_a_slow_coil_settles_in_time_not_in_frames(frame_rate):
    unit = module(coil=replace(IDEAL, time_constant_ms=40), frame_rate=frame_rate, exposure_us=10)
    left = 10 - np.array(step_response(unit, 4))
    assert left == pytest.approx(10 * np.exp(-np.arange(4) / frame_rate / 0.04), rel=1e-3)


def test_a_stepper_keeps_to_its_top_speed_and_stops_dead():
    unit = module(coil=replace(IDEAL, top_speed_dioptres_per_s=24))
    focus = step_response(unit, 8, to=4)
    assert focus[0] == 0 and focus[-2:] == [4, 4]
    assert np.diff(focus[1:6]) == pytest.approx([0.8] * 4)


def test_a_stepper_turns_back_from_where_it_has_got_to():
    coil = Coil(replace(IDEAL, top_speed_dioptres_per_s=10), 4.74, (-3, 18), start=0)
    coil.command(10, 0)
    coil.command(0, 300 * MS)
    assert coil.expose(400 * MS, 1).mean == pytest.approx(2, abs=1e-3)
