"""One queue of memory-mapped capture buffers."""

import ctypes
import errno
from collections import deque
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

import numpy as np
from linuxpy.video import raw
from numpy.typing import NDArray

from afcore.devices import Device
from afcore.errors import DeviceError
from afdrivers.faults import FaultLog
from afdrivers.host import Node, device_errors, explain
from afdrivers.v4l2.dma_heap import DmaBuffer

_BUFFER_COUNT = 4
_MMAP, _DMABUF = int(raw.Memory.MMAP), int(raw.Memory.DMABUF)
_ERROR_FLAG = int(raw.BufferFlag.ERROR)


class Buffer(NamedTuple):
    """A filled buffer. `data` is the driver's own memory."""

    slot: int
    sequence: int
    timestamp_ns: int
    data: NDArray[np.uint8]


class Stream(Device):
    """Lends out one buffer at a time. Set the node's format first; the caller closes the node.

    With `heap`, a single-planar node fills cached buffers from there, if it can.
    """

    def __init__(
        self,
        node: Node,
        buffer_type: int,
        least_bytes: int,
        faults: FaultLog,
        heap: Node | None = None,
    ) -> None:
        self.node = node
        self._type, self._least_bytes, self._faults = buffer_type, least_bytes, faults
        self._multiplanar = buffer_type == raw.BufType.VIDEO_CAPTURE_MPLANE
        self._ready: deque[Buffer] = deque()
        self._lent: Buffer | None = None
        self._plane = raw.v4l2_plane()
        self._imported: list[DmaBuffer] = []
        self._allocations = ExitStack()
        self._kind = _MMAP
        with device_errors(f"set up buffers on {node.path}"):
            if heap is not None:
                self._import_from(heap)
            self._memory = [buffer.data for buffer in self._imported] or [
                self._map(slot) for slot in range(self._request(_BUFFER_COUNT))
            ]

    def start(self) -> None:
        """Queue every buffer and begin."""
        with device_errors(f"start {self.node.path}"):
            for slot in range(len(self._memory)):
                self.node.ioctl(raw.IOC.QBUF, self._describe(slot))
            self.node.ioctl(raw.IOC.STREAMON, ctypes.c_int(self._type))

    def stop(self) -> None:
        """Halt, and take every buffer back."""
        self._ready.clear()
        with suppress(DeviceError):
            self._take_back()
        with suppress(OSError):  # an unplugged device has stopped already
            self.node.ioctl(raw.IOC.STREAMOFF, ctypes.c_int(self._type))

    def close(self) -> None:
        if self._memory:
            self.stop()
            self._memory = []
            self._free()

    def newest(self, timeout_s: float) -> Buffer | None:
        """The newest sound buffer, after one wait at most. The one lent before is taken back."""
        self._refill(timeout_s)
        while len(self._ready) > 1:
            self._requeue(self._ready.popleft().slot)
        return self._lend() if self._ready else None

    def stamped(self, timestamp_ns: int, slack_ns: int, timeout_s: float) -> Buffer | None:
        """The buffer of that moment, if there is one. Later ones are kept for the next call."""
        for wait_s in (0, timeout_s):
            self._refill(wait_s)
            while self._ready and self._ready[0].timestamp_ns < timestamp_ns - slack_ns:
                self._requeue(self._ready.popleft().slot)
            if self._ready:
                is_match = self._ready[0].timestamp_ns <= timestamp_ns + slack_ns
                return self._lend() if is_match else None
        return None

    def _lend(self) -> Buffer:
        self._lent = self._ready.popleft()
        if self._imported:
            with device_errors(f"read {self.node.path}"):
                self._imported[self._lent.slot].begin_read()
        return self._lent

    def _take_back(self) -> Buffer | None:
        lent, self._lent = self._lent, None
        if lent is not None and self._imported:
            with device_errors(f"read {self.node.path}"):
                self._imported[lent.slot].end_read()
        return lent

    def _refill(self, timeout_s: float) -> None:
        if not self._memory:
            raise DeviceError(f"{self.node.path} is closed")
        if lent := self._take_back():
            self._requeue(lent.slot)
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
        description = raw.v4l2_buffer(index=slot, type=self._type, memory=self._kind)
        if self._imported:
            buffer = self._imported[slot]
            description.m.fd, description.length = buffer.descriptor, buffer.data.size
        elif self._multiplanar:
            description.m.planes, description.length = ctypes.pointer(self._plane), 1
        return description

    def _request(self, count: int) -> int:
        request = raw.v4l2_requestbuffers(count=count, type=self._type, memory=self._kind)
        self.node.ioctl(raw.IOC.REQBUFS, request)
        return int(request.count)

    def _import_from(self, heap: Node) -> None:
        form = raw.v4l2_format(type=self._type)
        self.node.ioctl(raw.IOC.G_FMT, form)
        self._kind = _DMABUF
        try:
            for slot in range(self._request(_BUFFER_COUNT)):
                buffer = DmaBuffer(heap, form.fmt.pix.sizeimage)
                self._imported.append(self._allocations.enter_context(buffer))
                self.node.ioctl(raw.IOC.QBUF, self._describe(slot))  # the driver may refuse it
            self.stop()
        except OSError as error:
            self._faults.note("uncached", f"frames are slow to read: {heap.path}: {error.strerror}")
            self._free()
            self._kind = _MMAP

    def _free(self) -> None:
        with suppress(OSError):
            self._request(0)
        self._imported = []
        self._allocations.close()

    def _map(self, slot: int) -> NDArray[np.uint8]:
        found = self._describe(slot)
        self.node.ioctl(raw.IOC.QUERYBUF, found)
        if self._multiplanar:
            return np.frombuffer(self.node.map(self._plane.m.mem_offset, self._plane.length), "u1")
        return np.frombuffer(self.node.map(found.m.offset, found.length), "u1")
