"""The running means of a shot's views: one for each of the lens's last few positions."""

import math
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import cv2
import numpy as np

from afcore.frame import Floats
from afcore.imaging.deblurring.tiles import Exposure
from afcore.imaging.planes import Plane
from afcore.imaging.video.motion import Motion

MOST_FRAMES = 12.0
"""Beyond this many, older frames fade."""
SAME_BLUR_PX = 0.6

_MOST_MEANS = 2  # a third gains little, and would cost more time than a still takes
_MOST_SPREAD = 0.06  # of a mean's blur
_LEAST_BLUR_PX = 2.0
_LEAST_FRAMES = 0.3


@dataclass(frozen=True, eq=False)
class Mean:
    """The mean of aligned frames."""

    light: Plane
    """Channels last: the left and right views, or colours."""
    frames: Plane
    """How many each pixel holds."""
    offset_px: float = 0.0
    """Their mean signed blur, less that of the newest frame."""
    spread_px: float = 0.0
    """The standard deviation of their blurs."""

    @classmethod
    def of(cls, light: Plane) -> Self:
        """One frame."""
        return cls(light, np.ones(light.shape[:2], np.float32))

    @property
    def count(self) -> float:
        """The frames in the average pixel."""
        return float(self.frames.mean())

    def carried(self, motion: Motion, how: int = cv2.INTER_LANCZOS4) -> Self:
        """Moved to where things are in the next frame."""
        frames = motion.carried(self.frames, cv2.INTER_LINEAR) * motion.was_inside()
        return replace(self, light=motion.carried_light(self.light, how), frames=frames)

    def merged(self, other: Self) -> Self:
        """The mean of both."""
        light = cv2.blendLinear(self.light, other.light, self.frames + 1e-3, other.frames + 1e-3)
        offset_px, spread_px = _merged_blur(self, other)
        return type(self)(np.asarray(light), self.frames + other.frames, offset_px, spread_px)

    def views(self) -> tuple[Plane, Plane]:
        """Copies of the left and the right, of a mean of views."""
        left, right = cv2.split(self.light)
        return np.asarray(left), np.asarray(right)

    def exposure(self) -> Exposure:
        """Those views, for deconvolution."""
        return Exposure(*self.views(), self.frames, self.offset_px, self.spread_px)


def with_newest(means: list[Mean], newest: Mean, blurs_px: Floats, unit: int) -> list[Mean]:
    """One or two means, newest first. Those of like blur merge, or else the least useful goes.

    `blurs_px` samples the newest frame's signed blurs.
    """

    def blur_px(offset_px: float) -> float:
        return float(np.abs(blurs_px + offset_px).mean()) + _LEAST_BLUR_PX * unit

    def unlikeness(couple: tuple[int, int]) -> float:
        offset_px, spread_px = _merged_blur(means[couple[0]], means[couple[1]])
        return spread_px / blur_px(offset_px)

    means = [newest, *(mean for mean in means if mean.count > _LEAST_FRAMES)]
    while len(means) > 1:
        couples = list(combinations(range(len(means)), 2))
        a, b = min(couples, key=lambda c: abs(means[c[0]].offset_px - means[c[1]].offset_px))
        if abs(means[a].offset_px - means[b].offset_px) > SAME_BLUR_PX * unit:
            if len(means) <= _MOST_MEANS:
                break
            a, b = min(couples, key=unlikeness)
            if unlikeness((a, b)) > _MOST_SPREAD:
                # The power that a disc passes falls with the cube of its diameter.
                means.remove(min(means[1:], key=lambda m: m.count / blur_px(m.offset_px) ** 3))
                continue
        means[a] = means[a].merged(means[b])
        del means[b]
    return means


def _merged_blur(first: Mean, second: Mean) -> tuple[float, float]:
    """The mean and the standard deviation."""
    share = first.count / (first.count + second.count)
    gap_px = first.offset_px - second.offset_px
    within = share * first.spread_px**2 + (1 - share) * second.spread_px**2
    return second.offset_px + share * gap_px, math.sqrt(within + share * (1 - share) * gap_px**2)
