"""V4L2 capture nodes: formats, the buffer queue, and the faults that they suffer."""

import errno
from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from afcore.frame import Frame, Pixels
from afsim.emulators.dma_heap import DmaHeap
from afsim.emulators.linux import EmulatedDevice, os_error
from afsim.module import SimulatedModule

Bytes = NDArray[np.uint8]
VIDEO, METADATA = 1, 13

_CAPABILITIES = {VIDEO: 0x1, METADATA: 0x0080_0000}
_ERROR_FLAG = 0x40
_PROGRESSIVE, _DMABUF = 1, 4
_PAGE = 4096
_ROW_ALIGNMENT = 32
_PADDING = 0xA5
_BITS = {"pBAA": 10, "pGAA": 10, "pgAA": 10, "pRAA": 10, "Y10P": 10, "Y12P": 12, "GREY": 8}
_WORD_BITS = 16  # of every other format


def pack(pixels: Pixels, bits: int) -> Bytes:
    """Rows in CSI-2 packing: each group's high bytes, then its low bits, first pixel lowest."""
    spare = bits - 8
    groups = pixels.reshape(len(pixels), -1, 8 // spare)
    packed = np.zeros((*groups.shape[:2], groups.shape[2] + 1), np.uint8)
    packed[..., :-1] = groups >> spare
    for place in range(groups.shape[2]):
        packed[..., -1] |= ((groups[..., place] & (2**spare - 1)) << spare * place).astype(np.uint8)
    return packed.reshape(len(pixels), -1)


def develop(raw: Pixels, module: SimulatedModule) -> Bytes:
    """What the module's ISP makes of grey raw pixels, uncompressed."""
    return module.isp.luma(raw, compressed=False)


def encode(pixels: Pixels, pixel_format: str) -> Bytes:
    """Rows of bytes in a format, or for MJPG one long row."""
    if pixel_format == "MJPG":
        return np.asarray(cv2.imencode(".jpg", pixels)[1], np.uint8).reshape(1, -1)
    if pixel_format == "YUYV":
        return np.dstack([pixels, np.full_like(pixels, 128)]).reshape(len(pixels), -1)
    bits = _BITS.get(pixel_format, _WORD_BITS)
    if bits in (8, _WORD_BITS):
        return np.ascontiguousarray(pixels, f"<u{bits // 8}").view(np.uint8)
    return pack(pixels, bits)


class Shutter:
    """Exposes the module whenever a reader waits, and hands the frame to each of its nodes."""

    def __init__(self, module: SimulatedModule, expose: Callable[[], Frame] | None = None) -> None:
        self.module = module
        self.expose = expose or module.camera.read
        self.nodes: list[CaptureNode] = []
        self.may_run: Callable[[], bool] = lambda: True
        self.stalls_due = 0
        """How many of the next waits get no frame."""
        self.hung = False
        """No frames come until the stream is restarted."""

    def next_frame(self, timeout_s: float) -> Frame | None:
        """The next exposure, or None after the time-out."""
        if self.stalls_due or self.hung or not self.may_run():
            self.stalls_due = max(self.stalls_due - 1, 0)
            self.module.clock.sleep(timeout_s)
            return None
        return self.expose()


class CaptureNode(EmulatedDevice):
    """A video or metadata node. `render` gives a frame's rows of bytes in the format in force."""

    def __init__(
        self,
        shutter: Shutter,
        names: tuple[str, str],
        formats: Sequence[str],
        size: tuple[int, int],
        render: Callable[[Frame, str], Bytes],
        kind: int = VIDEO,
    ) -> None:
        super().__init__()
        shutter.nodes.append(self)
        self.driver, self.card = names
        self.formats, self.pixel_format, self.size = formats, formats[0], size
        self.streaming = False
        self.faults_due: Counter[str] = Counter()
        """How many of the next buffers are `lost`, `flagged`, `short` or `garbled`."""
        self.check_pipeline: Callable[[], bool] = lambda: True
        self.heap: DmaHeap | None = None
        """The heap whose buffers it can fill, in place of its own."""
        self._memory_kind = 0
        self._shutter, self.render, self._kind = shutter, render, kind
        self._memory: list[Bytes] = []
        self._queued: deque[int] = deque()
        self._done: deque[tuple[int, int, int, int, int]] = deque()
        self._first_index: int | None = None

    @property
    def stride(self) -> int:
        """Bytes from row to row, with padding."""
        if self._kind == METADATA or self.pixel_format == "MJPG":
            return 0
        row_bytes = self.size[0] * _BITS.get(self.pixel_format, _WORD_BITS) // 8
        return (row_bytes // _ROW_ALIGNMENT + 1) * _ROW_ALIGNMENT

    @property
    def buffer_bytes(self) -> int:
        """How long a buffer must be."""
        return (self.stride or 2 * self.size[0]) * self.size[1]

    @property
    def buffer_count(self) -> int:
        """How many buffers are allocated."""
        return len(self._memory)

    def closed(self) -> None:
        super().closed()
        if not self.users:
            self.streamoff(None)
            self._memory = []

    def querycap(self, answer: Any) -> None:
        answer.driver, answer.card = self.driver.encode(), self.card.encode()
        answer.device_caps = _CAPABILITIES[self._kind]

    def enum_fmt(self, answer: Any) -> None:
        if answer.index >= len(self.formats):
            raise os_error(errno.EINVAL)
        answer.pixelformat = _number(self.formats[answer.index])

    def g_fmt(self, form: Any) -> None:
        if form.type != self._kind:
            raise os_error(errno.EINVAL)
        if self._kind == METADATA:
            form.fmt.meta.dataformat = _number(self.pixel_format)
            form.fmt.meta.buffersize = self.size[0] * self.size[1]
        else:
            picture = form.fmt.pix
            picture.pixelformat, picture.bytesperline = _number(self.pixel_format), self.stride
            picture.width, picture.height = self.size
            picture.field, picture.sizeimage = _PROGRESSIVE, self.buffer_bytes

    def s_fmt(self, form: Any) -> None:
        if self._memory:
            raise os_error(errno.EBUSY)
        asked = form.fmt.pix.pixelformat
        if self._kind == METADATA:
            asked, self.size = form.fmt.meta.dataformat, (form.fmt.meta.buffersize, 1)
        self.pixel_format = next((n for n in self.formats if _number(n) == asked), self.formats[0])
        self.g_fmt(form)

    def reqbufs(self, request: Any) -> None:
        if self.streaming:
            raise os_error(errno.EBUSY)
        self.streamoff(None)
        self._memory_kind, length = request.memory, self.buffer_bytes
        self._memory = [np.full(length, _PADDING, np.uint8) for _ in range(request.count)]

    def querybuf(self, buffer: Any) -> None:
        buffer.m.offset, buffer.length = buffer.index * _PAGE, self._memory[buffer.index].size

    def memory_at(self, offset: int) -> Bytes:
        """What mapping a buffer gives."""
        return self._memory[offset // _PAGE]

    def qbuf(self, buffer: Any) -> None:
        with_driver = (*self._queued, *(done[0] for done in self._done))
        is_ours = (buffer.type, buffer.memory) == (self._kind, self._memory_kind)
        if not is_ours or buffer.index in with_driver:
            raise os_error(errno.EINVAL)
        if buffer.memory == _DMABUF:
            imported = self.heap.files.get(buffer.m.fd) if self.heap else None
            if imported is None or imported.memory.size < self.buffer_bytes:
                raise os_error(errno.EINVAL)
            assert not imported.is_being_read, "a buffer was queued while the processor had it"
            self._memory[buffer.index] = imported.memory
        self._queued.append(buffer.index)

    def dqbuf(self, buffer: Any) -> None:
        if not self._done:
            raise os_error(errno.EAGAIN if self.streaming else errno.EINVAL)
        buffer.index, buffer.bytesused, buffer.flags, buffer.sequence, ns = self._done.popleft()
        buffer.timestamp.secs, buffer.timestamp.usecs = divmod(ns // 1000, 10**6)

    def streamon(self, kind: Any) -> None:
        if not self.check_pipeline():
            raise os_error(errno.EPIPE)
        self.streaming, self._first_index, self._shutter.hung = True, None, False

    def streamoff(self, kind: Any) -> None:
        self.streaming = False
        self._queued.clear()
        self._done.clear()

    def wait(self, timeout_s: float) -> bool:
        """What polling does. Time passes here."""
        if not self._done and timeout_s < 1 / self._shutter.module.frame_rate:
            self._shutter.module.clock.sleep(timeout_s)
        elif not self._done and (frame := self._shutter.next_frame(timeout_s)):
            for node in self._shutter.nodes:
                node.fill(frame)
        return bool(self._done)

    def fill(self, frame: Frame) -> None:
        """Put a frame in the next queued buffer; with none, the frame is lost."""
        if not self.streaming or not self._queued or self._suffers("lost"):
            return
        slot, rows = self._queued.popleft(), self.render(frame, self.pixel_format)
        used = len(rows) * (self.stride or rows.shape[1])
        self._memory[slot][:used].reshape(len(rows), -1)[:, : rows.shape[1]] = rows
        if self._suffers("garbled"):
            self._memory[slot][:used] = 0xFF
        if self._suffers("short"):
            used //= 64
        self._first_index = frame.index if self._first_index is None else self._first_index
        flags = _ERROR_FLAG * self._suffers("flagged")
        self._done.append((slot, used, flags, frame.index - self._first_index, frame.timestamp_ns))

    def _suffers(self, fault: str) -> bool:
        due = self.faults_due[fault] > 0
        self.faults_due[fault] -= due
        return due


def _number(pixel_format: str) -> int:
    return int.from_bytes(pixel_format.ljust(4).encode(), "little")
