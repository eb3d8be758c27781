from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afcore import CameraProfile, Tuning
from afcore.errors import InputError

VALUES = st.floats(0.001, 1000)
PROFILES = st.builds(
    CameraProfile,
    name=st.text(),
    serial_number=st.none() | st.sampled_from(["[\n  1,\n]", "7"]),
    shot_noise=st.none() | VALUES,
    latency_frames=st.integers(1, 60),
    path_latency_frames=st.dictionaries(st.text(), st.integers(1, 60), max_size=2),
    flat_field=st.none() | st.lists(st.tuples(VALUES, VALUES), min_size=1, max_size=3),
    offset_map=st.none() | st.tuples(st.tuples(st.floats(-1, 1))),
    unmeasured=st.lists(st.sampled_from(["latency_frames", "code_map"])),
    uncertainty=st.dictionaries(st.just("shot_noise"), VALUES),
    tuning=st.builds(Tuning, sharp_blur_px=VALUES),
)


@given(profile=PROFILES)
def test_a_saved_profile_loads_back_the_same(tmp_path_factory, profile):
    path = tmp_path_factory.getbasetemp() / "round_trip.toml"
    path.unlink(missing_ok=True)
    profile.save(path)
    assert CameraProfile.load(path) == profile


def test_a_unit_overlays_its_model_but_not_with_what_went_unmeasured(tmp_path):
    model = CameraProfile(name="model", latency_frames=6, path_latency_frames={"i2c": 2})
    unit = CameraProfile(path_latency_frames={"v4l2": 3}, unmeasured=("latency_frames",))
    unit.save(tmp_path / "unit.toml")
    both = CameraProfile.load(tmp_path / "unit.toml", model)
    assert (both.name, both.latency_frames) == ("model", 6)
    assert [both.for_lens_path(path).latency_frames for path in ("i2c", "v4l2")] == [2, 3]


@given(st.floats(-8, 8))
def test_straightening_undoes_the_gain_curve(defocus):
    curve = ((0.5, 0.98), (2.0, 1.08), (4.0, 1.15))
    apparent = defocus * np.interp(abs(defocus), *np.array(curve).T)
    profile = CameraProfile(gain_curve=curve)
    assert profile.straightened(apparent) == pytest.approx(defocus, rel=0.005)
    assert replace(profile, gain_curve=None).straightened(apparent) == apparent


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2", "upgrade afcore"),
        ('version = "1"', "without quotes"),
        ("latency_frame = 2", "did you mean 'latency_frames'"),
        ("flat_field = [[1, 1], [1]]", "rows of one length"),
        ("gain_curve = [[1, 1], [2, 0.4]]", "disparity rising"),
        ("code_map = [[0, 400], [1, 500], [2, 450]]", "running one way"),
        ("unmeasured = 'code_map'", "list of keys"),
        ("[uncertainty]\nread_noise = -1", "uncertainty.read_noise"),
        ("serial_number = 7", "must be text"),
    ],
)
def test_bad_values_are_named(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        CameraProfile.load(tmp_path / "bad.toml")


def test_the_manual_describes_every_key():
    manual = (Path(__file__).parents[3] / "docs" / "profiles.md").read_text(encoding="utf-8")
    keys = {field.name for kind in (CameraProfile, Tuning) for field in fields(kind)} - {"tuning"}
    assert {key for key in keys if f"`{key}`" not in manual} == set()


def test_an_empty_file_is_not_taken_for_the_defaults(tmp_path):
    (tmp_path / "camera.toml").write_text("\n")
    with pytest.raises(InputError, match="it is empty"):
        CameraProfile.load(tmp_path / "camera.toml")
