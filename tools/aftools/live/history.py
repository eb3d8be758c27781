"""The last seconds of the loop, for the plots."""

import time
from collections import deque
from typing import Any, NamedTuple

from afcore.control.loop import Step
from afcore.measure.contrast import measure_contrast
from afcore.measure.estimators import LEAST_WINDOW_PX
from afcore.window import Window
from aftools.live.pictures import views_of

KEPT_FRAMES = 900

_RATE_FRAMES = 60


class Sample(NamedTuple):
    """One turn of the loop. Positions are in dioptres."""

    number: int
    time_s: float
    lens: float
    subject: float | None
    sigma: float | None
    contrast: float | None
    decide_ms: float
    dropped: int


class History:
    """Filled by the loop's thread, and read by any."""

    def __init__(self, black_level: float) -> None:
        self._black_level = black_level
        self._samples: deque[Sample] = deque(maxlen=KEPT_FRAMES)
        self._began_s = time.monotonic()

    def add(self, step: Step, window: Window) -> None:
        """Add a step. Contrast is measured here, since the search skips it when it can."""
        decision, contrast = step.decision, step.decision.sharpness
        if views := views_of(step.frame):
            crop = views[0][window.slices(views[0].shape, LEAST_WINDOW_PX)]
            contrast = float(measure_contrast(crop, black_level=self._black_level)[0, 0])
        sample = Sample(
            number=self._samples[-1].number + 1 if self._samples else 1,
            time_s=time.monotonic() - self._began_s,
            lens=step.frame.lens_position,
            subject=decision.subject,
            sigma=decision.sigma,
            contrast=contrast,
            decide_ms=step.decide_ns / 1e6,
            dropped=step.dropped,
        )
        self._samples.append(sample)

    def frame_rate(self) -> float | None:
        """Steps a second by the wall clock. A virtual camera's own clock would hide slowness."""
        count = min(len(self._samples) - 1, _RATE_FRAMES)
        span_s = self._samples[-1].time_s - self._samples[-1 - count].time_s
        return count / span_s if span_s else None

    def after(self, number: int) -> dict[str, list[Any]]:
        """The samples with a higher number, as columns."""
        new = [sample for sample in self._samples.copy() if sample.number > number]
        return {name: [getattr(sample, name) for sample in new] for name in Sample._fields}
