"""How a signal from the picture answers one step of the lens."""

import math
from typing import NamedTuple, Self

import numpy as np

from afcore.frame import Floats
from afcore.measure.robust import robust_sigma

FINAL_FRAMES = 3
"""At each end of a step, these give the signal's resting value."""

_LEAST_STEP_SIGMAS = 8.0


class StepResponse(NamedTuple):
    """`frames` count from the frame that the command answered."""

    frames: Floats
    progress: Floats
    """From 0 before the step to 1 after it."""
    noise: float
    period_ms: float

    @classmethod
    def of(cls, frames: Floats, values: Floats, period_ms: float = math.nan) -> Self | None:
        """The response, or None unless the values make a clear step and settle. NaN is ignored."""
        frames, values = frames[np.isfinite(values)], values[np.isfinite(values)]
        before, after = values[frames <= 0], values[frames > 0][-FINAL_FRAMES:]
        if before.size == 0 or after.size < FINAL_FRAMES:
            return None
        step = after.mean() - before.mean()
        noise = robust_sigma(np.diff(values)) / math.sqrt(2) + 1e-12
        if abs(step) < _LEAST_STEP_SIGMAS * noise or np.ptp(after) > abs(step) / 4:
            return None
        return cls(frames, (values - before.mean()) / step, noise / abs(step), period_ms)

    def frames_to(self, share: float) -> int | None:
        """The frame from which that share of the step is made, unless the one before was missed."""
        first = int(np.flatnonzero(self.progress < share)[-1]) + 1
        if self.frames[first] < 1 or self.frames[first] - self.frames[first - 1] != 1:
            return None
        return int(self.frames[first])

    @property
    def latency(self) -> int | None:
        """The first frame that clearly shows the move."""
        return self.frames_to(0.3)
