"""A serial port with deadlines, whose failures name the device."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import serial

from afcore.checks import check_count
from afcore.errors import DeviceError

BAUD = 115200
_MOST_BAUD = 100_000_000
_READ_SLICE_S = 0.01
_WRITE_TIMEOUT_S = 2.0
_MAX_PENDING_BYTES = 1 << 16


class SerialPort:
    """Replies may come in pieces, so bytes wait here until one is whole."""

    def __init__(self, path: str, device: str, baud: int = BAUD) -> None:
        self.name = f"the {device} on {path}"
        self._pending = bytearray()
        check_count("baud", baud, 1, _MOST_BAUD)
        try:
            self._serial = serial.Serial(
                path, baud, timeout=_READ_SLICE_S, write_timeout=_WRITE_TIMEOUT_S, exclusive=True
            )
        except (OSError, ValueError) as error:
            raise DeviceError(f"cannot open {self.name}: {_why_not_open(error)}") from error
        # USB adapters otherwise hold each reply back for 16 ms. Not every port has the setting.
        with suppress(AttributeError, NotImplementedError, OSError, ValueError):
            self._serial.set_low_latency_mode(True)

    @property
    def is_open(self) -> bool:
        """False once closed."""
        return bool(self._serial.is_open)

    def write(self, data: bytes) -> None:
        """Send bytes."""
        with self._while_connected():
            self._serial.write(data)

    def read(self, count: int, timeout_s: float) -> bytes:
        """Exactly `count` bytes."""
        if not self._wait_for(lambda: len(self._pending) >= count, timeout_s):
            self._pending.clear()
            raise DeviceError(f"{self.name} did not answer within {timeout_s:g} s")
        return self._take(count)

    def read_through(self, ending: bytes, timeout_s: float) -> bytes | None:
        """Everything up to and including `ending`, or None if that has not come in time."""
        if not self._wait_for(lambda: ending in self._pending, timeout_s):
            return None
        return self._take(self._pending.index(ending) + len(ending))

    def read_line(self, timeout_s: float) -> str | None:
        """One line without its ending, or None if none is whole in time."""
        line = self.read_through(b"\n", timeout_s)
        return None if line is None else line.decode("ascii", "replace").strip()

    def take_unread(self) -> bytes:
        """Whatever has arrived unasked, without waiting."""
        with self._while_connected():
            self._pending += self._serial.read(self._serial.in_waiting)
        return self._take(len(self._pending))

    def close(self) -> None:
        """Let go of the port."""
        with suppress(OSError):
            self._serial.close()

    @contextmanager
    def closed_on_failure(self) -> Iterator[None]:
        """For a handshake: a device that fails to open must not keep its port locked."""
        try:
            yield
        except BaseException:
            self.close()
            raise

    def _wait_for(self, is_whole: Callable[[], bool], timeout_s: float) -> bool:
        deadline = time.monotonic() + timeout_s
        while not is_whole():
            is_late = time.monotonic() > deadline  # read once more, in case it was we who stalled
            with self._while_connected():
                self._pending += self._serial.read(self._serial.in_waiting or int(not is_late))
            if len(self._pending) > _MAX_PENDING_BYTES:
                self._pending.clear()
                raise DeviceError(f"{self.name} sends nonsense: check the port and the baud rate")
            if is_late:
                return is_whole()
        return True

    def _take(self, count: int) -> bytes:
        taken = bytes(self._pending[:count])
        del self._pending[:count]
        return taken

    @contextmanager
    def _while_connected(self) -> Iterator[None]:
        if not self.is_open:
            raise DeviceError(f"{self.name} is closed")
        try:
            yield
        except OSError as error:
            raise DeviceError(f"lost {self.name}; was it unplugged?") from error


def _why_not_open(error: Exception) -> str:
    number = getattr(error, "errno", None)
    if "lock" in str(error).partition(" port ")[0]:
        return "another program is using it"
    if number is None:
        return f"it is not a usable serial port ({error})"
    hint = " (join the dialout group)" if isinstance(error.__context__, PermissionError) else ""
    return os.strerror(number) + hint
