from dataclasses import replace

import numpy as np
import pytest

from afcore import Failure, State
from afcore.errors import InputError
from afsim import Output, Scene, SimulatedModule
from afsim.emulators.raspberry_pi import RaspberryPi
from aftools.rig.chart import draw_chart
from aftools.rig.diagnosis import diagnose
from aftools.rig.opening import open_bench
from aftools.rig.rig_file import read_rig
from aftools.rig.settings import (
    CollimatorSettings,
    LensSettings,
    LightSettings,
    Limits,
    Rig,
    SimSettings,
    TargetSettings,
)
from aftools.rig.simulated_units import FAULTS, production_unit
from aftools.rig.suite import TESTS, run_tests

SIM = read_rig("sim")
MODULE_TESTS = ["step_response", "hysteresis", "field_tilt", "phase_polarity", "phase_gain"]


def outcomes(rig, tests=(), **options):
    with open_bench(rig, **options) as bench:
        return {outcome.name: outcome for outcome in run_tests(bench, tests)}


def with_status(found, status):
    return {name for name, outcome in found.items() if outcome.status == status}


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_named_as_the_only_cause(fault):
    tests = [*MODULE_TESTS, "accuracy" if fault == "shifted-infinity" else "time_to_focus"]
    found = outcomes(replace(SIM, sim=SimSettings(seed=3, fault=fault)), tests)
    (cause,) = diagnose(list(found.values()))
    assert cause.code == fault and with_status(found, "failed") == {cause.test, *cause.effects}
    test = cause.test
    if fault == "tilted-sensor":  # one soft side shows in the regions' sweeps
        right, bottom = (metric.value for metric in found[test].findings.metrics[1:])
        assert (right, bottom) == pytest.approx((-0.4, -0.1), abs=0.03)


def test_limits_come_from_the_rig_and_every_focus_test_can_fail():
    tight = Limits(
        mtf50=0.9,
        focus_frames=1,
        repeatability_dioptres=0,
        accuracy_dioptres=0,
        low_light_dioptres=0,
        tracking_dioptres=0,
    )
    rig = replace(SIM, limits=tight, target=TargetSettings(distances_mm=(200, 400), tracking_s=1))
    tests = set(TESTS) - {*MODULE_TESTS, "hunting"}
    assert with_status(outcomes(rig, sorted(tests)), "failed") == tests


def test_hunting_fails_when_the_lens_cannot_rest():
    with open_bench(SIM) as bench:
        run = run_tests(bench, ["step_response", "hunting"])
        next(run)
        chart = bench.simulation.module.scene.layers[0].picture
        bench.simulation.module.scene = Scene.flat(chart, lambda time_s: 4 + int(time_s) % 2)
        assert next(run).status == "failed"


def test_a_dead_lens_fails_every_test():
    with open_bench(SIM) as bench:
        bench.simulation.lens.chips[0x0C].drive = lambda code: None
        assert {outcome.status for outcome in run_tests(bench)} == {"failed"}


def test_a_bench_without_a_stage_prompts_and_skips_what_it_cannot_do():
    asked = []
    rig = replace(
        SIM, stage=None, light=LightSettings(), target=TargetSettings(distances_mm=(250, 500))
    )
    spec = replace(production_unit(1), outputs=Output.IMAGE)
    tests = ["phase_gain", "low_light", "accuracy", "tracking"]
    found = outcomes(rig, tests, operator=asked.append, spec=spec)
    assert with_status(found, "passed") == {"accuracy"}
    assert with_status(found, "skipped") == {"phase_gain", "low_light", "tracking"}
    assert asked == [f"Put the chart {mm} mm from the sensor" for mm in (250, 500, 250)]


@pytest.mark.parametrize("driver", ["optotune", "scf4"])
def test_serial_lenses_focus_on_the_bench(driver):
    with open_bench(replace(SIM, lens=LensSettings(driver=driver, port="emulated"))) as bench:
        assert next(run_tests(bench, ["step_response"])).status == "passed"
        bench.place_at_mm(300)
        assert bench.focus(start=9).state is State.FOCUSED
        assert bench.mtf50() > 0.22 and abs(bench.simulation.module.defocus()) < 0.2


def test_a_collimator_shows_infinity_and_the_stage_returns_if_it_cannot_home():
    stage = replace(SIM.stage, travel_mm=(-200, 0), sensor_distance_mm=330, homing=False)
    rig = replace(
        SIM, stage=stage, collimator=CollimatorSettings(focal_length_mm=300, sensor_distance_mm=20)
    )
    with open_bench(rig) as bench:
        bench.place_at_mm(float("inf"))
        bench.settled_frame()
        assert bench.stage.position_mm() == -10
        assert bench.simulation.module.true_subject == pytest.approx(0, abs=1e-6)
        with pytest.raises(InputError, match="reaches only"):
            bench.place(11)
    assert bench.simulation.stage.position_mm() == 0


def test_the_lens_is_restored_after_its_supply_drops():
    with open_bench(SIM) as bench:
        bench.place_at_mm(200)
        bench.focus()
        bench.simulation.lens.chips[0x0C].power_cycle()
        assert not bench.mtf50() > 0.15
        bench.place_at_mm(200)
        assert bench.mtf50() > 0.22


def test_a_rig_opens_a_boards_own_camera_and_lens():
    module = SimulatedModule(Scene.flat(draw_chart((240, 320)), 4.0), production_unit(0))
    rig = Rig(target=TargetSettings(distances_mm=(250,)))
    options = {"host": RaspberryPi(module), "operator": lambda _: None}
    found = outcomes(rig, ["hysteresis", "repeatability"], **options)
    assert with_status(found, "passed") == set(found)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["camera-module-3", "camera-module-3-wide"])
def test_a_good_unit_of_a_built_in_model_passes_and_a_swapped_one_does_not(model):
    assert with_status(outcomes(SIM, MODULE_TESTS, profile=model), "passed") == set(MODULE_TESTS)
    swapped = replace(SIM, sim=SimSettings(fault="swapped-views"))
    assert with_status(outcomes(swapped, ["phase_polarity"], profile=model), "failed")


def test_a_failed_search_gives_its_reason():
    with open_bench(SIM) as bench:
        run = run_tests(bench, ["step_response", "time_to_focus"])
        next(run)
        bench.simulation.module.scene = Scene.flat(np.ones((8, 8)), 4.0)
        notes = next(run).findings.notes
    assert len(notes) == 8 and all(any(str(why) in note for why in Failure) for note in notes)
