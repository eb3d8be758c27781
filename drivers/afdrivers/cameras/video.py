"""Any V4L2 capture node: a webcam, or a dual-pixel sensor on one node or two."""

from collections.abc import Sequence
from contextlib import ExitStack

from afcore.devices import Camera
from afcore.errors import DeviceError, FrameTimeoutError, InputError
from afcore.frame import Frame, Pixels
from afdrivers.faults import FaultLog
from afdrivers.host import Host, device_errors
from afdrivers.pixels.decoder import Bytes, Decoder, Layout
from afdrivers.v4l2.controls import ControlId, query_control
from afdrivers.v4l2.negotiation import describe_node, negotiate
from afdrivers.v4l2.stream import Buffer, Stream

_SAME_EXPOSURE_NS = 2_000_000
_PARTNER_WAIT_S = 0.02
_MOST_SKIPS = 64
_TIMEOUTS_BEFORE_RESTART = 2


class StreamingCamera(Camera):
    """What V4L2 cameras share: the newest frame, a time-out, and a restart after a stall.

    A subclass opens `_streams` within `_resources`, calls `_start`, and builds each frame.
    """

    def __init__(self, host: Host, faults: FaultLog) -> None:
        self.faults = faults
        self._host = host
        self._resources = ExitStack()
        self._streams: list[Stream] = []
        self._index, self._index_offset, self._timeouts = -1, 0, 0

    def read(self, timeout_s: float = 1.0) -> Frame:
        deadline_ns = self.clock_ns() + round(timeout_s * 1e9)
        for _ in range(_MOST_SKIPS):
            remaining_s = (deadline_ns - self.clock_ns()) / 1e9
            if buffer := self._streams[0].newest(remaining_s):
                # Some drivers never count frames, and all count anew after a restart.
                self._index_offset = max(self._index_offset, self._index + 1 - buffer.sequence)
                self._index = buffer.sequence + self._index_offset
                if frame := self._frame(self._index, buffer):
                    self._timeouts = 0
                    return frame
            if self.clock_ns() >= deadline_ns:
                break
        path = self._streams[0].node.path
        self._timeouts += 1
        if self._timeouts % _TIMEOUTS_BEFORE_RESTART == 0:
            self.faults.note("stall", f"{path} stalled, and was restarted")
            self._restart()
        raise FrameTimeoutError(f"no usable frame from {path} in {timeout_s:g} s; check its cable")

    def clock_ns(self) -> int:
        return self._host.clock_ns()

    def close(self) -> None:
        self._resources.close()

    def _start(self) -> None:
        for stream in reversed(self._streams):  # so that the first picture has its partner
            stream.start()

    def _restart(self) -> None:
        for stream in self._streams:
            stream.stop()
        self._start()

    def _partner(self, buffer: Buffer) -> Buffer | None:
        """The second stream's buffer of the same exposure."""
        return self._streams[1].stamped(buffer.timestamp_ns, _SAME_EXPOSURE_NS, _PARTNER_WAIT_S)

    def _frame(self, index: int, buffer: Buffer) -> Frame | None:
        raise NotImplementedError


class VideoCamera(StreamingCamera):
    """With two paths, the first gives the left view and the second the right."""

    def __init__(
        self,
        paths: Sequence[str],
        *,
        layout: Layout = Layout.SINGLE,
        size: tuple[int, int] | None = None,
        pixel_format: str | None = None,
        host: Host | None = None,
        faults: FaultLog | None = None,
    ) -> None:
        super().__init__(host or Host(), faults or FaultLog())
        if len(paths) not in ((1, 2) if layout is Layout.SINGLE else (1,)):
            raise InputError("give one video node, or two that each hold a single view")
        self.decoders: list[Decoder] = []
        self.levels: tuple[float, float | None] = (0.0, None)
        """Black and white, for `picture`."""
        self._data: Bytes | None = None
        with ExitStack() as opened:
            for path in paths:
                with device_errors(f"open {path}"):
                    node = opened.enter_context(self._host.open(path))
                buffer_type, raster = negotiate(node, size, pixel_format)
                pixel_format, size = raster.pixel_format, (raster.width, raster.height)
                self.decoders.append(Decoder(raster, layout))
                stream = Stream(node, buffer_type, self.decoders[-1].least_bytes, self.faults)
                self._streams.append(opened.enter_context(stream))
            with device_errors(f"ask {paths[0]} what it is"):
                first = self._streams[0].node
                self.name = describe_node(first)[1]
                self.has_focus = query_control(first, ControlId.FOCUS_ABSOLUTE) is not None
            self._start()
            self._resources = opened.pop_all()

    def picture(self) -> Bytes:
        """The last frame read, to look at. Of two nodes, the first one's."""
        if self._data is None:
            raise DeviceError("no frame has been read yet")
        return self.decoders[0].picture(self._data, *self.levels)

    def _frame(self, index: int, buffer: Buffer) -> Frame | None:
        views: list[Pixels] = []
        buffers = [buffer] if len(self._streams) == 1 else [buffer, self._partner(buffer)]
        for decoder, part in zip(self.decoders, buffers, strict=True):
            if part is None:
                self.faults.note("unpaired", "skipped a left view that came without its right view")
                return None
            if not (decoded := decoder.views(part.data)):
                self.faults.note("damaged buffer", "skipped a frame that would not decode")
                return None
            views += decoded
        self._data = buffer.data
        if len(views) == 1:
            return Frame(index, buffer.timestamp_ns, image=views[0])
        return Frame(index, buffer.timestamp_ns, left=views[0], right=views[1])
