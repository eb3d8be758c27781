import signal
import threading
import time
from contextlib import contextmanager, suppress

import pytest
import serial
from hypothesis import given
from hypothesis import strategies as st

from afcore.errors import DeviceError, InputError
from afdrivers.serial import GrblStage
from afdrivers.serial.grbl_link import parse_status
from afsim.emulators.grbl import GrblEmulator

HOMING = {22: 1}


@contextmanager
def bench(settings=HOMING, emulator=None, **options):
    with (
        GrblEmulator(settings=settings, **(emulator or {})) as grbl,
        GrblStage(grbl.port, (-500, 0), **{"feed_mm_min": 6000} | options) as stage,
    ):
        yield grbl, stage


def once_moving(grbl, action):
    def watch():
        while "G4 P0.01" not in grbl.commands:
            time.sleep(0.005)
        action()

    threading.Thread(target=watch, daemon=True).start()


def test_move_returns_on_arrival_although_ok_comes_first():
    with bench() as (grbl, stage):
        stage.move_to(-30)
        assert (grbl.position_mm(), grbl.is_moving) == (-30, False)
        assert "$H" in grbl.commands


@pytest.mark.parametrize("settings", [{10: 0}, {13: 1}, {10: 0, 13: 1}])
def test_positions_are_machine_millimetres_whatever_it_reports(settings):
    with bench(HOMING | settings, {"work_offset_mm": -120.0, "axis": "Y"}, axis="y") as (
        grbl,
        stage,
    ):
        stage.move_to(-5)
        assert grbl.position_mm() == -5
        assert stage.position_mm() == pytest.approx(-5, abs=0.01)


def test_a_board_that_does_not_restart_on_opening_is_reset():
    with bench(emulator={"resets_on_open": False}, boot_s=0.05) as (grbl, _):
        assert grbl.commands[0] == "reset"


@pytest.mark.parametrize("position", [0.5, -500.1, float("nan"), "1\n$X"])
def test_nothing_outside_the_travel_is_sent(position):
    with bench() as (grbl, stage):
        for move in (stage.move_to, stage.start_move):
            with pytest.raises(InputError, match="stage position"):
                move(position)
        assert not any("G1" in line for line in grbl.commands)


def test_backlash_is_taken_up_from_below_within_the_travel():
    with GrblEmulator(settings=HOMING) as grbl:
        with GrblStage(grbl.port, (-6, 0), backlash_mm=2, feed_mm_min=6000) as stage:
            for position in (-3, -1, -5):
                stage.move_to(position)
        goals = [float(line.split()[-2][1:]) for line in grbl.commands if "G1" in line]
    assert goals == [-5, -3, -1, -6, -5]


def test_homing_must_match_the_controller():
    with pytest.raises(DeviceError, match="position is unknown"), bench({}):
        pass
    with pytest.raises(DeviceError, match="homing = true"), bench(homing=False):
        pass
    with bench({}, homing=False) as (_, stage):
        assert stage.position_mm() == 0


def test_one_switch_is_enough_where_the_firmware_homes_single_axes():
    emulator = {"axis": "Y", "switches": "Y", "single_axis_homing": True, "start_mm": -7}
    with bench(emulator=emulator, axis="Y") as (grbl, stage):
        assert stage.position_mm() == grbl.position_mm() == -1


def test_stock_homing_on_a_one_axis_stage_names_the_settings_that_work():
    with pytest.raises(DeviceError, match=r"homes Z.*\$21=1"), bench(emulator={"switches": "X"}):
        pass


QUICK_HOMING = {21: 1, 24: 3000, 25: 6000, 130: 20}


@pytest.mark.parametrize(("direction", "start_mm"), [(0, -9.3), (0, 0.1), (1, -9.3), (1, -20.0)])
def test_one_switch_on_stock_firmware_is_homed_on_its_hard_limit(direction, start_mm):
    settings = QUICK_HOMING | {23: direction}
    with (
        GrblEmulator(settings=settings, switches="X", start_mm=start_mm) as grbl,
        GrblStage(grbl.port, (-19, -1), feed_mm_min=6000) as stage,
    ):
        for position in (-19, -1):
            stage.move_to(position)
            assert grbl.position_mm() == pytest.approx(position, abs=0.002)
        assert not any(line.startswith(("$H", "$2")) for line in grbl.commands)


@pytest.mark.parametrize(
    ("emulator", "travel_mm", "message"),
    [
        ({"switches": ""}, (-19, -1), "no limit switch in 30 mm"),
        ({"start_mm": 3.0}, (-19, -1), "cannot get clear"),
        ({}, (-19, 0), "must stop at -1"),
    ],
)
def test_homing_on_the_hard_limit_says_why_it_cannot(emulator, travel_mm, message):
    with GrblEmulator(settings=QUICK_HOMING, **emulator) as grbl:
        with pytest.raises(DeviceError, match=message):
            GrblStage(grbl.port, travel_mm)
        assert not grbl.is_moving


