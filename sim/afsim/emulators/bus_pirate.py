"""A Bus Pirate v3 in its binary modes, with coil chips on its I2C pins."""

from collections.abc import Mapping
from contextlib import suppress

from afsim.emulators.coil_chips import ChipEmulator
from afsim.emulators.serial_device import SerialDevice

_ZEROS_TO_ENTER = 20
_DONE, _UNKNOWN, _ACK, _NACK = b"\x01", b"\x00", b"\x00", b"\x01"


class BusPirateEmulator(SerialDevice):
    """`chips` are by 7-bit address. With `powers_chips`, they run from its switched supply."""

    def __init__(self, chips: Mapping[int, ChipEmulator], *, powers_chips: bool = False) -> None:
        super().__init__()
        self.chips, self._powers_chips = dict(chips), powers_chips
        self.mode = "terminal"
        self._zeros = self._bytes_due = 0
        self._chip: ChipEmulator | None = None
        self._written: bytearray | None = None  # None until the address has gone out
        self._switch_supply(False)

    def _receive(self, data: bytes) -> None:
        self._send(b"".join(self._answer(byte) for byte in data))

    def _answer(self, byte: int) -> bytes:
        if self.mode == "terminal":
            self._zeros = 0 if byte else self._zeros + 1
            return self._enter_binary_mode() if self._zeros == _ZEROS_TO_ENTER else b""
        if self._bytes_due:
            self._bytes_due -= 1
            return self._clock_out(byte)
        if byte == 0x00:
            return self._enter_binary_mode()
        if self.mode == "i2c":
            return self._answer_i2c(byte)
        if byte == 0x02:
            self.mode = "i2c"
            return b"I2C1"
        if byte == 0x0F:
            self.mode, self._zeros = "terminal", 0
            return _DONE + b"\r\nBus Pirate v3\r\nHiZ>"
        return _UNKNOWN

    def _enter_binary_mode(self) -> bytes:
        self.mode = "binary"
        self._switch_supply(False)
        return b"BBIO1"

    def _answer_i2c(self, byte: int) -> bytes:
        if byte in (0x02, 0x03):
            self._end_transaction()
        elif byte == 0x04:
            with suppress(OSError):
                if self._chip is not None:
                    return self._chip.read(1)
            return b"\xff"
        elif byte >> 4 == 0x1:
            self._bytes_due = (byte & 0x0F) + 1
        elif byte >> 4 == 0x4:
            self._switch_supply(bool(byte & 0x08))
        elif byte not in (0x06, 0x07) and byte >> 2 != 0x18:
            return _UNKNOWN
        return _DONE

    def _clock_out(self, byte: int) -> bytes:
        if self._written is not None:
            self._written.append(byte)
        else:
            self._written, self._chip = bytearray(), self.chips.get(byte >> 1)
            try:
                if self._chip is not None:
                    self._chip.write(b"")  # the address alone, which it may refuse
            except OSError:
                self._chip = None
        return _NACK if self._chip is None else _ACK

    def _end_transaction(self) -> None:
        with suppress(OSError):
            if self._chip is not None and self._written:
                self.commands.append(self._written.hex(" "))
                self._chip.write(bytes(self._written))
        self._chip = self._written = None

    def _switch_supply(self, is_on: bool) -> None:
        for chip in self.chips.values() if self._powers_chips else ():
            if chip.powered != is_on:
                chip.powered = is_on
                chip.power_cycle()
