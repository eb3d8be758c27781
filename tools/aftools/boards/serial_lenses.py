"""Lenses on a serial port, as `--lens` or a rig file names them."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Literal

from afcore.checks import check_count
from afcore.devices import Lens
from afcore.errors import InputError
from afcore.profile import CameraProfile
from afdrivers.lenses.i2c import I2cLens

SERIAL_LENSES = ("bus-pirate", "grbl", "optotune", "scf4")


@dataclass(frozen=True, kw_only=True)
class LensSettings:
    """A rig file's `[lens]`. Each field is a key; docs/rigs.md describes them."""

    driver: str = "auto"
    port: str | None = None
    baud: int = 115200
    chip: str | None = None
    address: int = 0x0C
    speed_khz: Literal[5, 50, 100, 400] = 100
    power: bool = False
    pull_ups: bool = False
    mode: Literal["power", "current"] = "power"
    axis: str | None = None
    homing: bool | None = None
    feed_mm_min: float = 300.0
    reverse_homing: bool = False
    motor_current: int = 190
    idle_current: int = 120
    step_period: int = 600

    def __post_init__(self) -> None:
        check_count("lens.address", self.address, 0, 0x7F)
        axes = "XYZ" if self.driver == "grbl" else "ABC"
        if self.axis is not None and self.axis.upper() not in [*axes]:
            raise InputError(f"lens.axis must be one of {', '.join(axes)}, not {self.axis!r}")
        if (self.driver in SERIAL_LENSES) != (self.port is not None):
            raise InputError(f"lens.port goes with a lens.driver of {', '.join(SERIAL_LENSES)}")


def open_serial_lens(
    lens: LensSettings,
    ports: ExitStack,
    profile: CameraProfile,
    *,
    hold: bool = False,
    ringing_control: bool | None = None,
) -> Lens:
    """The lens. Any bridge to it closes with `ports`, which must outlive the lens."""
    from afdrivers.serial import BusPirate, GrblLens, OptotuneLens, Scf4Lens

    port, baud = lens.port or "", lens.baud
    if lens.driver == "optotune":
        return OptotuneLens(port, profile, mode=lens.mode, hold=hold, baud=baud)
    if lens.driver == "grbl":
        return GrblLens(
            port,
            profile,
            axis=lens.axis or "Z",
            feed_mm_min=lens.feed_mm_min,
            homing=lens.homing,
            hold=hold,
            baud=baud,
        )
    if lens.driver == "scf4":
        return Scf4Lens(
            port,
            profile,
            axis=lens.axis or "B",
            reverse_homing=lens.reverse_homing,
            motor_current=lens.motor_current,
            idle_current=lens.idle_current,
            step_period=lens.step_period,
            hold=hold,
            baud=baud,
        )
    bridge = BusPirate(
        port,
        speed_khz=lens.speed_khz,
        power=lens.power,
        pull_ups=lens.pull_ups,
        hold=hold,
        baud=baud,
    )
    bus = ports.enter_context(bridge)
    profile = replace(profile, lens_chip=lens.chip or profile.lens_chip)
    return I2cLens(bus, profile, address=lens.address, hold=hold, ringing_control=ringing_control)
