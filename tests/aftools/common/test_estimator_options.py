import json
import shutil

import pytest

from afcore import CameraProfile, InputError
from afmodels import CascadeDefocus, MobileNetDefocus
from afmodels.defocus.mobilenet import DEFOCUS_WEIGHTS
from aftools.cli.application import app
from aftools.common.estimators import make_estimator


def test_names_and_files(tmp_path):
    profile, own = CameraProfile(), shutil.copy(DEFOCUS_WEIGHTS, tmp_path / "Own.ONNX")
    assert make_estimator("ancc", profile) is None
    assert isinstance(make_estimator("MobileNet", profile), MobileNetDefocus)
    assert isinstance(make_estimator("cascade", profile), CascadeDefocus)
    assert make_estimator(str(own), profile).model.path == own
    with pytest.raises(InputError, match="must be ancc, mobilenet, cascade or an ONNX file"):
        make_estimator("resnet", profile)


def test_every_command_that_focuses_has_the_option():
    having = {c.name for c in app.registered_commands if "estimator" in c.callback.__annotations__}
    assert having >= {"capture", "demo", "eval", "hil", "phase", "replay", "run"}


def test_a_recording_is_replayed_with_its_own_estimator(afcore_command):
    demo = afcore_command("demo", "--estimator", "mobilenet", "--record", "a.mcap")
    assert demo.returncode == 0, demo.stderr
    same = json.loads(afcore_command("replay", "a.mcap", "--json").stdout)
    assert same["exact"] and not same["notes"]
    assert same["origin"]["model_sha256"] == MobileNetDefocus(CameraProfile()).model_sha256
    other = json.loads(afcore_command("replay", "a.mcap", "--json", "--estimator", "ancc").stdout)
    assert not other["exact"] and "MobileNetDefocus" in other["notes"][0]


def test_a_damaged_model_is_one_line(afcore_command, tmp_path):
    (tmp_path / "cut.onnx").write_bytes(DEFOCUS_WEIGHTS.read_bytes()[:999])
    run = afcore_command("eval", ".", "--estimator", "cut.onnx")
    assert run.returncode == 2
    assert run.stderr == "afcore: cut.onnx is damaged, or is not an ONNX model\n"
