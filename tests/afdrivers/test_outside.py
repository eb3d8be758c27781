"""Drivers from another package: examples/acme_drivers, as pip would install it."""

import json
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

from afcore import CameraProfile, DeviceError, InputError, Lens
from afcore.io.pictures import read_picture
from afdrivers import CoilChip, Write, open_board
from afdrivers.conformance import ChipSuite, LensSuite
from afdrivers.lenses.chips import find_chip
from afsim.emulators.linux import EmulatedHost
from aftools.cli.application import app
from aftools.rig.opening import open_bench

EXAMPLE = Path(__file__).parents[2] / "examples" / "acme_drivers"


@pytest.fixture
def acme(tmp_path, monkeypatch):
    site = tmp_path / "site"
    shutil.copytree(EXAMPLE / "acme", site / "acme")
    groups = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]
    (info := site / "acme-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1.0\n")
    sections = [
        [f"[{group}]", *(f"{k} = {v}" for k, v in points.items())]
        for group, points in groups.items()
    ]
    (info / "entry_points.txt").write_text("\n".join(line for lines in sections for line in lines))
    monkeypatch.syspath_prepend(site)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("afdrivers.board.Host", EmulatedHost)
    yield site
    for name in [name for name in sys.modules if name.partition(".")[0] == "acme"]:
        del sys.modules[name]


def true_defocus():
    return sys.modules["acme.sdk"]._bench.defocus()


@pytest.mark.parametrize(
    ("camera", "lens"), [("acme-cam", "acme-servo:B"), ("acme:BenchCamera", "acme:Servo")]
)
def test_the_commands_take_them_by_either_name(acme, camera, lens):
    devices = ["--camera", camera, "--lens", lens, "--json"]
    result = CliRunner().invoke(app, ["run", "--mode", "auto", *devices], catch_exceptions=False)
    assert json.loads(result.stdout)["state"] == "focused" and abs(true_defocus()) < 0.3
    assert CliRunner().invoke(app, ["capture", "-o", "a.png", *devices]).exit_code == 0
    assert read_picture("a.png").std() > 10
    assert sys.modules["acme.sdk"]._bench.lens.position == 0  # parked


def test_a_rig_file_takes_them(acme):
    Path("rig.toml").write_text('[camera]\nsource = "acme-cam"\n[lens]\ndriver = "acme:Servo"\n')
    with open_bench("rig.toml") as bench:
        assert bench.focus().state == "focused" and abs(true_defocus()) < 0.3


@pytest.mark.parametrize("name", ["ac1234", "acme:AC1234"])
def test_a_profile_names_a_chip(acme, make_pi, name):
    pi = make_pi(bare_chip="dw9807")
    with open_board("sensor", "i2c:10", CameraProfile(lens_chip=name), host=pi) as board:
        board.lens.move(12)
        assert pi.chip.writes[-1].hex() == "10fff0"
    assert pi.chip.writes[-1].hex() == "0100"


@pytest.mark.parametrize(
    ("camera", "lens", "error", "message"),
    [
        ("acme-cam", "auto", InputError, "no lens of its own"),
        ("acme-cam", "acme:Missing", InputError, "cannot load acme:Missing.*no attribute"),
        ("acme-cam", "nowhere:Servo", InputError, "PYTHONPATH"),
        ("acme-cam", "servo", InputError, "one of .*acme-servo, MODULE:NAME"),
        ("acme-cam", "acme-servo:Z", DeviceError, "no servo port Z"),
        ("acme-cam", "acme:AC1234", InputError, "cannot open acme:AC1234"),
        ("acme-cam", "textwrap:dedent", InputError, "lens must be"),
        ("acme-cam:1", "acme-servo", InputError, "too many"),
        ("acme.sdk:Stream", "acme-servo", InputError, "lacks read, clock_ns, close"),
        ("broken:Camera", "acme-servo", InputError, "SyntaxError"),
    ],
)
def test_a_wrong_name_says_why(acme, camera, lens, error, message):
    (acme / "broken.py").write_text("def (")
    with pytest.raises(error, match=message):
        open_board(camera, lens)


def test_a_malformed_chip_is_refused(acme):
    with pytest.raises(InputError, match="not a CoilChip"):
        find_chip("acme:Servo")
    with pytest.raises(InputError, match="max_code"):
        CoilChip(name="wide", max_code=8191, shift=4)
    with pytest.raises(InputError, match="hex"):
        CoilChip(name="typo", wake=(Write("0x02"),))


@pytest.mark.slow
def test_the_example_passes_the_conformance_suites(acme):
    shutil.copy(EXAMPLE / "test_acme.py", ".")
    assert pytest.main(["-q", "-p", "no:cacheprovider", "test_acme.py"]) == 0


class Careless(Lens):
    limits, position = (0.0, 12.0), 1.0

    def move(self, dioptres):
        self.position = dioptres

    def close(self):
        pass


@pytest.mark.parametrize(
    "check",
    [
        "never_passes_its_limits",
        "refuses_a_position_that_is_no_number",
        "closes_twice_and_then_refuses_to_move",
    ],
)
def test_the_suite_fails_a_careless_lens(check):
    with pytest.raises((AssertionError, pytest.fail.Exception)):
        getattr(LensSuite(), f"test_it_{check}")(Careless())


class TestDw9817(ChipSuite):
    chip, moves = "dw9817", {300: "03 01 2c"}


class TestDw9714(ChipSuite):
    chip, moves = "dw9714", {300: "12 c0"}
