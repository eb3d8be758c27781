import json

import pytest

from afcore import CameraProfile, InputError
from afdrivers import find_profile
from afdrivers.profiles import BUILT_IN, at_pitch, profile_of_model
from afdrivers.profiles.libcamera import af_block, read_tuning, with_af_block


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_profile_survives_saving(name, tmp_path):
    profile = find_profile(name.upper())
    profile.save(tmp_path / "copy.toml")
    assert find_profile(tmp_path / "copy.toml") == profile
    assert profile.has_optics == name.startswith("camera-module-3")


def test_a_file_overlays_the_model_and_a_misspelt_key_is_named(tmp_path):
    base, path = find_profile("camera-module-3"), tmp_path / "unit.toml"
    path.write_text("disparity_per_dioptre = -1.1\n[path_latency_frames]\ni2c = 3\n")
    unit = find_profile(path, base)
    assert (unit.disparity_per_dioptre, unit.lens_chip) == (-1.1, "dw9817")
    assert unit.path_latency_frames == {"i2c": 3, "v4l2": 2, "lens-position": 6}
    path.write_text("lens_chipp = 'dw9714'")
    with pytest.raises(InputError, match=r"lens_chipp.*lens_chip"):
        find_profile(path, base)


def test_a_sensors_name_finds_its_modules_profile():
    assert find_profile("IMX708_wide") == find_profile("camera-module-3-wide")


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match="camera-module-3-wide"):
        find_profile("module3")


@pytest.mark.parametrize("platform", ["vc4", "pisp"])
def test_raspberry_pis_tuning_agrees_with_the_built_in_profile(data, platform):
    path, built_in = data / "pi-tuning" / f"{platform}_imx708.json", find_profile("camera-module-3")
    imported = find_profile(path)
    assert (imported.code_map, imported.lens_range) == (built_in.code_map, (0, 15))
    assert imported.disparity_per_dioptre == pytest.approx(built_in.disparity_per_dioptre, 0.1)
    tuning = read_tuning(path)
    without = with_af_block(tuning, None)
    assert af_block(without) is None
    assert len(without["algorithms"]) == len(tuning["algorithms"]) - 1


def test_a_version_1_tuning_with_a_byte_order_mark(tmp_path):
    path = tmp_path / "OLD.JSON"
    path.write_text(json.dumps({"rpi.af": {"map": [0, 100, 5, 300, 10, 400]}}), "utf-8-sig")
    assert find_profile(path).code_map == ((0, 100), (5, 300), (10, 400))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"algorithms": []}',
        '{"algorithms": 3}',
        '{"rpi.af": 3}',
        '{"rpi.af": {"map": []}}',
        '{"rpi.af": {"map": [0, 1, 2]}}',
        '{"rpi.af": {"map": [0, "a", 2, 3]}}',
        '{"rpi.af": {"speeds": {"normal": {"pdaf_gain": "x"}}}}',
    ],
)
def test_a_bad_tuning_is_an_error_that_names_the_file(tmp_path, text):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(InputError, match=r"bad\.json"):
        find_profile(tmp_path / "bad.json")


def test_other_pixels_change_the_gain_but_not_what_is_sharp():
    profile = find_profile("camera-module-3")
    halved = at_pitch(profile, 5.6)
    assert halved.disparity_per_dioptre == profile.disparity_per_dioptre / 2
    assert halved.focus_tolerance == pytest.approx(profile.focus_tolerance)
    assert at_pitch(halved, 5.6) == halved
    assert at_pitch(CameraProfile(), 2.0).pixel_pitch_um == 2.0


def test_another_makers_lens_does_not_get_raspberry_pis_codes():
    profile = profile_of_model("imx708", "ak7375")
    assert (profile.code_map, profile.has_optics, profile.lens_chip) == (None, False, "ak7375")
