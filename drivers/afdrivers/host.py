"""Everything that the drivers ask of the operating system, so that an emulator can stand in."""

import ctypes
import errno
import fcntl
import mmap
import os
import select
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from afcore.devices import Device
from afcore.errors import DeviceError
from afdrivers.bridge.installation import BUILD_COMMAND, BridgeStatus, bridge_status, plugin_name

INSTALL_PICAMERA2 = (
    "sudo apt install --no-install-recommends python3-picamera2, "
    "and make the virtual environment with --system-site-packages"
)

_ADVICE = {
    errno.EACCES: "run `afcore doctor` for the group to join",
    errno.EBUSY: "another program is using it",
    errno.EAGAIN: "another program is using it",
    errno.ENODEV: "it has been unplugged or has lost power",
    errno.ENOENT: "`afcore doctor` lists what is connected",
    errno.ENOTTY: "it is not that kind of device",
}


@contextmanager
def device_errors(doing: str) -> Iterator[None]:
    """Turn an OSError into a `DeviceError` that says what failed and what to do."""
    try:
        yield
    except OSError as error:
        raise explain(error, doing) from error


def explain(error: OSError, doing: str) -> DeviceError:
    """The user's version of a failed system call."""
    advice = _ADVICE.get(error.errno or 0)
    return DeviceError(f"cannot {doing}: {error.strerror}" + (f"; {advice}" if advice else ""))


class Node(Device):
    """An open device node. Its calls raise OSError."""

    def __init__(self, path: str, descriptor: int | None = None) -> None:
        self.path = path
        source = path if descriptor is None else descriptor
        self._file = open(source, "r+b", 0, opener=_open_without_waiting)  # noqa: SIM115
        self._poll = select.poll()
        self._poll.register(self._file, select.POLLIN)

    def ioctl(self, request: int, argument: ctypes.Structure | ctypes.c_int) -> None:
        """The kernel writes its answer into `argument`."""
        fcntl.ioctl(self._file, request, argument)

    def adopt(self, descriptor: int) -> "Node":
        """Take over a file descriptor that an ioctl of this node gave."""
        return Node(self.path, descriptor)

    def map(self, offset: int, length: int) -> Any:
        """A driver's buffer. It stays mapped for as long as any array refers to it."""
        return mmap.mmap(self._file.fileno(), length, offset=offset)

    def wait(self, timeout_s: float) -> bool:
        """Whether a buffer, or an error, came in time."""
        return bool(self._poll.poll(timeout_s * 1000))

    def lock(self) -> None:
        """Claim the node, against both afcore's kind of lock and libcamera's."""
        fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def close(self) -> None:
        if not self._file.closed:
            with suppress(OSError):  # a buffer that is still mapped would keep the lock
                fcntl.flock(self._file, fcntl.LOCK_UN)
            self._file.close()


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY)


class LinuxI2cBus(Device):
    """`/dev/i2c-N`, through SMBus calls, which every adapter has.

    Without `force`, the kernel refuses an address that one of its own drivers holds.
    """

    def __init__(self, number: int, force: bool) -> None:
        from smbus2 import SMBus

        self._bus = SMBus(number, force=force)

    def write(self, address: int, data: bytes) -> None:
        if len(data) == 1:
            self._bus.write_byte(address, data[0])
        else:
            self._bus.write_i2c_block_data(address, data[0], list(data[1:]))

    def read_byte(self, address: int) -> int:
        return int(self._bus.read_byte(address))

    def close(self) -> None:
        self._bus.close()


class Host:
    """This Linux machine."""

    def nodes(self, prefix: str) -> list[str]:
        """The paths in /dev that start with `prefix`, in numerical order."""
        paths = map(str, Path("/dev").glob(f"{prefix}[0-9]*"))
        return sorted(paths, key=lambda path: (len(path), path))

    def read_text(self, path: str) -> str:
        """A small file such as sysfs has, or nothing if it cannot be read."""
        try:
            return Path(path).read_text(errors="replace").strip("\0\n ")
        except OSError:
            return ""

    def may_use(self, path: str) -> bool:
        """Whether a node exists and is ours to read and write."""
        return os.access(path, os.R_OK | os.W_OK)

    def open(self, path: str) -> Node:
        """Open a device node."""
        return Node(path)

    def open_i2c(self, number: int, force: bool) -> LinuxI2cBus:
        """Open an I2C bus."""
        return LinuxI2cBus(number, force)

    def import_picamera2(self) -> Any:
        """The `picamera2` module."""
        try:
            return import_module("picamera2")
        except ImportError as error:
            raise DeviceError(f"picamera2 is missing ({error}): {INSTALL_PICAMERA2}") from error
        except ValueError as error:  # what its compiled parts raise under another numpy
            raise DeviceError(
                f"picamera2 does not load ({error}): `pip uninstall numpy` in the virtual "
                "environment, so that the system's numpy is used"
            ) from error

    def bridge_status(self) -> BridgeStatus:
        """Whether the libcamera bridge is built."""
        return bridge_status()

    def load_bridge(self) -> None:
        """Load the bridge's plug-in into this process."""
        status = bridge_status()
        status.require()
        for module in status.modules:
            try:
                ctypes.CDLL(str(status.folder / plugin_name(module)))
            except OSError as error:
                fix = f"run `{BUILD_COMMAND}`"
                raise DeviceError(f"cannot load the bridge ({error}): {fix}") from error

    def state_folder(self) -> Path | None:
        """Where afcore keeps things between runs. An empty `AFCORE_STATE_DIR` means nowhere."""
        if (chosen := os.environ.get("AFCORE_STATE_DIR")) is not None:
            return Path(chosen).absolute() if chosen else None
        base = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
        return Path(base, "afcore") if Path(base).is_absolute() else None

    def clock_ns(self) -> int:
        """The clock that stamps V4L2 and libcamera frames."""
        return time.monotonic_ns()

    def sleep(self, seconds: float) -> None:
        """Wait."""
        time.sleep(seconds)
