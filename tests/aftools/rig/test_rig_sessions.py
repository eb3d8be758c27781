import json
import os
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from afcore import CameraProfile, State
from afcore.calibration import Evidence, calibrate, gather
from afcore.errors import DeviceError
from afsim import CoilSpec, Scene, textures
from aftools.rig.bench import Bench
from aftools.rig.calibrating import Job
from aftools.rig.opening import open_bench
from aftools.rig.rig_file import read_rig
from aftools.rig.session import Options, run_session
from aftools.rig.settings import LightSettings, TargetSettings
from aftools.rig.simulated_units import production_unit
from aftools.rig.suite import TESTS

SIM = read_rig("sim")


def test_hil_passes_a_good_module_and_files_results_under_its_serial(afcore_command, tmp_path):
    serial = '../<b>&"7\x01'
    done = afcore_command(
        "hil", "--rig", "sim", "--junit", "out/j.xml", "--serial", serial, "--json"
    )
    assert done.returncode == 0, done.stderr
    assert [test["status"] for test in json.loads(done.stdout)["tests"]] == ["passed"] * len(TESTS)
    suite = ElementTree.parse(tmp_path / "out" / "j.xml").find("testsuite")
    assert (suite.get("name"), suite.get("failures")) == ('../<b>&"7\ufffd', "0")
    assert [case.get("name") for case in suite.iter("testcase")] == list(TESTS)
    (page,) = (tmp_path / "hil-results").glob("_.__b___7_/*/report.html")
    assert page.read_text().count("<img") == len(TESTS) and "<b>&" not in page.read_text()


def test_hil_exits_1_for_a_bad_module_and_2_for_a_missing_device(afcore_command, tmp_path):
    text = SIM.path.read_text()
    (tmp_path / "bad.toml").write_text(text + '[sim]\nfault = "extra-latency"\n')
    done = afcore_command("hil", "--rig", "bad.toml", "--test", "step-response")
    assert done.returncode == 1 and "latency 3 frames, expected 2" in done.stdout
    done = afcore_command("hil", "--rig", "bad.toml", "--junit", "bad.toml")
    assert done.returncode == 2 and "the input" in done.stderr
    (tmp_path / "gone.toml").write_text(f'[camera]\nsource = "{tmp_path}/video0"\n')
    done = afcore_command("hil", "--rig", "gone.toml")
    assert done.returncode == 2 and done.stderr.count("\n") == 1


def unplug(bench):
    bench.simulation.lens.unplug()


def hit_a_switch(bench):
    bench.simulation.stage.switch_mm = bench.simulation.stage.position_mm() + 1


def interrupt(bench):
    bench.stage.start_move(0, 1)
    raise KeyboardInterrupt


@pytest.fixture
def mishap(monkeypatch):
    """Have something happen just before the chart first leaves its reference distance."""
    benches, place = [], Bench.place

    def arrange(action):
        def placing(bench, dioptres):
            if dioptres != bench.subjects[2] and not benches:
                benches.append(bench)
                action(bench)
            place(bench, dioptres)

        monkeypatch.setattr(Bench, "place", placing)
        return benches

    return arrange


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (unplug, DeviceError, "unplugged"),
        (hit_a_switch, DeviceError, "limit switch"),
        (interrupt, KeyboardInterrupt, "interrupted"),
    ],
)
def test_a_mishap_stops_the_stage_and_keeps_the_results(mishap, tmp_path, action, error, message):
    benches = mishap(action)
    with pytest.raises(error):
        run_session(SIM, Options(tests=["step_response", "accuracy", "tracking"], folder=tmp_path))
    assert not benches[0].simulation.stage.is_moving
    (junit,) = tmp_path.glob("SIM-0000/*/junit.xml")
    done, *_, broken, unreached = ElementTree.parse(junit).iter("testcase")
    assert [child.tag for child in done] == ["properties"]
    assert message in broken.find("error").get("message")
    assert unreached.find("skipped") is not None
    assert "INCOMPLETE" in junit.with_name("report.html").read_text()


