"""Capture buffers from a DMA heap, which the processor reads through its cache.

A CSI-2 receiver's own buffers are mapped uncached, and so are slow to read.
"""

import ctypes
import os

import numpy as np

from afcore.devices import Device
from afdrivers.host import Host, Node

# Raspberry Pi OS links the first to the heap that suits the board. The others are mainline's.
HEAPS = tuple(
    f"/dev/dma_heap/{name}" for name in ("vidbuf_cached", "linux,cma", "default_cma_region")
)

_ALLOCATE, _SYNC = 0xC0184800, 0x40086200  # DMA_HEAP_IOCTL_ALLOC and DMA_BUF_IOCTL_SYNC
_READ, _END = 1, 4


class _Allocation(ctypes.Structure):
    _fields_ = (
        ("len", ctypes.c_uint64),
        ("fd", ctypes.c_uint32),
        ("fd_flags", ctypes.c_uint32),
        ("heap_flags", ctypes.c_uint64),
    )


class _Sync(ctypes.Structure):
    _fields_ = (("flags", ctypes.c_uint64),)


def find_heap(host: Host) -> str | None:
    """The first heap that this user may allocate from."""
    return next(filter(host.may_use, HEAPS), None)


class DmaBuffer(Device):
    """Read `data` only between `begin_read` and `end_read`. Its calls raise OSError."""

    def __init__(self, heap: Node, length: int) -> None:
        request = _Allocation(len=length, fd_flags=os.O_RDWR | os.O_CLOEXEC)
        heap.ioctl(_ALLOCATE, request)
        self.descriptor = int(request.fd)
        self._file = heap.adopt(self.descriptor)
        try:
            self.data = np.frombuffer(self._file.map(0, length), np.uint8)
        except OSError:
            self.close()
            raise

    def begin_read(self) -> None:
        """Drop what the cache holds of an earlier frame."""
        self._file.ioctl(_SYNC, _Sync(_READ))

    def end_read(self) -> None:
        """Hand the memory back to the device."""
        self._file.ioctl(_SYNC, _Sync(_READ | _END))

    def close(self) -> None:
        self._file.close()
