"""Voice-coil driver chips at register level, and an I2C bus to put them on.

A chip takes any bytes, as the real ones do, so the wrong protocol shows as a wrong position.
"""

from collections import deque
from collections.abc import Callable, Mapping

_CONTROL, _POSITION, _STATUS = 0x02, 0x03, 0x05
_KEPT_WRITES = 4096


def _nack() -> OSError:
    return OSError(121, "Remote I/O error")


class ChipEmulator:
    """What all chips share. `drive` is called with each new code that reaches the coil."""

    max_code = 1023
    rest_code = 0

    def __init__(self, drive: Callable[[int], None] = lambda code: None) -> None:
        self.drive = drive
        self.code = self.rest_code
        self.powered = True
        self.nacks_due = 0
        """How many of the next transactions to refuse."""
        self.writes: deque[bytes] = deque(maxlen=_KEPT_WRITES)
        self._reset()

    @property
    def ringing_control(self) -> bool:
        """Whether moves are shaped so that the coil does not ring."""
        raise NotImplementedError

    def write(self, data: bytes) -> None:
        """One write transaction. Raises OSError for a NACK."""
        self._acknowledge()
        self.writes.append(bytes(data))
        self._take(bytes(data))

    def read(self, count: int) -> bytes:
        """One read transaction. Raises OSError for a NACK."""
        self._acknowledge()
        return self._give(count)

    def power_cycle(self) -> None:
        """Drop the supply for a moment: the settings are lost and the lens falls to rest."""
        self._reset()
        self._output(self.rest_code)

    def _acknowledge(self) -> None:
        if self.nacks_due or not self.powered:
            self.nacks_due = max(self.nacks_due - 1, 0)
            raise _nack()

    def _output(self, code: int) -> None:
        if code != self.code:
            self.code = code
            self.drive(code)

    def _reset(self) -> None:
        raise NotImplementedError

    def _take(self, data: bytes) -> None:
        raise NotImplementedError

    def _give(self, count: int) -> bytes:
        raise NotImplementedError


class Dw9714(ChipEmulator):
    """No registers: each 16-bit word is a position, or a setting while protection is off."""

    @property
    def ringing_control(self) -> bool:
        return self._dual_level

    def _reset(self) -> None:
        self._word, self._protected, self._dual_level = 0, True, False

    def _take(self, data: bytes) -> None:
        for first in range(0, len(data) - 1, 2):
            word = int.from_bytes(data[first : first + 2], "big")
            if word in (0xECA3, 0xDC51):
                self._protected = word == 0xDC51
            elif self._protected:
                self._word = word
                self._output(0 if word & 0x8000 else word >> 4 & 0x3FF)
            elif word >> 8 == 0xA1:
                self._dual_level = bool(word & 0x08)

    def _give(self, count: int) -> bytes:
        return (self._word.to_bytes(2, "big") * count)[:count]


class Dw9807(ChipEmulator):
    """A register file behind a pointer that counts up. A move is lost while the chip is busy."""

    _position_register = _POSITION
    _control_at_reset = 0x00
    busy_reads_per_move = 0
    """How many status reads show busy after each move."""

    @property
    def ringing_control(self) -> bool:
        return bool(self.registers[_CONTROL] & 0x02)

    @property
    def awake(self) -> bool:
        """Whether the coil carries current."""
        return not self.registers[_CONTROL] & 0x01

    def _reset(self) -> None:
        self.registers = bytearray(256)
        self.registers[_CONTROL] = self._control_at_reset
        self.registers[_POSITION : _POSITION + 2] = self.rest_code.to_bytes(2, "big")
        self._pointer = self._busy_reads = 0

    def _take(self, data: bytes) -> None:
        if not data:
            return
        self._pointer = data[0]
        if len(data) > 1 and self._pointer == self._position_register:
            if self._busy_reads:
                return
            self._busy_reads = self.busy_reads_per_move
        for offset, value in enumerate(data[1:]):
            self.registers[(self._pointer + offset) % 256] = value
        self._output(self._commanded_code() if self.awake else self.rest_code)

    def _commanded_code(self) -> int:
        return int.from_bytes(self.registers[_POSITION : _POSITION + 2], "big") & 0x3FF

    def _give(self, count: int) -> bytes:
        if self._pointer == _STATUS and self._busy_reads:
            self._busy_reads -= 1
            return b"\x01" * count
        return bytes(self.registers[(self._pointer + offset) % 256] for offset in range(count))


class Dw9817(Dw9807):
    """Drives both ways, with no current at mid-scale."""

    rest_code = 512


class Dw9768(Dw9807):
    """Starts powered down."""

    _control_at_reset = 0x01


class Dw9719(Dw9768):
    """The first transaction after power-up only wakes its bus interface, and is refused."""

    def _reset(self) -> None:
        super()._reset()
        self.registers[0x00] = 0xF1
        self.nacks_due = 1


class Ak7375(Dw9807):
    """12 bits at register 0. Starts in standby."""

    max_code = 4095
    _position_register = 0x00
    _control_at_reset = 0x40

    @property
    def ringing_control(self) -> bool:
        return True  # its own servo damps the lens

    @property
    def awake(self) -> bool:
        return self.registers[_CONTROL] == 0x00

    def _commanded_code(self) -> int:
        return int.from_bytes(self.registers[:2], "big") >> 4


CHIP_EMULATORS: dict[str, type[ChipEmulator]] = {
    chip.__name__.lower(): chip for chip in (Dw9714, Dw9807, Dw9817, Dw9719, Dw9768, Ak7375)
}


class EmulatedI2cBus:
    """Chips by 7-bit address."""

    def __init__(self, chips: Mapping[int, ChipEmulator]) -> None:
        self.chips = dict(chips)

    def write(self, address: int, data: bytes) -> None:
        """Write to one chip."""
        self._chip(address).write(data)

    def read_byte(self, address: int) -> int:
        """Read one byte from one chip."""
        return self._chip(address).read(1)[0]

    def _chip(self, address: int) -> ChipEmulator:
        if address not in self.chips:
            raise _nack()
        return self.chips[address]
