"""Voice-coil driver chips, as data. They share one address, and their protocols clash."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from afcore.checks import check_count
from afcore.errors import InputError
from afdrivers import outside

COIL_ADDRESS = 0x0C


class Write(NamedTuple):
    """One I2C transaction in hex, and the pause that the chip needs after it."""

    data: str
    wait_s: float = 0.0
    may_nack: bool = False


@dataclass(frozen=True, kw_only=True)
class CoilChip:
    """One chip's protocol. A position is a big-endian 16-bit word of `code << shift`."""

    name: str
    max_code: int = 1023
    rest_code: int = 0
    """The code that draws no current."""
    position_register: int | None = 0x03
    shift: int = 0
    busy_register: int | None = None
    """Must read 0 before a move."""
    setting_registers: tuple[int, ...] = (0x02,)
    """These lose what waking wrote to them if the supply drops."""
    power_up_s: float = 0.0
    wake: tuple[Write, ...] = ()
    ringing_control: tuple[Write, ...] = ()
    ringing_control_by_default: bool = True
    sleep: tuple[Write, ...] = ()
    ramp_codes: int = 16
    ramp_step_s: float = 0.001

    def __post_init__(self) -> None:
        check_count("shift", self.shift, 0, 15)
        check_count("max_code", self.max_code, 1, 0xFFFF >> self.shift)
        check_count("rest_code", self.rest_code, 0, self.max_code)
        check_count("ramp_codes", self.ramp_codes, 1, self.max_code)
        for write in (*self.wake, *self.ringing_control, *self.sleep):
            if not re.fullmatch(r"\s*([0-9a-fA-F]{2}\s*)+", write.data):
                raise InputError(f"a Write takes bytes in hex, such as '02 00', not {write.data!r}")

    def move_bytes(self, code: int) -> bytes:
        """The transaction that sets `code`."""
        word = (code << self.shift).to_bytes(2, "big")
        return word if self.position_register is None else bytes([self.position_register]) + word


_DW9807 = CoilChip(
    name="dw9807",
    busy_register=0x05,
    wake=(Write("02 00", 0.0001),),
    ringing_control=(Write("02 02"),),
    ringing_control_by_default=False,  # it differs between look-alike chips
    sleep=(Write("02 01"),),
)

CHIPS = {
    chip.name: chip
    for chip in (
        CoilChip(
            name="dw9714",
            position_register=None,
            shift=4,
            setting_registers=(),
            power_up_s=0.012,
            # Unlock, dual-level control in 6.33 ms, default time base, lock.
            ringing_control=(Write("EC A3"), Write("A1 0D"), Write("F2 00"), Write("DC 51")),
        ),
        _DW9807,
        replace(_DW9807, name="dw9817", rest_code=512),
        CoilChip(
            name="dw9719",
            wake=(Write("02 01", 0.0001, may_nack=True), Write("02 00", 0.0001)),
            ringing_control=(Write("02 02"), Write("06 40"), Write("07 60")),
            sleep=(Write("02 01"),),
        ),
        CoilChip(
            name="dw9768",
            power_up_s=0.001,
            wake=(Write("02 00", 0.001),),
            ringing_control=(Write("02 02"), Write("06 41"), Write("07 20")),
            sleep=(Write("02 01", 0.001),),
            ramp_step_s=0.00665,  # the time that one shaped move takes
        ),
        CoilChip(
            name="ak7375",
            max_code=4095,
            position_register=0x00,
            shift=4,
            power_up_s=0.010,
            wake=(Write("02 00"),),
            sleep=(Write("02 40"),),
            ramp_codes=64,
        ),
    )
}


def find_chip(name: str | None) -> CoilChip:
    """The chip of that name, of a device-tree name such as `dw9817-vcm`, or of another package."""
    if chip := known_chip(name):
        return chip
    problem = f"unknown lens chip {name!r}" if name else "the lens chip is not named"
    raise InputError(
        f"{problem}: set lens_chip in the profile to one of {', '.join(CHIPS)}, "
        f"{outside.also_installed(outside.CHIPS)} (they share an address, so probing is unsafe)"
    )


def known_chip(name: str | None) -> CoilChip | None:
    """As `find_chip`, but None for a name that nothing provides."""
    if not name:
        return None
    if chip := CHIPS.get(name.lower().removesuffix("-vcm")):
        return chip
    if (found := outside.find(outside.CHIPS, name)) is None:
        return None
    if not isinstance(found.target, CoilChip):
        raise InputError(f"{found.name} is not a CoilChip")
    return found.target
