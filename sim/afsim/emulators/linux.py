"""A Linux machine as the drivers see it: device nodes, their ioctls, sysfs and I2C buses.

Requests arrive as the kernel's own structures, and errors leave as the kernel's error numbers.
"""

import errno
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from afcore.errors import DeviceError
from afsim.clock import VirtualClock
from afsim.emulators.coil_chips import EmulatedI2cBus

FOCUS_ABSOLUTE, FOCUS_AUTO = 0x009A090A, 0x009A090C

# By the type letter and number of a request. Sub-devices share numbers with video nodes.
_REQUESTS = {
    ("V", 0): "querycap",
    ("V", 2): "enum_fmt",
    ("V", 4): "g_fmt",
    ("V", 5): "s_fmt",
    ("V", 8): "reqbufs",
    ("V", 9): "querybuf",
    ("V", 15): "qbuf",
    ("V", 17): "dqbuf",
    ("V", 18): "streamon",
    ("V", 19): "streamoff",
    ("V", 27): "g_ctrl",
    ("V", 28): "s_ctrl",
    ("V", 36): "queryctrl",
    ("V", 61): "g_selection",
    ("V", 71): "g_ext_ctrls",
    ("H", 0): "heap_alloc",
    ("b", 0): "buffer_sync",
    ("|", 1): "enum_entities",
    ("|", 2): "enum_links",
    ("|", 3): "setup_link",
}


def os_error(number: int) -> OSError:
    """The exception that a failed system call gives."""
    return OSError(number, os.strerror(number))


@dataclass
class Control:
    """A V4L2 control. As in the kernel, values are clamped, and an unchanged one is not resent."""

    lowest: int
    highest: int
    value: int
    step: int = 1
    apply: Callable[[int], None] = lambda value: None

    def set(self, value: int) -> None:
        """What `VIDIOC_S_CTRL` does."""
        value = min(max(value, self.lowest), self.highest)
        value -= (value - self.lowest) % self.step
        if value != self.value:
            self.apply(value)
            self.value = value


class EmulatedDevice:
    """What is behind a node. A method named after a request answers it."""

    def __init__(self) -> None:
        self.controls: dict[int, Control] = {}
        self.users = 0
        self.locked_by: object | None = None
        self.plugged_in = True
        self.permitted = True

    def opened(self) -> None:
        """Someone opens the node."""
        self.users += 1

    def closed(self) -> None:
        """Someone closes the node."""
        self.users -= 1

    def queryctrl(self, query: Any) -> None:
        control = self._control(query.id)
        query.minimum, query.maximum, query.step = control.lowest, control.highest, control.step

    def g_ctrl(self, request: Any) -> None:
        request.value = self._control(request.id).value

    def g_ext_ctrls(self, request: Any) -> None:
        request.controls[0].value64 = self._control(request.controls[0].id).value

    def s_ctrl(self, request: Any) -> None:
        self._control(request.id).set(request.value)

    def _control(self, number: int) -> Control:
        if number not in self.controls:
            raise os_error(errno.EINVAL)
        return self.controls[number]


class _Closing:
    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


class OpenNode(_Closing):
    """One open file on a device."""

    def __init__(self, path: str, device: EmulatedDevice) -> None:
        self.path = path
        self._device: Any = device
        self._is_open = True
        device.opened()

    def ioctl(self, request: int, argument: Any) -> None:
        if not self._is_open:
            raise os_error(errno.EBADF)
        if not self._device.plugged_in:
            raise os_error(errno.ENODEV)
        name = _REQUESTS.get((chr(request >> 8 & 0xFF), request & 0xFF), "")
        if not hasattr(self._device, name):
            raise os_error(errno.ENOTTY)
        getattr(self._device, name)(argument)

    def adopt(self, descriptor: int) -> "OpenNode":
        return OpenNode(self.path, self._device.files[descriptor])

    def map(self, offset: int, length: int) -> Any:
        return self._device.memory_at(offset)

    def wait(self, timeout_s: float) -> bool:
        return not self._device.plugged_in or bool(self._device.wait(timeout_s))

    def lock(self) -> None:
        if self._device.locked_by not in (None, self):
            raise os_error(errno.EAGAIN)
        self._device.locked_by = self

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            if self._device.locked_by is self:
                self._device.locked_by = None
            self._device.closed()