def test_an_interrupted_calibration_keeps_its_fits_beside_the_old_profile(mishap, tmp_path):
    mishap(interrupt)
    (tmp_path / "unit.toml").write_text("# the earlier calibration")
    with pytest.raises(KeyboardInterrupt):
        Job(tmp_path / "unit.toml", tmp_path / "unit.html").on_bench(SIM)
    assert (tmp_path / "unit.toml").read_text() == "# the earlier calibration"
    partial = CameraProfile.load(tmp_path / "unit.partial.toml")
    assert "latency_frames" in partial.uncertainty and "code_map" in partial.unmeasured


def calibrated(rig, spec, **options):
    with open_bench(rig, spec=spec, **options) as bench:
        evidence = Evidence()
        gather(evidence, bench.camera, bench.lens, bench.profile, bench)
    return calibrate(evidence, bench.profile).profile, bench.simulation.module


def test_infinity_at_4_dioptres_and_backlash_are_calibrated_away_for_good(tmp_path):
    spec = replace(production_unit(2), coil=CoilSpec(offset_dioptres=-4, backlash_dioptres=0.2))
    profile, _ = calibrated(SIM, spec)
    assert profile.infinity_dioptres == pytest.approx(4, abs=0.05)
    profile.save(tmp_path / "unit.toml")
    rng, landed = np.random.default_rng(0), []
    with open_bench(SIM, str(tmp_path / "unit.toml"), spec=spec) as bench:
        module = bench.simulation.module
        for subject, start in zip(rng.uniform(2, 5.5, 15), rng.uniform(1.5, 6, 15), strict=True):
            module.scene = Scene.flat(textures.still_life(rng), subject)
            bench.probe.settle_at(start)
            loop = bench.loop()
            loop.send("trigger")
            loop.step()
            bench.settled_frame()
            landed.append(abs(module.defocus()) < 0.2)
        assert np.mean(landed) >= 0.8
        for start in (0, 7.5):  # from either side of the backlash
            assert bench.focus(start).state is State.FOCUSED
            bench.settled_frame()
            assert abs(module.defocus()) < 0.2


def test_a_hand_held_chart_at_no_stated_distance_gives_all_but_the_map():
    rig = replace(SIM, stage=None, light=LightSettings(), target=TargetSettings(distances_mm=()))
    asked = []
    profile, module = calibrated(rig, production_unit(4, "wrong-gain"), operator=asked.append)
    assert len(asked) == 1
    true_gain = module.true_gain * module.spec.coil.slope  # the scale stays nominal
    assert profile.disparity_per_dioptre == pytest.approx(true_gain, rel=0.03)
    assert set(profile.unmeasured) == {"infinity_dioptres", "code_map", "read_noise"}


def test_calibrate_reads_real_planes_and_refuses_a_sweep_without_positions(
    afcore_command, data, tmp_path
):
    done = afcore_command("calibrate", data / "canon-r6" / "flat", "--focused-at", "1m", "--json")
    summary = json.loads(done.stdout)
    assert summary["measured"]["disparity_per_dioptre"]["sigma"] < 0.05
    assert "latency_frames" in summary["unmeasured"]
    model = CameraProfile(lens_range=(0, 2), black_level=3)
    unit = CameraProfile.load(tmp_path / "calibration.toml", model)
    assert (unit.lens_range, unit.black_level) == ((0, 2), 3)
    done = afcore_command("calibrate", data / "sweeps" / "ring", "-o", "ring.toml")
    assert done.returncode == 2 and "no lens positions" in done.stderr
    assert not (tmp_path / "ring.toml").exists()


def test_the_plugin_gives_users_a_rig_and_costs_others_nothing(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "import sys\n"
        "def test_lazy():\n"
        "    assert 'numpy' not in sys.modules\n"
        "def test_near(rig):\n"
        "    rig.place_at_mm(200)\n"
        "    assert rig.focus().state == 'focused' and rig.mtf50() > 0.2\n"
    )
    command = [sys.executable, "-m", "pytest", "-q", "-p", "aftools.pytest_plugin"]
    for options, summary in (([], "1 passed, 1 skipped"), (["--rig", "sim"], "2 passed")):
        done = subprocess.run(
            command + options,
            cwd=tmp_path,
            env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            capture_output=True,
            text=True,
        )
        assert summary in done.stdout, done.stdout
