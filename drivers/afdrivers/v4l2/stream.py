"""One queue of memory-mapped capture buffers."""

import ctypes
import errno
from collections import deque
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from linuxpy.video import raw
from numpy.typing import NDArray

from afcore.devices import Device
from afcore.errors import DeviceError
from afdrivers.faults import FaultLog
from afdrivers.host import Node, device_errors, explain

_BUFFER_COUNT = 4
_MMAP = int(raw.Memory.MMAP)
_ERROR_FLAG = int(raw.BufferFlag.ERROR)


class Buffer(NamedTuple):
    """A filled buffer. `data` is the driver's own memory."""

    slot: int
    sequence: int
    timestamp_ns: int
    data: NDArray[np.uint8]


class Stream(Device):
    """Lends out one buffer at a time. Set the node's format first; the caller closes the node."""

    def __init__(self, node: Node, buffer_type: int, least_bytes: int, faults: FaultLog) -> None:
        self.node = node
        self._type, self._least_bytes, self._faults = buffer_type, least_bytes, faults
        self._multiplanar = buffer_type == raw.BufType.VIDEO_CAPTURE_MPLANE
        self._ready: deque[Buffer] = deque()
        self._lent: Buffer | None = None
        self._plane = raw.v4l2_plane()
        with device_errors(f"set up buffers on {node.path}"):
            self._memory = [self._map(slot) for slot in range(self._request(_BUFFER_COUNT))]

    def start(self) -> None:
        """Queue every buffer and begin."""
        with device_errors(f"start {self.node.path}"):
            for slot in range(len(self._memory)):
                self.node.ioctl(raw.IOC.QBUF, self._describe(slot))
            self.node.ioctl(raw.IOC.STREAMON, ctypes.c_int(self._type))

    def stop(self) -> None:
        """Halt, and take every buffer back."""
        self._ready.clear()
        self._lent = None
        with suppress(OSError):  # an unplugged device has stopped already
            self.node.ioctl(raw.IOC.STREAMOFF, ctypes.c_int(self._type))

    def close(self) -> None:
        if self._memory:
            self.stop()
            self._memory = []
            with suppress(OSError):
                self._request(0)

    def newest(self, timeout_s: float) -> Buffer | None:
        """The newest sound buffer, after one wait at most. The one lent before is taken back."""
        self._refill(timeout_s)
        while len(self._ready) > 1:
            self._requeue(self._ready.popleft().slot)
        self._lent = self._ready.popleft() if self._ready else None
        return self._lent

    def stamped(self, timestamp_ns: int, slack_ns: int, timeout_s: float) -> Buffer | None:
        """The buffer of that moment, if there is one. Later ones are kept for the next call."""
        for wait_s in (0, timeout_s):
            self._refill(wait_s)
            while self._ready and self._ready[0].timestamp_ns < timestamp_ns - slack_ns:
                self._requeue(self._ready.popleft().slot)
            if self._ready:
                if self._ready[0].timestamp_ns <= timestamp_ns + slack_ns:
                    self._lent = self._ready.popleft()
                break
        return self._lent

    def _refill(self, timeout_s: float) -> None:
        if not self._memory:
            raise DeviceError(f"{self.node.path} is closed")
        if self._lent is not None:
            self._requeue(self._lent.slot)
            self._lent = None
        self._collect()
        if not self._ready and timeout_s > 0 and self.node.wait(timeout_s):
            self._collect()

    def _collect(self) -> None:
        for _ in self._memory:
            filled = self._describe(0)
            try:
                self.node.ioctl(raw.IOC.DQBUF, filled)
            except OSError as error:
                if error.errno == errno.EAGAIN:
                    return
                raise explain(error, f"read {self.node.path}") from error
            used = self._plane.bytesused if self._multiplanar else filled.bytesused
            if filled.flags & _ERROR_FLAG or used < self._least_bytes:
                self._faults.note("damaged buffer", f"skipped a damaged buffer of {self.node.path}")
                self._requeue(filled.index)
            else:
                timestamp_ns = filled.timestamp.secs * 10**9 + filled.timestamp.usecs * 1000
                data = self._memory[filled.index][:used]
                self._ready.append(Buffer(filled.index, filled.sequence, timestamp_ns, data))

    def _requeue(self, slot: int) -> None:
        try:
            self.node.ioctl(raw.IOC.QBUF, self._describe(slot))
        except OSError as error:
            raise explain(error, f"read {self.node.path}") from error

    def _describe(self, slot: int) -> Any:
        description = raw.v4l2_buffer(index=slot, type=self._type, memory=_MMAP)
        if self._multiplanar:
            description.m.planes, description.length = ctypes.pointer(self._plane), 1
        return description

    def _request(self, count: int) -> int:
        request = raw.v4l2_requestbuffers(count=count, type=self._type, memory=_MMAP)
        self.node.ioctl(raw.IOC.REQBUFS, request)
        return int(request.count)

    def _map(self, slot: int) -> NDArray[np.uint8]:
        found = self._describe(slot)
        self.node.ioctl(raw.IOC.QUERYBUF, found)
        if self._multiplanar:
            return np.frombuffer(self.node.map(self._plane.m.mem_offset, self._plane.length), "u1")
        return np.frombuffer(self.node.map(found.m.offset, found.length), "u1")
