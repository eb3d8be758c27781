"""An Optotune liquid lens on a Lens Driver 4."""

import struct
from dataclasses import replace
from typing import Any

from afcore.errors import DeviceError, InputError
from afcore.profile import CameraProfile
from afdrivers.lenses.scale import START_DIOPTRES, CodeScale
from afdrivers.serial.lens import SerialLens
from afdrivers.serial.port import BAUD, SerialPort

_CODES_PER_DIOPTRE = 200
_FIRMWARE_A_ZERO = 5 * _CODES_PER_DIOPTRE
_FULL_CURRENT = 4095


def crc16(data: bytes) -> bytes:
    """CRC-16/ARC, low byte first."""
    crc = 0
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0xA001 * (crc & 1)
    return crc.to_bytes(2, "little")


class OptotuneLens(SerialLens):
    """In `power` mode the driver offsets temperature, and a code is 1/200 dioptre of lens power.

    Without a `code_map`, the lens is taken to sit before an objective focused at infinity.
    In `current` mode a code is 1/4095 of full current, and the profile must have a `code_map`.
    """

    def __init__(
        self,
        port: str,
        profile: CameraProfile,
        *,
        mode: str = "power",
        start: float = START_DIOPTRES,
        hold: bool = False,
        baud: int = BAUD,
        timeout_s: float = 2.0,
    ) -> None:
        if mode not in ("power", "current"):
            raise InputError(f"the Optotune's mode must be power or current, not {mode!r}")
        if mode == "current" and profile.code_map is None:
            raise InputError("an Optotune in current mode needs a code_map in the profile")
        self._is_power_mode = mode == "power"
        super().__init__(SerialPort(port, "Optotune driver", baud), hold, timeout_s)
        with self._port.closed_on_failure():
            self._port.write(b"Start")
            if self._port.read_through(b"Ready\r\n", timeout_s) is None:
                raise DeviceError(f"{self._port.name} did not answer Start: check the port")
            if self._is_power_mode:
                self._enter_power_mode(profile)
            else:
                self._ask(b"MwDA", ">3x")
                self._codes = (-_FULL_CURRENT, _FULL_CURRENT)
                self.scale = CodeScale(profile, *self._codes)
            self.move(start)

    def temperature_c(self) -> float:
        """The lens's own temperature."""
        return float(self._ask(b"TCA", ">3xh")[0] / 16)

    def _enter_power_mode(self, profile: CameraProfile) -> None:
        self._zero = _FIRMWARE_A_ZERO if self._ask(b"H", ">xc") == (b"A",) else 0
        status, highest, lowest = self._ask(b"MwCA", ">3xBhh")
        if lowest >= highest:
            raise DeviceError(f"{self._port.name} has no focal power range (status {status:#04x})")
        self._codes = (lowest - self._zero, highest - self._zero)
        code_map = profile.code_map or ((0.0, 0), (1.0, _CODES_PER_DIOPTRE))
        self.scale = CodeScale(replace(profile, code_map=code_map), *self._codes)

    def _send_code(self, code: int) -> None:
        if self._is_power_mode:
            self._tell(b"PwDA" + struct.pack(">hxx", code + self._zero))
        else:
            self._tell(b"Aw" + struct.pack(">h", code))

    def _park(self) -> None:
        self._port.take_unread()
        self._send_code(min(max(0, self._codes[0]), self._codes[1]))

    def _tell(self, command: bytes) -> None:
        # A move is answered only if it was refused, so this is the first that we hear of it.
        if complaint := self._port.take_unread():
            raise DeviceError(f"{self._port.name} refused a command ({complaint!r})")
        self._port.write(command + crc16(command))

    def _ask(self, command: bytes, layout: str) -> tuple[Any, ...]:
        self._tell(command)
        size = struct.calcsize(layout)
        reply = self._port.read(size + 4, self._timeout_s)  # by length: a number may hold CR LF
        if reply[size:] != crc16(reply[:size]) + b"\r\n":
            raise DeviceError(f"{self._port.name} sent a damaged reply to {command.decode()}")
        return struct.unpack(layout, reply[:size])
