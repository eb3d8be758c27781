"""From the plug-in's messages to the controller's frames."""

import math
from collections import deque

import numpy as np

from afcore.control.timeline import LensTimeline
from afcore.frame import Frame, PhaseMap
from afdrivers.bridge.protocol import Grid, Message, SensorMode, Timing
from afdrivers.cameras.embedded import CONFIDENCE, PHASE_STEPS_PER_PX

_IPA_INTERVAL_NS = 29_900_000  # the IPA skips a frame that follows its last run sooner than 30 ms
_PROCESSING_NS = 7_000_000  # from the end of readout until the lens has moved
_JITTER = 0.7  # of an interval: a frame that arrives later than this follows a dropped one
_LONGEST_GAP = 8  # frames; by then any move has ended


class FrameAssembler:
    """Makes at most about 30 frames a second, and numbers those rather than the sensor's.

    The IPA skips frames in a quicker stream, but not while it starts or when a request has
    controls. Skipping those too keeps the lens's latency the same number of frames, and gives the
    VCM time to stop ringing.
    """

    def __init__(self) -> None:
        self.mode = SensorMode(0, 0, 0, 0, 0, 1)
        self._index = -1
        self._last: Message | None = None
        self._trailing: Grid | None = None

    def assemble(self, message: Message, starts_a_search: bool = False) -> Frame | None:
        """The frame in a message, unless there is none or it is to be skipped."""
        if (timing := message.timing) is None:
            return None
        advance = 1
        if self._last and (last := self._last.timing):
            if timing.run == last.run + 1:
                self._trailing = message.contrast
            period_ns = max(*(t.line_ns * t.frame_lines for t in (timing, last)), 1)
            elapsed_ns = timing.arrived_ns - last.arrived_ns
            soon = max(elapsed_ns, (timing.frames - last.frames) * period_ns) < _IPA_INTERVAL_NS
            if soon and not starts_a_search:
                return None
            intervals = elapsed_ns / _interval_ns(period_ns)
            advance = min(max(int(intervals + 1 - _JITTER), 1), _LONGEST_GAP)
        is_late = not self.mode.statistics_inline
        contrast = (self._trailing if advance == 1 else None) if is_late else message.contrast
        self._index += advance
        self._last, self._trailing = message, None
        readout_ns = self.mode.lines * timing.line_ns
        return Frame(
            self._index,
            timing.arrived_ns - readout_ns,
            phase=_phase(message.phase, message.confidence),
            contrast=None if contrast is None else contrast.astype(np.float32),
            contrast_is_late=is_late,
            exposure_us=timing.exposure_ns / 1e3,
            gain=timing.microgain / 1e6,
            readout_us=readout_ns / 1e3,
        )

    def latency_frames(self, timing: Timing, usual: int, present: int) -> int:
        """The latency to expect, where `usual` is the profile's, for a stream without skips.

        It stays at `present` near a boundary, since a change restarts the search.
        """
        period_ns = max(timing.line_ns * timing.frame_lines, 1)
        if period_ns >= _IPA_INTERVAL_NS:
            return usual
        waiting_ns = timing.exposure_ns + self.mode.lines * timing.line_ns / 2 + _PROCESSING_NS
        frames = ((usual - 1) * period_ns + waiting_ns) / _interval_ns(period_ns)
        return present if abs(frames + 0.5 - present) < 0.7 else min(math.ceil(frames), usual)


def _interval_ns(period_ns: int) -> int:
    """The time between the IPA's runs."""
    return period_ns * math.ceil(_IPA_INTERVAL_NS / period_ns)


def _phase(steps: Grid | None, confidence: Grid | None) -> PhaseMap | None:
    if steps is None or confidence is None:
        return None
    disparity = (steps / PHASE_STEPS_PER_PX).astype(np.float32)
    return PhaseMap(disparity, CONFIDENCE.take(confidence, mode="clip"))


class WrittenTimeline(LensTimeline):
    """Goes by when the plug-in says that each command reached the lens, rather than by a clock."""

    def __init__(self, position: float, latency_frames: int) -> None:
        super().__init__(position, latency_frames)
        self._shown = position
        self._written: deque[tuple[int, float]] = deque()

    def note_written(self, index: int, position: float) -> None:
        """The lens is sent there on the arrival of frame `index`."""
        self.last_command = position
        if self._written and self._written[-1][0] >= index:
            self._written.pop()
        self._written.append((index, position))

    def note_late(self, index: int) -> None:
        """The last position was sent only on the arrival of frame `index`."""
        if self._written:
            self._written[-1] = (index, self._written[-1][1])

    def note_command(self, position: float, sent_ns: int) -> None:
        self.last_command = position

    def position_at(self, index: int) -> float:
        while self._written and self._written[0][0] + self.latency_frames <= index:
            self._shown = self._written.popleft()[1]
        return self._shown