def test_stop_keeps_the_position_and_the_light():
    with bench() as (grbl, stage):
        stage.set_light(0.25)
        stage.start_move(-500, 5)
        stage.stop()
        assert not grbl.is_moving and grbl.light == 0.25
        stage.move_to(-2)
        assert grbl.position_mm() == -2
    assert grbl.light == 0


def test_closing_stops_a_move():
    with bench() as (grbl, stage):
        stage.start_move(-500, 5)
    assert not grbl.is_moving


def test_ctrl_c_stops_a_move():
    with bench(feed_mm_min=300) as (grbl, stage):
        main = threading.main_thread().ident
        once_moving(grbl, lambda: signal.pthread_kill(main, signal.SIGINT))
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            stage.move_to(-500)
        signal.signal(signal.SIGINT, previous)
        assert not grbl.is_moving and grbl.position_mm() > -400


def test_a_stray_ok_does_not_leave_the_stage_running():
    with bench(feed_mm_min=300) as (grbl, stage):
        once_moving(grbl, lambda: grbl._say("ok"))
        with pytest.raises(DeviceError, match="stopped at"):
            stage.move_to(-500)
        assert not grbl.is_moving


def test_a_misread_work_offset_cannot_shift_a_move():
    with bench() as (grbl, stage):
        stage._link._work_offset_mm = (-40.0, 0.0, 0.0)
        stage.move_to(-2)
        assert grbl.position_mm() == -2


def test_a_move_that_never_ends_times_out():
    with bench(timeout_s=1.0) as (grbl, stage):
        grbl.jammed = True
        with pytest.raises(DeviceError, match="did not arrive"):
            stage.move_to(-1)
        assert "reset" in list(grbl.commands)[-2:]


def test_a_stage_that_falls_silent_is_still_stopped():
    with bench(feed_mm_min=300, timeout_s=0.7) as (grbl, stage):
        once_moving(grbl, lambda: setattr(grbl, "silent", True))
        with pytest.raises(DeviceError, match="stopped answering"):
            stage.move_to(-500)
        assert not grbl.is_moving


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        (lambda grbl: setattr(grbl, "switch_mm", -2.0), "limit switch"),
        (lambda grbl: grbl.restart(), "restarted"),
    ],
)
def test_no_move_follows_a_lost_position(mishap, message):
    with bench(feed_mm_min=600) as (grbl, stage):
        once_moving(grbl, lambda: mishap(grbl))
        with pytest.raises(DeviceError, match=message):
            stage.move_to(-500)
        assert not grbl.is_moving
        with pytest.raises(DeviceError, match="position is lost"):
            stage.move_to(-1)


def test_a_soft_limit_is_named():
    with bench({22: 1, 20: 1, 130: 100}) as (_, stage), pytest.raises(DeviceError, match="soft"):
        stage.move_to(-200)


def test_an_unplug_is_named():
    with bench(feed_mm_min=300) as (grbl, stage):
        once_moving(grbl, grbl.unplug)
        with pytest.raises(DeviceError, match="unplugged"):
            stage.move_to(-500)


def test_ports_that_cannot_be_opened_say_why(tmp_path):
    with pytest.raises(DeviceError, match="No such file"):
        GrblStage(str(tmp_path / "absent"), (0, 1))
    (tmp_path / "plain").touch()
    with pytest.raises(DeviceError, match="not a usable serial port"):
        GrblStage(str(tmp_path / "plain"), (0, 1))
    with bench() as (grbl, _), pytest.raises(DeviceError, match="another program"):
        GrblStage(grbl.port, (0, 1))


def test_the_emulator_has_the_real_quirks():
    with (
        GrblEmulator(settings={20: 1}, resets_on_open=False) as grbl,
        serial.Serial(grbl.port, timeout=5) as port,
    ):
        port.write(b"G21\r\n")
        assert port.read(8) == b"ok\r\nok\r\n"
        port.write(b"G1 X5 F100\n")
        assert port.read_until(b"]\r\n") == b"ALARM:2\r\n[MSG:Reset to continue]\r\n"
        port.write(b"?$X\n\x18")
        assert port.read(6) == b"\r\nGrbl"


@given(st.text("<>|:,.-0123456789MWPosCOIdle", max_size=60))
def test_garbled_reports_raise_only_value_errors(text):
    with suppress(ValueError):
        assert len(parse_status(f"<Idle|MPos:{text}", (0, 0, 0), 1).machine_mm) == 3


@given(st.floats(-999, 999), st.floats(-999, 999))
def test_work_positions_become_machine_positions(work, offset):
    status = parse_status(f"<Run|WPos:{work:.3f},0,0|FS:5,0>", (offset, 0, 0), 1)
    assert status.machine_mm[0] == pytest.approx(work + offset, abs=1e-3)
