import os

from afdrivers.bridge.units import describe_unit, opening_sensor
from afdrivers.discovery import KernelLens, SensorModule


def sensor(model, path="", chip="dw9817"):
    return SensorModule(model, str(path), "", {}, None, KernelLens("", chip, None), str(path))


def test_each_connection_gets_the_sensor_that_was_opened_last(tmp_path):
    first, second = sensors = [sensor("imx708", tmp_path / name) for name in "ab"]
    with (tmp_path / "b").open("w"):
        assert opening_sensor(os.getpid(), sensors, []) == second
        with (tmp_path / "a").open("w"):
            assert opening_sensor(os.getpid(), sensors, [second]) == first
            assert opening_sensor(os.getpid(), sensors, []) is None


def test_an_unknown_sensor_is_recognised_by_its_tunings_lens_map():
    assert describe_unit(None, {"map": [0, 420, 35, 920]}, None).profile.f_number == 2.2
    other = describe_unit(None, {"map": [0, 0, 10, 2047]}, None)
    assert (other.profile.has_optics, other.highest_code) == (False, 2047)


def test_the_users_tuning_overlays_the_models_profile_and_their_profile_overlays_both(tmp_path):
    (tmp_path / "unit.toml").write_text("version = 1\nlens_range = [1.0, 9.0]\n")
    block = {"map": [0, 400, 12, 800]}
    profile = describe_unit(sensor("imx708"), block, tmp_path / "unit.toml").profile
    assert (profile.f_number, profile.lens_range) == (1.8, (1, 9))
    assert profile.code_map == ((0, 400), (12, 800))


def test_codes_run_as_far_as_the_lens_chips():
    assert describe_unit(sensor("imx519", chip="ak7375"), {}, None).highest_code == 4095
