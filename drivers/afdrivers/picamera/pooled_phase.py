"""Pointing libcamera's phase pooling at our window, and matching its readings to frames."""

from collections.abc import Callable
from typing import Any

import numpy as np

from afcore.frame import PhaseMap
from afcore.window import Window
from afdrivers.af_controls import Rectangle
from afdrivers.cameras.embedded import CONFIDENCE, PHASE_STEPS_PER_PX
from afdrivers.faults import FaultLog
from afdrivers.picamera.phase_log import PhaseLog

_METER_WINDOWS = 1
_SAME_WINDOW_OVERLAP = 0.8
_SILENT_FRAMES = 60


class PooledPhase:
    """One phase reading a frame, for the focus window only."""

    def __init__(
        self, log: PhaseLog, set_controls: Callable[[dict[str, Any]], None], faults: FaultLog
    ) -> None:
        self.window: Window | None = Window.centre()
        """May be assigned from any thread. None withholds the readings."""
        self.scale = 1.0
        """Pixels of the profile for each of the sensor's."""
        self._log, self._set_controls, self._faults = log, set_controls, faults
        self._sent: Rectangle | None = None
        self._queue_frames = self._stale_frames = self._silent_frames = 0
        log.forget()

    def restart(self, crop: Rectangle, queue_frames: int) -> None:
        """Call before the camera starts, when controls take effect at once."""
        self._sent, self._queue_frames = None, queue_frames
        self._aim(crop)
        self._stale_frames = 0

    def read(self, after_ns: int, before_ns: int, crop: Rectangle) -> PhaseMap | None:
        """The reading logged between those times, unless it is of an earlier window."""
        reading = self._log.take(after_ns, before_ns)
        self._aim(crop)
        self._silent_frames = 0 if reading else self._silent_frames + 1
        if self._silent_frames == _SILENT_FRAMES:
            self._faults.note(
                "no phase",
                "libcamera logs no phase, so focus rests on contrast; "
                "open the camera through afcore before any other use of picamera2",
            )
        if self._stale_frames:
            self._stale_frames -= 1
            return None
        if reading is None or self.window is None:
            return None
        # The log truncates towards zero, which loses half a step on average.
        steps = reading.phase + np.sign(reading.phase) / 2
        disparity = np.full((1, 1), steps * self.scale / PHASE_STEPS_PER_PX, np.float32)
        return PhaseMap(disparity, CONFIDENCE.take([[reading.confidence]], mode="clip"))

    def _aim(self, crop: Rectangle) -> None:
        """libcamera wants sensor pixels, flipped as the picture is, and ignores the crop."""
        if (window := self.window) is None:
            return
        (x, y, width, height), (left, top, across, down) = window, crop
        wanted = (
            round(left + x * across),
            round(top + y * down),
            max(1, round(width * across)),
            max(1, round(height * down)),
        )
        if wanted != self._sent:
            if self._sent and Window(*wanted).overlap(Window(*self._sent)) < _SAME_WINDOW_OVERLAP:
                self._stale_frames = self._queue_frames + 1
            self._set_controls({"AfMetering": _METER_WINDOWS, "AfWindows": [wanted]})
            self._sent = wanted
