"""Whatever a device or libcamera sends, a driver gives a result, a counted skip or our error."""

import json
import math
import os
import random
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afcore import CameraProfile
from afcore.errors import DeviceError, InputError
from afdrivers.faults import FaultLog
from afdrivers.lenses.i2c import I2cLens
from afdrivers.lenses.ports import LENS_POSITION, LensChoice
from afdrivers.picamera.phase_log import PhaseLog
from afdrivers.picamera.planning import Plan, can_log_phase, retune
from afdrivers.picamera.requests import RequestReader
from afdrivers.profiles.libcamera import profile_from_tuning, read_tuning
from afdrivers.serial import BusPirate, GrblStage, OptotuneLens, Scf4Lens
from afdrivers.serial.grbl_link import parse_status
from afsim.emulators.bus_pirate import BusPirateEmulator
from afsim.emulators.coil_chips import CHIP_EMULATORS
from afsim.emulators.grbl import GrblEmulator
from afsim.emulators.optotune import OptotuneEmulator
from afsim.emulators.scf4 import Scf4Emulator

PROFILE = CameraProfile(lens_range=(0, 10), code_map=((0, 400), (10, 700)), lens_chip="dw9807")
NOISE = (b"", b"\0", b"\xff", b"\n", b"-", b"nan", b"9" * 30, b"ok\r\n", b"ALARM:1\r\n", b"|", b",")
QUICK = {"timeout_s": 0.2}


def use_stage(port):
    with GrblStage(port, (-500, 0), feed_mm_min=6000, boot_s=0.2, **QUICK) as stage:
        stage.set_light(0.5)
        stage.move_to(-1)
        stage.start_move(-400, 5)


def use_bus_pirate(port):
    with BusPirate(port, **QUICK) as bus, I2cLens(bus, PROFILE, sleep=lambda _: None) as lens:
        lens.move(3)
        lens.refresh()


def use_optotune(port):
    with OptotuneLens(port, PROFILE, **QUICK) as lens:
        lens.temperature_c()
        lens.move(3)


def use_scf4(port):
    with Scf4Lens(port, PROFILE, travel_timeout_s=0.5, **QUICK) as lens:
        lens.move(9)


@pytest.mark.parametrize(
    ("emulate", "use", "replies"),
    [
        (lambda: GrblEmulator(settings={22: 1}), use_stage, 14),
        (lambda: BusPirateEmulator({0x0C: CHIP_EMULATORS["dw9807"]()}), use_bus_pirate, 60),
        (OptotuneEmulator, use_optotune, 4),
        (Scf4Emulator, use_scf4, 28),
    ],
    ids=["grbl", "bus-pirate", "optotune", "scf4"],
)
def test_a_garbled_serial_reply_leaves_nothing_moving(emulate, use, replies, monkeypatch):
    monkeypatch.setattr("afdrivers.serial.grbl_homing._HOMING_TIMEOUT_S", 0.5)
    spoilt = 0
    for seed in range(14):
        with emulate() as device:
            sent = garble_one_reply(device, seed * replies // 14, random.Random(seed))
            with suppress(DeviceError):
                use(device.port)
            device.catch_up()
            assert not getattr(device, "is_moving", False), seed
        spoilt += len(sent) > seed * replies // 14
    assert spoilt >= 4


def garble_one_reply(device, number, rng):
    send, sent = device._send, []

    def garbled(data):
        if len(sent) == number:
            at = rng.randint(0, len(data))
            data = data[:at] + rng.choice(NOISE) + data[at + rng.randint(0, 3) :]
        sent.append(data)
        send(data)

    device._send = garbled
    return sent


def test_a_late_reply_does_not_put_the_scf4_out_of_step():
    with Scf4Emulator() as motor, Scf4Lens(motor.port, PROFILE) as lens:
        with motor.lock, pytest.raises(DeviceError, match="did not answer"):
            lens._timeout_s = 0.02
            lens.move(0)
        lens._timeout_s = 5
        motor.catch_up()
        lens._port._wait_for(lambda: b"\n" in lens._port._pending, 5)
        lens.move(10)
        lens.wait()
        assert motor.steps == 700


@pytest.mark.parametrize("fields", ["MPos:nan,0,0", "MPos:1,0,0|WCO:1e999,0,0"])
def test_a_stage_position_must_be_finite(fields):
    with pytest.raises(ValueError, match="garbled"):
        parse_status(f"<Idle|{fields}>", (0, 0, 0), 1)


@pytest.mark.parametrize("baud", [0, 10**12])
def test_an_absurd_baud_rate_is_named(baud):
    with OptotuneEmulator() as driver, pytest.raises(InputError, match="baud"):
        OptotuneLens(driver.port, PROFILE, baud=baud)


@given(
    st.sampled_from([("Bcm2835StatsOutput", 10824), ("PispStatsOutput", 23200)]),
    st.sampled_from([0, 0, 0, -1, 8]),
    st.tuples(*[st.sampled_from([0, 1, 900, 4608])] * 4),
    st.integers(0, 99),
)
def test_any_statistics_give_a_finite_grid_or_a_counted_skip(form, extra, crop, seed):
    (key, length), faults = form, FaultLog()
    blob = tuple(random.Random(seed).randbytes(length + extra))
    metadata = {"SensorTimestamp": 1, "ScalerCrop": crop, key: blob}
    reader = RequestReader(None, faults)
    reader.wants_statistics = True
    with reader.frame(type("Request", (), {"get_metadata": lambda: metadata})) as frame:
        assert (frame.contrast is None) == (faults.counts["statistics"] == 1)
        assert frame.contrast is None or np.isfinite(frame.contrast).all()


@given(st.lists(st.binary(max_size=40), min_size=1, max_size=6), st.integers(1, 60))
def test_readings_survive_any_neighbours_in_the_log_however_it_is_cut(neighbours, piece):
    line = b"\n[0:00:01.000000000] [7] DEBUG RPiAf af.cpp:1 Auto: phase=%d conf=50\n"
    data = b"".join(junk + line % number for number, junk in enumerate(neighbours))
    log = PhaseLog()
    log._destination = os.devnull
    for start in range(0, len(data), piece):
        os.write(log._descriptor, data[start : start + piece])
        log.drain()
    os.close(log._descriptor)
    assert [reading.phase for reading in log._readings] == list(range(len(neighbours)))


@pytest.mark.parametrize("odd", [None, 0, 5, math.nan, "rpi.af", [], [[]], [5, "x"], {}, {"a": 1}])
def test_any_tuning_file_is_used_or_refused(tmp_path, odd):
    def listed(block):
        return {"algorithms": [{"rpi.af": block}]}

    blocks = [odd, {"map": odd}, {"speeds": odd}, {"speeds": {"normal": odd}}]
    blocks += [{"speeds": {"fast": odd}}, {"speeds": {"normal": {"pdaf_gain": odd}}}]
    for tuning in (odd, {"algorithms": odd}, {"algorithms": [odd]}, *map(listed, blocks)):
        (tmp_path / "a.json").write_text(json.dumps(tuning))
        with suppress(InputError):
            table = read_tuning(tmp_path / "a.json")
            can_log_phase("imx708", None, table)
            retune(table, Plan(LensChoice(LENS_POSITION), True), PROFILE, None)
            assert profile_from_tuning(table).code_map