class I2cAdapter(EmulatedDevice):
    """`/dev/i2c-N`."""

    def __init__(self, bus: EmulatedI2cBus, kernel_addresses: tuple[int, ...] = ()) -> None:
        super().__init__()
        self.bus, self.kernel_addresses = bus, kernel_addresses


class _OpenBus(OpenNode):
    def __init__(self, path: str, adapter: EmulatedDevice, force: bool) -> None:
        super().__init__(path, adapter)
        self._force = force

    def write(self, address: int, data: bytes) -> None:
        self._reach(address).write(address, data)

    def read_byte(self, address: int) -> int:
        return self._reach(address).read_byte(address)

    def _reach(self, address: int) -> EmulatedI2cBus:
        adapter: I2cAdapter = self._device
        if address in adapter.kernel_addresses and not self._force:
            raise os_error(errno.EBUSY)
        return adapter.bus


class BridgeStatus(NamedTuple):
    """Whether afcore's libcamera bridge can be loaded."""

    was_built: bool = False
    problem: str | None = "the libcamera bridge is not built"
    fix: str | None = "run `afcore bridge build`"
    modules: tuple[str, ...] = ()


BRIDGE_READY = BridgeStatus(True, None, None)


class EmulatedHost:
    """Stands in for `afdrivers.host.Host`. It starts with nothing connected."""

    def __init__(self, clock: VirtualClock | None = None) -> None:
        self.clock = clock or VirtualClock()
        self.devices: dict[str, EmulatedDevice] = {}
        self.files: dict[str, str] = {}
        self.picamera2: Any = None
        """The module that importing picamera2 gives, if it is installed."""
        self.bridge = BridgeStatus()
        self.has_loaded_bridge = False
        self.state: Path | None = None
        """Where afcore may keep things between runs. By default nowhere, so that runs repeat."""

    @property
    def open_files(self) -> list[str]:
        """The nodes that someone holds."""
        return [path for path, device in self.devices.items() if device.users]

    def nodes(self, prefix: str) -> list[str]:
        present = (path for path, device in self.devices.items() if device.plugged_in)
        return [path for path in present if path.removeprefix(f"/dev/{prefix}").isdigit()]

    def read_text(self, path: str) -> str:
        return self.files.get(path, "")

    def may_use(self, path: str) -> bool:
        return path in self.devices and self.devices[path].permitted

    def open(self, path: str) -> OpenNode:
        return OpenNode(path, self._find(path))

    def open_i2c(self, number: int, force: bool) -> _OpenBus:
        path = f"/dev/i2c-{number}"
        return _OpenBus(path, self._find(path), force)

    def import_picamera2(self) -> Any:
        if self.picamera2 is None:
            raise DeviceError("picamera2 is missing: sudo apt install python3-picamera2")
        return self.picamera2

    def bridge_status(self) -> BridgeStatus:
        return self.bridge

    def load_bridge(self) -> None:
        if self.bridge.problem:
            raise DeviceError(f"{self.bridge.problem}: {self.bridge.fix}")
        self.has_loaded_bridge = True

    def state_folder(self) -> Path | None:
        return self.state

    def clock_ns(self) -> int:
        return self.clock.now_ns

    def sleep(self, seconds: float) -> None:
        self.clock.sleep(seconds)

    def _find(self, path: str) -> EmulatedDevice:
        if path not in self.devices or not self.devices[path].plugged_in:
            raise os_error(errno.ENOENT)
        if not self.devices[path].permitted:
            raise os_error(errno.EACCES)
        return self.devices[path]
