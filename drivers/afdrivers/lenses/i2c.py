"""A voice coil driven over I2C."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from afcore.devices import Lens
from afcore.errors import DeviceError
from afcore.profile import CameraProfile
from afdrivers.faults import FaultLog
from afdrivers.lenses.bus import I2cBus
from afdrivers.lenses.chips import COIL_ADDRESS, Write, find_chip
from afdrivers.lenses.scale import START_DIOPTRES, CodeScale

_BUS_ERRORS = (OSError, DeviceError)
_RETRY_WAITS_S = (0.0, 0.002, 0.02, 0.08)  # together, longer than a camera supply takes to rise
_BUSY_POLLS = 10
_BUSY_POLL_S = 0.001


class I2cLens(Lens):
    """The chip named by `profile.lens_chip`. Whoever opened the bus closes it.

    `kernel_code` is for a chip that a kernel driver also holds: it is the code that the kernel
    last set. Closing returns there and leaves the chip awake, so the kernel's own park is smooth.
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
        self.scale = CodeScale(profile, 0, chip.max_code)
        self.faults = faults or FaultLog()
        self._bus, self._address, self._sleep = bus, address, sleep
        self._hold, self._kernel_code = hold, kernel_code
        if ringing_control is None:
            ringing_control = chip.ringing_control_by_default
        self._wake_writes = chip.wake + (chip.ringing_control if ringing_control else ())
        self._position = self.scale.clamp(start)
        self._code = chip.rest_code if kernel_code is None else kernel_code
        self._settings: list[int] | None = None
        self._is_open = True
        try:
            self._with_retries(lambda: self._wake(self._code))
        except BaseException:
            self.close()
            raise

    @property
    def limits(self) -> tuple[float, float]:
        return self.scale.limits

    @property
    def position(self) -> float:
        return self._position

    def move(self, dioptres: float) -> None:
        if not self._is_open:
            raise DeviceError("the lens is closed")
        dioptres = self.scale.clamp(dioptres)
        code = self.scale.code(dioptres)
        if code != self._code:
            self._with_retries(lambda: self._set(code))
        self._position = dioptres

    def refresh(self) -> None:
        """Restore the chip if its supply dropped, which it does not report. Call now and then."""
        if self._is_open and self._settings is not None:
            self._with_retries(self._restore_if_reset)

    def close(self) -> None:
        was_open, self._is_open = self._is_open, False
        if not was_open or self._hold:
            return
        with suppress(*_BUS_ERRORS):  # a chip that has lost power is parked already
            self._with_retries(self._park, rewake=False)

    def _park(self) -> None:
        if self._kernel_code is not None:
            self._ramp(self._kernel_code)
        else:
            self._ramp(self.chip.rest_code)
            self._send(self.chip.sleep)

    def _wake(self, from_code: int) -> None:
        self._sleep(self.chip.power_up_s)
        self._send(self._wake_writes)
        self._code = from_code
        self._ramp(self.scale.code(self._position))
        # A chip that cannot be read back must not be taken for one that keeps resetting.
        self._settings = None
        with suppress(*_BUS_ERRORS):
            self._settings = self._read_settings() if self._holds_code() else None

    def _restore_if_reset(self) -> None:
        if not self._holds_code() or self._read_settings() != self._settings:
            self.faults.note("lens reset", "the lens chip lost its settings, which were restored")
            self._wake(self.chip.rest_code)

    def _with_retries(self, action: Callable[[], None], rewake: bool = True) -> None:
        for attempt, wait_s in enumerate((*_RETRY_WAITS_S, None)):
            try:
                if attempt > 1 and rewake:  # more than a glitch, so the supply may have dropped
                    self._wake(self.chip.rest_code)
                return action()
            except _BUS_ERRORS as error:
                if wait_s is None:
                    raise DeviceError(
                        f"the {self.chip.name} at I2C address {self._address:#04x} does not answer "
                        f"({error}): check the bus number and the cable. The chip is usually "
                        "powered only while its camera is open"
                    ) from error
                self.faults.note("lens retry", f"retrying the lens after an I2C error: {error}")
                self._sleep(wait_s)

    def _ramp(self, target: int) -> None:
        """Creep to `target`, so that the lens does not strike its end stop."""
        step = self.chip.ramp_codes
        while True:
            self._set(min(max(target, self._code - step), self._code + step))
            if self._code == target:
                return
            self._sleep(self.chip.ramp_step_s)

    def _set(self, code: int) -> None:
        if self.chip.busy_register is not None:
            self._wait_until_idle(self.chip.busy_register)
        self._bus.write(self._address, self.chip.move_bytes(code))
        self._code = code

    def _wait_until_idle(self, register: int) -> None:
        for _ in range(_BUSY_POLLS):
            if self._read(register) == 0:
                return
            self._sleep(_BUSY_POLL_S)
        raise DeviceError("it stays busy")

    def _send(self, writes: Iterable[Write]) -> None:
        for write in writes:
            with suppress(*(_BUS_ERRORS if write.may_nack else ())):
                self._bus.write(self._address, bytes.fromhex(write.data))
            self._sleep(write.wait_s)

    def _read(self, register: int) -> int:
        self._bus.write(self._address, bytes([register]))
        return self._bus.read_byte(self._address)

    def _read_settings(self) -> list[int]:
        return [self._read(register) for register in self.chip.setting_registers]

    def _holds_code(self) -> bool:
        high, low = self.chip.move_bytes(self._code)[-2:]
        register = self.chip.position_register
        if register is None:
            return self._bus.read_byte(self._address) & 0x3F == high  # the top two bits are flags
        return (self._read(register), self._read(register + 1)) == (high, low)
