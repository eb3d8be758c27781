"""Noticing, by contrast alone, that a verdict no longer holds."""

import math
from dataclasses import dataclass, field

import numpy as np

from afcore.control.statistics import Statistics
from afcore.frame import Floats

_REFERENCE_FRAMES = 16
_ALARM_SIGMAS, _SLACK_SIGMAS = 5.0, 0.7
_AS_SHARP = 0.65  # of the ratio of fine to coarse contrast, which other content changes little


@dataclass
class ContrastWatch:
    """A cumulative sum test (Page, 1954) of each frame against the ROI's look after the verdict."""

    noise: float
    """How far contrast strays from frame to frame, as a share, beyond what the frame shows."""
    reference: Floats | None = None
    """The contrast of each band."""
    frames: int = 0
    """In the reference. At 0 the next frame replaces it."""
    exposure: float = 1.0
    sums: Floats = field(default_factory=lambda: np.zeros((3, 1)))
    """Of each band's rise, its fall, and its fall against the coarsest band."""
    ratios: Floats | None = None
    """Of each band to the coarsest, when the verdict was given."""

    @property
    def changed(self) -> bool:
        """Whether contrast has clearly changed."""
        return bool(self.sums.max() > _ALARM_SIGMAS)

    @property
    def softer(self) -> bool:
        """Whether fine detail has clearly been lost, whatever the content."""
        return bool(self.sums[2].max() > _ALARM_SIGMAS)

    def restart(self) -> None:
        """Take a new reference, since the lens or the ROI has moved."""
        self.frames = 0

    def observe(self, statistics: Statistics, least_change: float) -> None:
        """Take in a frame. Changes by less than that share do not count."""
        if statistics.contrast is None:
            return
        now, sigma = _pooled(statistics.contrast)
        if self.reference is None or self.reference.shape != now.shape:
            self.sums, self.frames, self.ratios = np.zeros((3, now.size)), 0, None
        if self.reference is None or not self.frames:
            self.reference, self.exposure, self.sums[:2] = now, statistics.exposure, 0
        if self.ratios is None:
            self.ratios = np.maximum(now - sigma, 0) / (abs(now[-1]) + sigma[-1] + 1e-300)
        noise = max(self.noise, 0.01)
        if statistics.bands is None:  # nothing says how a focus value depends on exposure
            noise += abs(math.log(abs(statistics.exposure / self.exposure) + 1e-9))
        size, expected = (
            np.maximum(np.abs(now), np.abs(self.reference)),
            self.ratios * (now[-1] - sigma[-1]),
        )
        excess = np.array([now - self.reference, self.reference - now, _AS_SHARP * expected - now])
        excess[:2] -= least_change * size
        sigma = np.hypot(sigma, noise * size) * math.sqrt(1 + 1 / max(self.frames, 1)) + 1e-300
        # The sums are capped, so that the alarm ends as soon as the picture is back.
        self.sums = np.clip(self.sums + excess / sigma - _SLACK_SIGMAS, 0, 1.2 * _ALARM_SIGMAS)
        if self.frames < _REFERENCE_FRAMES and self.sums.max() < _ALARM_SIGMAS / 2:
            self.frames += 1
            self.reference = self.reference + (now - self.reference) / self.frames

    def looks_the_same(self, statistics: Statistics, least_change: float) -> bool:
        """Whether this one frame has the reference's contrast, as far as it shows."""
        if statistics.contrast is None or self.reference is None or not self.frames:
            return False
        now, sigma = _pooled(statistics.contrast)
        if now.shape != self.reference.shape:
            return False
        margin = (least_change + 2 * self.noise) * np.abs(self.reference) + 3 * sigma
        return bool((np.abs(now - self.reference) < margin).all())

    def looks_as_sharp(self, statistics: Statistics) -> bool:
        """Whether other content is clearly about as sharp as that of the verdict."""
        if statistics.contrast is None or self.ratios is None or self.ratios.size < 2:
            return False
        now, sigma = _pooled(statistics.contrast)
        return bool(now[0] - sigma[0] > _AS_SHARP * self.ratios[0] * now[-1] > 0)


def _pooled(contrast: Floats) -> tuple[Floats, Floats]:
    """The ROI's contrast in its three finest bands, and the sigmas."""
    return contrast[0, :, :3].sum(axis=0), np.sqrt((contrast[1, :, :3] ** 2).sum(axis=0))
