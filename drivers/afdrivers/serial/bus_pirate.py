"""A Bus Pirate v3 or v4 as an I2C bus."""

from contextlib import suppress

from afcore.checks import check_count
from afcore.devices import Device
from afcore.errors import DeviceError, InputError
from afdrivers.serial.port import BAUD, SerialPort

_BINARY_MODE, _I2C_MODE, _TERMINAL = b"\x00", b"\x02", b"\x0f"
_START, _STOP, _READ, _NACK = 0x02, 0x03, 0x04, 0x07
_WRITE, _PERIPHERALS, _SPEED = 0x10, 0x40, 0x60
_POWER, _PULL_UPS = 0x08, 0x04
_DONE, _ACKNOWLEDGED = 0x01, 0x00
_SPEEDS_KHZ = (5, 50, 100, 400)
_MOST_WRITTEN = 16
_FIFO_BYTES = 4  # more than this in flight overruns a v3's UART while it clocks the bus
_ENTRY_TRIES = 40  # it takes 20 zeros, after finishing any write that an earlier run left open


class BusPirate(Device):
    """An `I2cBus`. `power` switches on its supplies, which stay on after closing if `hold`."""

    def __init__(
        self,
        port: str,
        *,
        speed_khz: int = 100,
        power: bool = False,
        pull_ups: bool = False,
        hold: bool = False,
        baud: int = BAUD,
        timeout_s: float = 2.0,
    ) -> None:
        if speed_khz not in _SPEEDS_KHZ:
            raise InputError(f"speed_khz must be 5, 50, 100 or 400, not {speed_khz!r}")
        self._timeout_s, self._hold = timeout_s, hold
        self._settings = bytes(
            [
                _SPEED | _SPEEDS_KHZ.index(speed_khz),
                _PERIPHERALS | _POWER * bool(power) | _PULL_UPS * bool(pull_ups),
            ]
        )
        self._owed = 0  # replies to an exchange that was cut short
        self._unsent = b""
        self._port = SerialPort(port, "Bus Pirate", baud)
        with self._port.closed_on_failure():
            self._enter_i2c_mode()

    def write(self, address: int, data: bytes) -> None:
        """One write transaction."""
        payload = bytes([check_count("I2C address", address, 0, 0x7F) << 1]) + data
        sent, expected = [_START], [_DONE]
        for first in range(0, len(payload), _MOST_WRITTEN):
            part = payload[first : first + _MOST_WRITTEN]
            sent += [_WRITE | len(part) - 1, *part]
            expected += [_DONE] + [_ACKNOWLEDGED] * len(part)
        self._check(address, self._exchange(bytes([*sent, _STOP])), [*expected, _DONE])

    def read_byte(self, address: int) -> int:
        """One read transaction of one byte."""
        header = check_count("I2C address", address, 0, 0x7F) << 1 | 1
        replies = self._exchange(bytes([_START, _WRITE, header, _READ, _NACK, _STOP]))
        self._check(address, replies, [_DONE, _DONE, _ACKNOWLEDGED, replies[3], _DONE, _DONE])
        return replies[3]

    def close(self) -> None:
        try:
            with suppress(DeviceError):
                if not self._hold:
                    self._exchange(bytes([_PERIPHERALS]))
                    self._port.write(_BINARY_MODE + _TERMINAL)
        finally:
            self._port.close()

    def _enter_i2c_mode(self) -> None:
        for attempt in range(_ENTRY_TRIES + 1):
            self._port.write(_BINARY_MODE)
            wait_s = self._timeout_s if attempt == _ENTRY_TRIES else 0.005
            if self._port.read_through(b"BBIO1", wait_s) is not None:
                self._port.write(_I2C_MODE)  # each spare zero earns another BBIO1, skipped here
                if self._port.read_through(b"I2C1", self._timeout_s) is not None:
                    break
        else:
            raise DeviceError(
                f"{self._port.name} did not enter binary I2C mode: check the port; "
                "versions 5 and later speak another protocol"
            )
        if self._exchange(self._settings) != bytes([_DONE, _DONE]):
            raise DeviceError(f"{self._port.name} refused its speed or power settings")

    def _exchange(self, commands: bytes) -> bytes:
        """Each byte earns one in reply."""
        # Ctrl-C can cut a write in two. Finish it, or the next commands would be taken as its data.
        self._flush()
        self._port.take_unread()
        self._unsent = commands
        return self._flush()

    def _flush(self) -> bytes:
        replies = b""
        while self._owed or self._unsent:
            if not self._owed:
                window, self._unsent = self._unsent[:_FIFO_BYTES], self._unsent[_FIFO_BYTES:]
                self._owed = len(window)
                self._port.write(window)
            try:
                replies += self._port.read(self._owed, self._timeout_s)
            except DeviceError:
                self._owed = 0
                raise
            self._owed = 0
        return replies

    def _check(self, address: int, replies: bytes, expected: list[int]) -> None:
        if list(replies) != expected:
            raise DeviceError(f"no acknowledge from {address:#04x} through {self._port.name}")
