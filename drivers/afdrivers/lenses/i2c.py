"""A voice coil driven over I2C."""

import errno
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from afcore.errors import DeviceError
from afcore.profile import CameraProfile
from afdrivers.faults import FaultLog
from afdrivers.lenses.bus import I2cBus
from afdrivers.lenses.chips import COIL_ADDRESS, Write, find_chip
from afdrivers.lenses.coded import WRITE_ERRORS, CodedLens
from afdrivers.lenses.scale import START_DIOPTRES

_BUSY_POLLS = 10
_BUSY_POLL_S = 0.001


class I2cLens(CodedLens):
    """The chip named by `profile.lens_chip`. Whoever opened the bus closes it.

    `kernel_code` is for a chip that a kernel driver also holds: it is the code that the kernel
    last set. Parking then leaves the chip awake, since the kernel decides when it sleeps.
    """

    def __init__(
        self,
        bus: I2cBus,
        profile: CameraProfile,
        *,
        address: int = COIL_ADDRESS,
        start: float = START_DIOPTRES,
        hold: bool = False,
        ringing_control: bool | None = None,
        kernel_code: int | None = None,
        faults: FaultLog | None = None,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self.chip = chip = find_chip(profile.lens_chip)
        self._bus, self._address, self._kernel_code = bus, address, kernel_code
        if ringing_control is None:
            ringing_control = chip.ringing_control_by_default
        self._wake_writes = chip.wake + (chip.ringing_control if ringing_control else ())
        self._settings: list[int] | None = None
        self.codes, self.rest_code, self.first_code = (
            (0, chip.max_code),
            chip.rest_code,
            kernel_code,
        )
        self.ramp_codes, self.ramp_step_s = chip.ramp_codes, chip.ramp_step_s
        super().__init__(profile, start=start, hold=hold, faults=faults, sleep=sleep)

    def write_code(self, code: int) -> None:
        if self.chip.busy_register is not None:
            self._wait_until_idle(self.chip.busy_register)
        self._bus.write(self._address, self.chip.move_bytes(code))

    def wake(self) -> None:
        self.sleep(self.chip.power_up_s)
        self._send(self._wake_writes)
        super().wake()
        # A chip that cannot be read back must not be taken for one that keeps resetting.
        with suppress(*WRITE_ERRORS):
            self._settings = self._read_settings() if self._holds_code() else None

    def was_reset(self) -> bool:
        if self._settings is None:
            return False
        return not self._holds_code() or self._read_settings() != self._settings

    def park(self) -> None:
        if self._kernel_code is None:
            super().park()
            self._send(self.chip.sleep)
        else:
            self.ramp_to(self._kernel_code)  # the kernel's own park starts from there

    def explain(self, error: Exception) -> DeviceError:
        chip = f"the {self.chip.name} at I2C address {self._address:#04x}"
        if isinstance(error, OSError) and error.errno == errno.EBUSY:
            return DeviceError(f"a kernel driver holds {chip}: use the v4l2 lens path")
        return DeviceError(
            f"{chip} does not answer ({error}): check the bus number and the cable. "
            "The chip is usually powered only while its camera streams"
        )

    def _wait_until_idle(self, register: int) -> None:
        for _ in range(_BUSY_POLLS):
            if self._read(register) == 0:
                return
            self.sleep(_BUSY_POLL_S)
        raise DeviceError("it stays busy")

    def _send(self, writes: Iterable[Write]) -> None:
        for write in writes:
            with suppress(*(WRITE_ERRORS if write.may_nack else ())):
                self._bus.write(self._address, bytes.fromhex(write.data))
            self.sleep(write.wait_s)

    def _read(self, register: int) -> int:
        self._bus.write(self._address, bytes([register]))
        return self._bus.read_byte(self._address)

    def _read_settings(self) -> list[int]:
        return [self._read(register) for register in self.chip.setting_registers]

    def _holds_code(self) -> bool:
        high, low = self.chip.move_bytes(self.code)[-2:]
        register = self.chip.position_register
        if register is None:
            return self._bus.read_byte(self._address) & 0x3F == high  # the top two bits are flags
        return (self._read(register), self._read(register + 1)) == (high, low)
