"""A DMA heap whose buffers are cached: a device's writes show only after a sync."""

import errno
from typing import Any

import numpy as np
from numpy.typing import NDArray

from afsim.emulators.linux import EmulatedDevice, os_error

_FIRST_DESCRIPTOR = 100
_SYNC_READ, _SYNC_END = 1, 4


class DmaBuffer(EmulatedDevice):
    """`memory` is what the device writes; a mapping shows the processor's cache of it."""

    def __init__(self, length: int) -> None:
        super().__init__()
        self.memory = np.zeros(length, np.uint8)
        self.is_being_read = False
        self._cached = self.memory.copy()

    def memory_at(self, offset: int) -> NDArray[np.uint8]:
        """What mapping it gives."""
        return self._cached[offset:]

    def buffer_sync(self, request: Any) -> None:
        self.is_being_read = not request.flags & _SYNC_END
        if self.is_being_read and request.flags & _SYNC_READ:
            self._cached[:] = self.memory


class DmaHeap(EmulatedDevice):
    """A node in /dev/dma_heap."""

    def __init__(self) -> None:
        super().__init__()
        self.files: dict[int, DmaBuffer] = {}
        """Every buffer that it has given, by file descriptor."""
        self.size_bytes = 256 << 20

    def heap_alloc(self, request: Any) -> None:
        in_use = sum(buffer.memory.size for buffer in self.files.values() if buffer.users)
        if not 0 < request.len <= self.size_bytes - in_use:
            raise os_error(errno.ENOMEM if request.len else errno.EINVAL)
        request.fd = _FIRST_DESCRIPTOR + len(self.files)
        self.files[request.fd] = DmaBuffer(request.len)
