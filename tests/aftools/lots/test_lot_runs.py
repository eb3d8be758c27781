import io
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from afcore import DeviceError, InputError
from afdrivers.serial import GrblStage
from aftools.lots.running import SCANNER, Lot, run_lot
from aftools.lots.serials import read_serials
from aftools.rig import opening
from aftools.rig.rig_file import read_rig
from aftools.rig.session import Options
from aftools.rig.settings import SuiteSettings

RIG = replace(read_rig("sim"), tests=SuiteSettings(require=("step_response",)))


def run(folder, lot, **options):
    return run_lot(RIG, Options(tests=["step_response"], folder=folder, **options), lot, print)


def settling(lot):
    return [result["tests"][0]["metrics"][2]["value"] for result in lot["results"]]


@pytest.mark.parametrize(
    "data",
    [
        b"007\nSN 2\n",
        b"\xef\xbb\xbf007 \r\n\r\nSN 2",
        "Serial Number\r\n007\r\nSN 2\r\n".encode("utf-16"),
        b"tray;S/N\n1;007\n2;SN 2\n;\n",
        b'"007",,\n"SN 2",,\n',
    ],
)
def test_serial_numbers_as_people_save_them(tmp_path, data):
    (tmp_path / "lot.csv").write_bytes(data)
    assert read_serials(tmp_path / "lot.csv") == ["007", "SN 2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("serial\n", "no serial"), ("A,1\nB,2", "several columns"), ("1.23457E+11", "rounded")],
)
def test_doubtful_lists_are_refused(tmp_path, text, message):
    (tmp_path / "lot.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_serials(tmp_path / "lot.csv")


@pytest.mark.slow
def test_units_and_runs_vary_on_one_open_bench(tmp_path, monkeypatch):
    opened, open_stage = [], GrblStage.__init__
    monkeypatch.setattr(GrblStage, "__init__", lambda *a, **k: opened.append(open_stage(*a, **k)))
    lot = run(tmp_path, Lot(2, None, repeats=2), seed=5, junit=tmp_path / "lot.xml")
    assert (lot["units"], lot["passed"], lot["runs"], len(opened)) == (2, 2, 4, 1)
    assert len(set(settling(lot))) == len(list(tmp_path.glob("SIM-000[01]/*/result.json"))) == 4
    assert len(ElementTree.parse(tmp_path / "lot.xml").findall("testsuite")) == 4
    assert settling(run(tmp_path, Lot(1, None), seed=5)) == settling(lot)[:1]
    assert settling(run(tmp_path, Lot(1, None))) != settling(run(tmp_path, Lot(1, None)))


@pytest.fixture
def dead(monkeypatch):
    """Which loadings have a lens that does not answer."""
    loadings, open_lens = [], opening.open_serial_lens

    def opener(*args):
        if loadings.pop(0):
            raise DeviceError("no chip answers")
        return open_lens(*args)

    monkeypatch.setattr(opening, "open_serial_lens", opener)
    return loadings


def test_a_scanned_lot_goes_on_past_a_dead_unit(tmp_path, monkeypatch, dead):
    dead += [True, False]
    monkeypatch.setattr("sys.stdin", io.StringIO("\x02A1\x03\r\n\nA2\n"))
    lot = run(tmp_path, Lot(3, SCANNER))
    verdicts = [(each["serial_number"], each["verdict"]) for each in lot["results"]]
    assert verdicts == [("A1", "incomplete"), ("A2", "passed")] and not lot["complete"]


def test_three_dead_units_in_a_row_stop_the_lot_and_keep_its_results(tmp_path, dead):
    dead += [True] * 5
    with pytest.raises(DeviceError, match="3 units in a row"):
        run(tmp_path, Lot(5, None), junit=tmp_path / "lot.xml")
    assert len(ElementTree.parse(tmp_path / "lot.xml").findall("testsuite")) == 3
