"""An Optotune Lens Driver 4."""

import struct
from collections.abc import Callable

from afsim.emulators.serial_device import SerialDevice

_LENGTHS = {b"Start": 5, b"MwDA": 6, b"MwCA": 6, b"PwDA": 10, b"TCA": 5, b"Aw": 6, b"H": 3}
_DIOPTRES_AT_FULL_CURRENT = 16.0


def _remainder(data: bytes) -> int:
    """The CRC register after `data`, bit by bit. It is 0 after an intact command."""
    remainder = 0
    for bit in (byte >> place & 1 for byte in data for place in range(8)):
        remainder = remainder >> 1 ^ (0xA001 if (remainder ^ bit) & 1 else 0)
    return remainder


class OptotuneEmulator(SerialDevice):
    """`drive` is called with each new lens power, in dioptres."""

    def __init__(
        self,
        drive: Callable[[float], None] = lambda dioptres: None,
        *,
        firmware: str = "A",
        power_range: tuple[float, float] = (-3.0, 14.0),
    ) -> None:
        super().__init__()
        self.power = 0.0
        self.temperature_c = 28.5
        self.damage_next = False
        """Set to flip a bit in the next command, as a noisy cable does."""
        self._drive, self._firmware, self._range = drive, firmware, power_range
        self._zero = 5.0 if firmware == "A" else 0.0
        self._mode = b"MwDA"
        self._pending = b""

    def _receive(self, data: bytes) -> None:
        self._pending += data
        while self._pending:
            names = [
                name for name in _LENGTHS if self._pending.startswith(name[: len(self._pending)])
            ]
            if not names:
                self._pending = self._pending[1:]
                continue
            if len(self._pending) < (length := _LENGTHS[names[0]]):
                return
            command, self._pending = self._pending[:length], self._pending[length:]
            self.commands.append(command.hex(" "))
            self._execute(names[0], command)

    def _execute(self, name: bytes, command: bytes) -> None:
        is_damaged, self.damage_next = self.damage_next, False
        if name == b"Start":
            self._set_power(0.0)
            self._send(b"Ready\r\n")
        elif is_damaged or _remainder(command):
            self._reply(b"E\x01")
        elif name == b"H":
            self._reply(b"H" + self._firmware.encode())
        elif name == b"TCA":
            self._reply(b"TCA" + struct.pack(">h", round(self.temperature_c * 16)))
        elif name == b"MwDA":
            self._mode = name
            self._reply(b"MDA")
        elif name == b"MwCA":
            self._mode = name
            lowest, highest = (round((power + self._zero) * 200) for power in self._range)
            self._reply(b"MCA" + struct.pack(">Bhh", 0, highest, lowest))
        elif (name, self._mode) == (b"Aw", b"MwDA"):
            self._set_power(struct.unpack(">h", command[2:4])[0] / 4095 * _DIOPTRES_AT_FULL_CURRENT)
        elif (name, self._mode) == (b"PwDA", b"MwCA"):
            power = struct.unpack(">h", command[4:6])[0] / 200 - self._zero
            self._set_power(min(max(power, self._range[0]), self._range[1]))

    def _set_power(self, dioptres: float) -> None:
        self.power = dioptres
        self._drive(dioptres)

    def _reply(self, payload: bytes) -> None:
        self._send(payload + struct.pack("<H", _remainder(payload)) + b"\r\n")
