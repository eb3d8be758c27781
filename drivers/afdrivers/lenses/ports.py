"""Naming a direct way to the lens, claiming it, and opening it."""

import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

from afcore.checks import check_range
from afcore.devices import Device, Lens
from afcore.errors import DeviceError, InputError
from afcore.profile import CameraProfile
from afdrivers import outside
from afdrivers.discovery import KernelLens, Survey
from afdrivers.faults import FaultLog
from afdrivers.host import Host, device_errors
from afdrivers.lenses.chips import COIL_ADDRESS, find_chip
from afdrivers.lenses.i2c import I2cLens
from afdrivers.lenses.scale import START_DIOPTRES
from afdrivers.lenses.v4l2 import V4l2Lens
from afdrivers.v4l2.controls import ControlId, get_control

AUTO, I2C, V4L2, LENS_POSITION, EXTERNAL = "auto", "i2c", "v4l2", "lens-position", "external"
_LOAD_I2C_DEV = "sudo modprobe i2c-dev && echo i2c-dev | sudo tee /etc/modules-load.d/afcore.conf"

LensMaker = Callable[[CameraProfile], Lens]

LENS_NEEDS = ("limits", "position", "move", "close")
_I2C_ADDRESSES = range(0x08, 0x78)


@dataclass(frozen=True)
class LensChoice:
    """Which lens to drive, and how."""

    path: str = AUTO
    """The lens path's name, which is its key in a profile's `path_latency_frames`."""
    node: str | None = None
    i2c: tuple[int, int] | None = None
    make: LensMaker | None = None
    hold: bool = False
    ringing_control: bool | None = None
    start: float = START_DIOPTRES

    @classmethod
    def parse(
        cls,
        lens: str | LensMaker,
        hold: bool,
        ringing_control: bool | None,
        limits: Sequence[float] | None = None,
    ) -> Self:
        """From `auto`, `lens-position`, `v4l2[:NODE]`, `i2c[:BUS[:ADDRESS]]` or a function.

        Any other text names another package's lens; see `outside.find`.
        The lens will start within `limits`.
        """
        choice = cls(hold=hold, ringing_control=ringing_control)
        if limits is not None:
            far, near = check_range("limits", limits)
            choice = replace(choice, start=min(max(choice.start, far), near))
        if callable(lens):
            return replace(choice, path=EXTERNAL, make=lens)
        name, _, where = str(lens).partition(":")
        name = name.lower()
        if name in (AUTO, LENS_POSITION, I2C) and not where:
            return replace(choice, path=name)
        if name == V4L2:
            return replace(choice, path=V4L2, node=where or None)
        place = re.fullmatch(r"(\d{1,4})(?::(?:0x)?([0-9a-f]{1,2}))?", where.lower(), re.ASCII)
        if name == I2C and place:
            address = int(place[2], 16) if place[2] else COIL_ADDRESS
            if address not in _I2C_ADDRESSES:
                raise InputError(f"an I2C address runs from 0x08 to 0x77, not {address:#04x}")
            return replace(choice, path=I2C, i2c=(int(place[1]), address))
        if name != I2C and (found := outside.find(outside.LENSES, str(lens))):
            make = partial(found.make, LENS_NEEDS, hold=hold, start=choice.start)
            return replace(choice, path=EXTERNAL, make=make)
        raise InputError(
            "lens must be one of auto, lens-position, v4l2[:NODE], i2c[:BUS[:ADDRESS]], "
            f"{outside.also_installed(outside.LENSES)}, not {lens!r}"
        )


class Hindrance(NamedTuple):
    """What stands in the way, and the command that removes it."""

    cause: str
    fix: str | None = None

    def __str__(self) -> str:
        return f"{self.cause}; fix: {self.fix}" if self.fix else self.cause


def why_no_i2c(host: Host, lens: KernelLens) -> Hindrance | None:
    """Why a kernel driver's lens cannot safely be driven over I2C, if it cannot."""
    if lens.chip is None or lens.i2c is None:
        return Hindrance("the device tree does not name a chip that afcore knows")
    bus = f"/dev/i2c-{lens.i2c[0]}"
    if bus not in host.nodes("i2c-"):
        return Hindrance(f"there is no {bus}", _LOAD_I2C_DEV)
    if not host.may_use(bus):
        return Hindrance(f"you may not use {bus}", "sudo usermod -aG i2c $USER, then log in again")
    return None


class LensPort(Device):
    """Sole use of a lens. Claiming writes nothing to it; `open` takes control."""

    def __init__(
        self, host: Host, found: Survey, choice: LensChoice, own: KernelLens | None
    ) -> None:
        """`own` is the camera's lens, for a choice that does not say where one is."""
        self._host, self._choice = host, choice
        self._i2c, self._kernel, node = choice.i2c, own, choice.node
        if self._i2c:
            self._kernel = next((lens for lens in found.lenses if lens.i2c == self._i2c), None)
        elif choice.path == I2C:
            if own is None or own.i2c is None:
                raise DeviceError("no kernel driver says where the lens is: give i2c:BUS")
            self._i2c = own.i2c
        if node is None and self._kernel and choice.path != EXTERNAL:
            node = self._kernel.path
        if node is None and choice.path == V4L2:
            raise DeviceError("found no lens for this camera; `afcore doctor` may say why")

        self.kernel_code: int | None = None
        """The code that the kernel driver last set, when we drive its chip over I2C."""
        with ExitStack() as opened:
            # Holding a kernel driver's node open also keeps its chip powered.
            if path := node or (self._i2c and f"/dev/i2c-{self._i2c[0]}"):
                with device_errors(f"claim the lens at {path}"):
                    self._node = opened.enter_context(host.open(path))
                    self._node.lock()
                    if node and choice.path == I2C:
                        self.kernel_code = get_control(self._node, ControlId.FOCUS_ABSOLUTE)
            self._resources = opened.pop_all()

    def open(self, profile: CameraProfile, faults: FaultLog) -> Lens:
        """The lens, which closes with this port."""
        choice, sleep = self._choice, self._host.sleep
        lens: Lens
        if choice.make is not None:
            lens = choice.make(profile)
        elif self._i2c is None:
            lens = V4l2Lens(
                self._node,
                profile,
                start=choice.start,
                hold=choice.hold,
                faults=faults,
                sleep=sleep,
            )
        else:
            lens = self._open_i2c(profile, faults, *self._i2c)
        self._resources.callback(lens.close)
        return lens

    def close(self) -> None:
        self._resources.close()

    def _open_i2c(self, profile: CameraProfile, faults: FaultLog, number: int, at: int) -> Lens:
        named = self._kernel.chip if self._kernel else None
        chip = find_chip(profile.lens_chip or named)
        if named and named != chip.name:
            raise InputError(f"the profile names a {chip.name}, but the kernel has a {named} there")
        with device_errors(f"open /dev/i2c-{number}"):
            bus = self._host.open_i2c(number, force=self.kernel_code is not None)
        return I2cLens(
            self._resources.enter_context(bus),
            replace(profile, lens_chip=profile.lens_chip or named),
            address=at,
            start=self._choice.start,
            hold=self._choice.hold,
            ringing_control=self._choice.ringing_control,
            kernel_code=self.kernel_code,
            faults=faults,
            sleep=self._host.sleep,
        )
