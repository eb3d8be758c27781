import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from afdrivers.picamera.phase_log import PhaseLog, parse_line
from afdrivers.picamera.statistics import read_contrast


def line(milliseconds, phase=-4):
    return (
        f"[1:02:03.{milliseconds:03}000000] [812] DEBUG RPiAf af.cpp:777 0 sst0->0 stp0->0 "
        f"ft1.00->1.00 fs1.00->1.00 cont=5210 phase={phase} conf=45\n"
    )


def at(milliseconds):
    return 3723 * 10**9 + milliseconds * 10**6


@pytest.fixture
def logging_to(monkeypatch):
    monkeypatch.delenv("LIBCAMERA_LOG_FILE", raising=False)
    log = PhaseLog()
    with log.attached():
        descriptor = os.open(os.environ["LIBCAMERA_LOG_FILE"], os.O_WRONLY)
    assert "LIBCAMERA_LOG_FILE" not in os.environ
    yield log, lambda text: os.write(descriptor, text.encode()), descriptor
    os.close(descriptor)


def test_a_frame_takes_its_own_line_and_leaves_the_next(logging_to):
    log, write, _ = logging_to
    write(line(2, 1) + line(35, 2) + line(68, 3)[:90])
    assert log.take(at(1), at(60)) == (at(35), 2, 45)
    assert log.take(at(34), at(93)) is None
    write(line(68, 3)[90:].replace("\n", " IR\n"))
    assert log.take(at(34), at(93)).phase == 3
    write(line(70))
    assert log.take(at(100), at(160)) is None


def test_other_lines_reach_standard_error(logging_to, capsys):
    log, write, _ = logging_to
    error = "[1:02:03.000000000] [812] ERROR IPARPI cam_helper.cpp:9 PDAF data is unsupported\n"
    write(line(1) + error + "[1:02:03.000000000] [812] DEBUG RPiAf af.cpp:1 setMode: 0\n")
    log.drain()
    assert capsys.readouterr().err == error


def test_the_log_does_not_grow(logging_to):
    log, write, descriptor = logging_to
    for count in range(60):
        write(line(1) * 1000 + line(2, count))
        assert log.take(at(0), at(3)).phase == count
    assert os.fstat(descriptor).st_blocks * 512 < 3 << 20


@given(st.integers(0, 120), st.binary(max_size=6))
def test_a_damaged_line_never_raises(place, damage):
    text = line(1).encode()
    reading = parse_line(text[:place] + damage + text[place:])
    assert reading is None or abs(reading.phase) < 10**4


def test_statistics_of_another_length_are_refused():
    field = (0, 0, 4608, 2592)
    assert read_contrast({"FocusFoM": 7}, field, field) is None
    with pytest.raises(ValueError, match="23200"):
        read_contrast({"PispStatsOutput": (0,) * 23000}, field, field)
