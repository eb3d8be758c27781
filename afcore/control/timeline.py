"""Working out which lens command was in force for each frame."""

from collections import deque

from afcore.frame import Frame

_RECENT_FRAMES = 16


class LensTimeline:
    """Attributes commands to frames, from the frame count, the timestamps and the latency.

    Latency assumes that a command goes out as soon as its frame arrives. The lens moves in
    continuous time, so any wait delays it by the nearest whole number of frames.
    """

    def __init__(self, position: float, latency_frames: int) -> None:
        self.latency_frames = latency_frames
        self.last_command = position
        self._in_force = position
        self._in_flight: deque[tuple[int, float]] = deque()
        self._index: int | None = None
        self._timestamp_ns = 0
        self._period_ns = 0.0
        self._delivery_ns: deque[int] = deque(maxlen=_RECENT_FRAMES)

    def note_frame(self, frame: Frame, arrived_ns: int) -> int:
        """Take in a frame's timing. Returns how many frames were dropped before it."""
        advance = 1 if self._index is None else frame.index - self._index
        if advance <= 0:  # the stream restarted, which took longer than any move
            self._in_force = self.last_command
            self._in_flight.clear()
            self._delivery_ns.clear()
        elif self._index is not None and frame.timestamp_ns > self._timestamp_ns:
            self._period_ns = (frame.timestamp_ns - self._timestamp_ns) / advance
        self._index, self._timestamp_ns = frame.index, frame.timestamp_ns
        self._delivery_ns.append(arrived_ns - frame.timestamp_ns)
        return max(advance - 1, 0)

    def note_command(self, position: float, sent_ns: int) -> None:
        """Take in a command that answers the last frame."""
        late_frames = 0
        if self._period_ns:
            # The quickest recent delivery shows when the frame would have come had we been waiting.
            delay_ns = sent_ns - self._timestamp_ns - min(self._delivery_ns)
            late_frames = max(0, round(delay_ns / self._period_ns))
        first_index = (self._index or 0) + self.latency_frames + late_frames
        self._in_flight.append((first_index, position))
        self.last_command = position

    def position_at(self, index: int) -> float:
        """Where the lens was told to be for frame `index`. Ask in rising order."""
        while self._in_flight and self._in_flight[0][0] <= index:
            self._in_force = self._in_flight.popleft()[1]
        return self._in_force
