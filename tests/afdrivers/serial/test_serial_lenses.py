from dataclasses import replace

import pytest

from afcore import CameraProfile
from afcore.errors import DeviceError, InputError
from afdrivers.lenses.i2c import I2cLens
from afdrivers.serial import BusPirate, OptotuneLens, Scf4Lens
from afdrivers.serial.optotune import crc16
from afdrivers.serial.port import SerialPort
from afsim.emulators.bus_pirate import BusPirateEmulator
from afsim.emulators.coil_chips import CHIP_EMULATORS
from afsim.emulators.optotune import OptotuneEmulator
from afsim.emulators.scf4 import Scf4Emulator

PROFILE = CameraProfile(lens_range=(0, 10), code_map=((0, 400), (10, 700)))
STEPPER = replace(PROFILE, code_map=((0, -1000), (10, 1000)))


@pytest.mark.parametrize("name", CHIP_EMULATORS)
def test_every_coil_chip_works_through_the_bus_pirate(name):
    chip = CHIP_EMULATORS[name]()
    with BusPirateEmulator({0x0C: chip}, powers_chips=True) as pirate:
        with (
            BusPirate(pirate.port, power=True) as bus,
            I2cLens(bus, replace(PROFILE, lens_chip=name), sleep=lambda _: None) as lens,
        ):
            lens.move(5)
            assert chip.code == 550
            chip.power_cycle()
            lens.refresh()
            assert chip.code == 550
        pirate.catch_up()
        assert (pirate.mode, chip.powered) == ("terminal", False)


def test_the_bus_pirate_reports_a_missing_chip_and_splits_long_writes():
    chip = CHIP_EMULATORS["dw9807"]()
    with BusPirateEmulator({0x0C: chip}) as pirate, BusPirate(pirate.port) as bus:
        with pytest.raises(DeviceError, match="no acknowledge from 0x0d"):
            bus.read_byte(0x0D)
        bus.write(0x0C, bytes(range(0x20, 0x48)))
        assert chip.writes[-1] == bytes(range(0x20, 0x48))


def test_the_bus_pirate_recovers_from_ctrl_c_within_a_write(monkeypatch):
    chip = CHIP_EMULATORS["dw9807"]()
    with BusPirateEmulator({0x0C: chip}) as pirate, BusPirate(pirate.port) as bus:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(SerialPort, "read", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
            bus.write(0x0C, b"\x03\x01\x2c")
        bus.write(0x0C, b"\x03\x00\x10")
        assert list(pirate.commands) == ["03 01 2c", "03 00 10"]


def test_a_bus_pirate_left_in_i2c_mode_opens_again():
    with BusPirateEmulator({0x0C: CHIP_EMULATORS["dw9719"]()}) as pirate:
        BusPirate(pirate.port, hold=True).close()
        assert pirate.mode == "i2c"
        BusPirate(pirate.port).close()


def test_optotune_bytes_match_the_known_examples():
    assert crc16(b"123456789") == b"\x3d\xbb"
    profile = replace(PROFILE, code_map=((0, 0), (10, 2404)))
    with OptotuneEmulator() as driver, OptotuneLens(driver.port, profile, mode="current") as lens:
        lens.move(5)
        driver.catch_up()
        assert driver.commands[-1] == "41 77 04 b2 26 93"


@pytest.mark.parametrize("firmware", "AF")
def test_optotune_keeps_to_its_power_range_and_parks(firmware):
    with OptotuneEmulator(firmware=firmware, power_range=(-2, 3)) as driver:
        with OptotuneLens(driver.port, CameraProfile()) as lens:
            assert lens.limits == (0, 3)
            lens.move(2.5)
            driver.temperature_c = 0x0D0A / 16  # a number that looks like a line end
            assert lens.temperature_c() == driver.temperature_c
            assert driver.power == 2.5
        driver.catch_up()
        assert driver.power == 0


def test_optotune_reports_a_refused_move():
    with OptotuneEmulator() as driver, OptotuneLens(driver.port, CameraProfile()) as lens:
        driver.catch_up()
        driver.damage_next = True
        lens.move(2)
        with pytest.raises(DeviceError, match=r"refused|damaged"):
            lens.temperature_c()


@pytest.mark.parametrize("start", [-700, 0, 900])
def test_scf4_homes_from_either_side_and_retargets_in_flight(start):
    with Scf4Emulator(start_steps=start) as motor, Scf4Lens(motor.port, STEPPER) as lens:
        assert motor.steps == -800
        for position in (10, 0, 99, 7.5):
            lens.move(position)
        lens.wait()
        assert motor.steps == 500


def test_scf4_takes_its_motor_settings():
    with Scf4Emulator() as motor:
        Scf4Lens(motor.port, STEPPER, motor_current=150, idle_current=0, step_period=900).close()
        assert [motor.settings[f"{code} B"] for code in ("M234", "M235", "M240")] == [150, 0, 900]
        with pytest.raises(InputError, match="motor_current"):
            Scf4Lens(motor.port, STEPPER, motor_current=256)


def test_scf4_stops_when_it_cannot_find_home():
    with Scf4Emulator() as motor:
        motor.sensor_works = False
        with pytest.raises(DeviceError, match="home sensor"):
            Scf4Lens(motor.port, STEPPER, travel_timeout_s=0.1)
        assert not motor.is_moving
        with pytest.raises(InputError, match="code_map"):
            Scf4Lens(motor.port, CameraProfile())


@pytest.mark.parametrize(
    "open_device",
    [
        lambda port: BusPirate(port, timeout_s=0.05),
        lambda port: OptotuneLens(port, PROFILE, timeout_s=0.05),
        lambda port: Scf4Lens(port, STEPPER, timeout_s=0.05),
    ],
)
def test_a_mute_device_is_named_and_its_port_released(open_device):
    with OptotuneEmulator() as device:
        device.silent = True
        with pytest.raises(DeviceError, match=f"on {device.port} did not"):
            open_device(device.port)
        SerialPort(device.port, "test").close()
