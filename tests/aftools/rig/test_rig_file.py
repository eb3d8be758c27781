import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from afcore.errors import InputError
from aftools.rig.rig_file import read_rig
from aftools.rig.settings import CollimatorSettings, Rig

STAGE = '[stage]\nport = "unused"\ntravel_mm = [-400, 0]\nsensor_distance_mm = 500\n'


def read(tmp_path, text):
    (tmp_path / "bench.toml").write_bytes(text.encode())
    return read_rig(tmp_path / "bench.toml")


def test_a_file_saved_on_windows_reads_with_its_profile_beside_it(tmp_path):
    text = (
        f'\ufeff[camera]\nprofile = "unit.toml"\n{STAGE}axis = "y"\n[light]\ncontrol = "Spindle"\n'
    )
    rig = read(tmp_path, text.replace("\n", "\r\n"))
    assert (rig.name, rig.stage.axis, rig.light.control) == ("bench", "Y", "spindle")
    assert rig.camera.profile == str(tmp_path / "unit.toml")
    assert rig.stage.position_mm(200) == -300


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2", "upgrade afcore"),
        ("[limit]", "did you mean 'limits'"),
        ("path = 'x'", "unknown key 'path'"),
        ("stage = 3", "stage must be a table"),
        ("[stage]\nport = 'x'", "stage.travel_mm is missing"),
        (STAGE + 'axis = "X\\n$RST=*"', "stage.axis must be one of X, Y, Z"),
        (STAGE + "homing = 1", "true or false"),
        (STAGE.replace("-400", "-600"), "into the sensor"),
        (STAGE + "[collimator]\nfocal_length_mm = 200\nsensor_distance_mm = 150", "into the coll"),
        (STAGE + "[target]\ndistances_mm = [200, 501]", "reaches only from 100 to 500"),
        (STAGE + "[target]\ndistances_mm = [inf]", "reaches only"),
        ("[target]\ndistances_mm = [0]", "distances_mm must be from 1"),
        ("[target]\nedges = [[0.9, 0, 0.2, 0.2]]", "leaves the frame"),
        ("[limits]\nmtf50 = nan", "limits.mtf50 must be a finite number"),
        ("[light]\ncontrol = 'spindle'", r"no \[stage\]"),
        ("[lens]\ndriver = 'optotune'", "lens.port"),
        ("[camera]\nsource = 'sim'\n[lens]\ndriver = 'optotnue'", "no lens.driver 'optotnue'"),
        ("[camera]\nprofile = 'imx78'", "no profile 'imx78'"),
        ("[tests]\nrequire = []", "tests.require is empty"),
        ("[tests.limits]\nflare = { low = 2, high = 1 }", "low below its high"),
        ("[tests.limits]\nflare = 2", "tests.limits.flare must be a table"),
    ],
)
def test_mistakes_are_named_before_anything_opens(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@given(st.floats(100, 1000), st.floats(0, 80), st.floats(0, 10))
def test_collimator_distances_invert(focal_mm, lens_at_mm, dioptres):
    rig = Rig(
        collimator=CollimatorSettings(focal_length_mm=focal_mm, sensor_distance_mm=lens_at_mm)
    )
    assert rig.dioptres(rig.target_mm(dioptres)) == pytest.approx(dioptres, abs=1e-6)


def test_a_collimator_follows_the_lens_equation():
    rig = Rig(collimator=CollimatorSettings(focal_length_mm=200, sensor_distance_mm=50))
    assert rig.target_mm(0) == 250
    assert rig.dioptres(150) == pytest.approx(1000 / (50 + 200))  # half of f images at f
    assert Rig().target_mm(0) == math.inf
