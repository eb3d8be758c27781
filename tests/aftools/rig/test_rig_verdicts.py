import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from afcore import CameraProfile, DeviceError, InputError
from afsim import CAMERA_MODULE_3
from aftools.rig.diagnosis import diagnose
from aftools.rig.outcomes import Findings, Metric, Outcome, Status
from aftools.rig.results import Run
from aftools.rig.rig_file import read_rig
from aftools.rig.session import Options, run_session
from aftools.rig.settings import OwnLimits, SimSettings, SuiteSettings

SIM = read_rig("sim")
OWN_TESTS = """
import pytest
from afcore import DeviceError

@pytest.mark.parametrize("mm", [200, 400])
def test_flare(rig, mm):
    print("chatter")
    rig.measure("flare", mm / 100, "%", high=3)

def test_label():
    assert 1 == 2, "the label is <missing>"

def test_later():
    pytest.skip("no lamp")

def test_unplugged(rig):
    raise DeviceError("it is unplugged")
"""


def requiring(*names, **settings):
    return replace(SIM, tests=SuiteSettings(require=names, **settings))


def failed(test, metric):
    return Outcome.judged(test, Findings((Metric(metric, 9, high=1),)))


def test_a_part_of_the_tests_is_incomplete_in_every_report_unless_the_rest_is_optional(tmp_path):
    options = Options(tests=["step_response"], folder=tmp_path, operator="=Kim")
    run = run_session(SIM, options)
    junit, page = run.files
    record = json.loads(page.with_name("result.json").read_text())
    assert not run.passed and record["verdict"] == "incomplete"
    assert "INCOMPLETE: 11 required tests have no result" in page.read_text()
    assert "PASSED" not in page.read_text()
    assert ElementTree.parse(junit).find("testsuite").get("errors") == "1"
    assert (record["operator"], record["calibration"]) == ("=Kim", "none")
    assert record["software"].startswith("afcore") and len(record["rig_file_sha256"]) == 64

    retest = run_session(requiring("step_response"), options)
    assert retest.passed and "11 not run" in retest.headline
    settling = [each.outcomes[0].findings.metrics[2].value for each in (run, retest)]
    assert settling[0] != settling[1]


def test_a_skipped_test_passes_only_if_it_is_not_required():
    outcomes = [Outcome("a", Status.PASSED, ""), Outcome("b", Status.SKIPPED, "no stage")]
    assert Run("", {}, {"a", "b"}, outcomes).verdict == "incomplete"
    assert Run("", {}, {"a"}, outcomes).verdict == "passed"
    assert Run("", {}, {"a"}, [*outcomes, failed("c", "x")]).verdict == "failed"


def test_another_units_calibration_is_refused_before_the_bench_opens(tmp_path):
    replace(CAMERA_MODULE_3, serial_number="SN7").save(tmp_path / "SN7.toml")
    with pytest.raises(InputError, match="calibration of unit SN7, not of SN1"):
        run_session(SIM, Options(profile=str(tmp_path / "SN7.toml"), folder=tmp_path), "SN1")
    assert not list(tmp_path.glob("*/*"))


def test_separate_faults_are_each_named_and_effects_are_not():
    causes = diagnose(
        [
            failed("field_tilt", "tilt, middle to edge"),
            failed("phase_gain", "gain error"),
            failed("accuracy", "worst error"),
            failed("test_flare", "flare"),
        ]
    )
    assert [(cause.code, cause.effects) for cause in causes] == [
        ("tilted-sensor", ("accuracy",)),
        ("wrong-gain", ()),
        ("test_flare", ()),
    ]


@pytest.mark.slow
def test_calibration_neither_hides_a_fault_nor_exports_a_failed_unit(tmp_path):
    options = Options(tests=["phase_gain"], calibrate=True, export=["bin"], folder=tmp_path)
    rig = requiring("phase_gain")
    bad = run_session(replace(rig, sim=SimSettings(fault="wrong-gain")), options, "BAD")
    assert [cause.code for cause in bad.causes] == ["wrong-gain"]
    assert run_session(rig, options, "GOOD").passed
    (image,) = tmp_path.glob("*/*/calibration.bin")
    assert CameraProfile.load(image) == CameraProfile.load(image.with_suffix(".toml"))
    assert CameraProfile.load(image).serial_number == "GOOD"


@pytest.mark.slow
def test_own_tests_and_limits_join_the_reports(tmp_path, capsys):
    (tmp_path / "test_own_bench.py").write_text(OWN_TESTS)
    paths = (str(tmp_path / "test_own_bench.py"),)
    options = Options(tests=["test_flare", "test_label", "test_later"], folder=tmp_path)
    run = run_session(requiring("test_flare", pytest=paths), options)
    assert {o.name: (o.status, o.message) for o in run.outcomes if o.status != "not run"} == {
        "test_flare[200]": ("passed", "flare 2 % (at most 3 %)"),
        "test_flare[400]": ("failed", "flare 4 % (at most 3 %)"),
        "test_label": ("failed", "the label is <missing>"),
        "test_later": ("skipped", "no lamp"),
    }
    assert "the label is &lt;missing&gt;" in run.files[1].read_text()
    assert "chatter" not in capsys.readouterr().out

    options, wider = replace(options, tests=["test_flare"]), {"flare": OwnLimits(high=5)}
    assert run_session(requiring("test_flare", pytest=paths, limits=wider), options).passed
    misspelt = requiring("test_flare", pytest=paths, limits=wider | {"flair": OwnLimits(high=1)})
    assert run_session(misspelt, options).verdict == "incomplete"
    with pytest.raises(DeviceError, match="unplugged"):
        run_session(
            requiring("test_flare", pytest=paths), replace(options, tests=["test_unplugged"])
        )


def test_own_tests_that_do_not_import_are_named(tmp_path):
    (tmp_path / "test_own_broken.py").write_text("import no_such_sdk")
    with pytest.raises(InputError, match="no_such_sdk"):
        run_session(SIM, Options(pytest=[str(tmp_path / "test_own_broken.py")], folder=tmp_path))
