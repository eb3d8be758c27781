"""What is carried from frame to frame, whichever method sharpens them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

from afcore.frame import Floats
from afcore.imaging.deblurring.noise import CHANGE_SHRINK, Noise
from afcore.imaging.planes import Plane, block_to_pixel, shrunk, smoothed, warped
from afcore.imaging.video.agreement import excess_error, excess_fine_error, is_cut
from afcore.imaging.video.history import MOST_FRAMES, SAME_BLUR_PX, Mean, with_newest
from afcore.imaging.video.motion import Motion, find_motion

_MOST_LAG_PX = 0.25
_DISTRUST = 2.0
_LEAST_OVERLAP = 0.25


class Optics(NamedTuple):
    """What deconvolution knows of a shot's blur."""

    unit: int
    blurs_px: Floats
    """The signed blurs of the frame before."""
    gauge: Callable[[Mean, Mean], tuple[float, float]]
    """From the aligned history and a frame: the change of blur, and the larger blurs' size."""


@dataclass(frozen=True, eq=False)
class Shot:
    """The frames since the last cut, aligned with the newest."""

    means: list[Mean]
    """Of the grey views, newest first."""
    newest: Mean
    noise: Noise
    """Of the newest frame."""
    kept: Plane
    """The share of each pixel's history that agreed with the newest frame."""
    motion: Motion | None = None
    """Back to the frame before, if there was one."""
    lens_step_px: float = 0.0
    """How much the signed blur changed since the frame before."""
    follows_cut: bool = False

    @staticmethod
    def of(frame: Mean, noise: Noise) -> "Shot":
        """The shot that starts with these two views."""
        return Shot([frame], frame, noise, np.zeros_like(frame.frames))

    def mean(self) -> Mean:
        """Of all frames, whatever their blur."""
        return reduce(Mean.merged, self.means)

    def recalled(self, sharp: Plane, plain: Plane) -> Plane:
        """The result for the frame before, aligned, and replaced by `plain` where it is stale."""
        if self.motion is None:
            return plain
        return plain + self.kept * (self.motion.carried_light(sharp) - plain)

    def followed_by(
        self,
        frame: Mean,
        own_noise: Noise,
        optics: Optics | None = None,
    ) -> "Shot":
        """With one more frame of two views, or with that alone if it follows a cut.

        Without `optics` the blur counts as steady, and there is one mean.
        """
        unit = optics.unit if optics else 1
        shrink, shape = 2 * unit, frame.frames.shape
        now = _luma(frame, shrink)
        # While the lens moves, the mean's blur lags too far behind for a comparison.
        is_lagging = abs(self.means[0].offset_px) > _MOST_LAG_PX * unit
        reference = self.newest if is_lagging else self.means[0]
        small = find_motion(_luma(reference, shrink), now, _luma_variance(own_noise, now, shrink))
        motion, inside = small.enlarged(shrink, shape), small.was_inside()
        means = [mean.carried(motion) for mean in self.means]
        reference = reference.carried(motion, cv2.INTER_CUBIC) if is_lagging else means[0]
        noise = _refined(own_noise, reference, frame)

        before = np.where(inside, _luma(reference, shrink), now)
        frames = np.maximum(shrunk(reference.frames, shrink), 1)
        variance = _luma_variance(noise, now, shrink) * (1 + 1 / frames)
        if inside.mean() < _LEAST_OVERLAP or is_cut(before, now, variance):
            return replace(Shot.of(frame, own_noise), follows_cut=True)
        gap_px, blur_px = optics.gauge(means[0], frame) if optics else (0.0, 0.0)
        step_px = means[0].offset_px + gap_px
        change_px = step_px - reference.offset_px
        excess = excess_error(before, now, variance, blur_px / shrink, change_px / shrink)
        if abs(change_px) < SAME_BLUR_PX * unit:
            change = _luma(frame, 1) - _luma(reference, 1)
            excess = np.maximum(excess, excess_fine_error(change, variance, shrink) * inside)

        # An error in the history counts as noise in it, as in a Kalman filter.
        total = sum(mean.frames for mean in means)
        excess = warped(excess, np.linalg.inv(block_to_pixel(shrink)), shape)
        kept = motion.was_inside() / (1 + _DISTRUST * excess * (1 + excess) * total)
        share = np.minimum(kept, (MOST_FRAMES - 1) / np.maximum(total, 1))
        means = [
            replace(mean, frames=mean.frames * share, offset_px=mean.offset_px - step_px)
            for mean in means
        ]
        if optics:
            means = with_newest(means, frame, optics.blurs_px + step_px, unit)
        else:
            means = [reduce(Mean.merged, means, frame)]
        return Shot(means, frame, noise, kept, motion, step_px)


def _refined(noise: Noise, history: Mean, frame: Mean) -> Noise:
    before, now = (shrunk(mean.light, CHANGE_SHRINK) for mean in (history, frame))
    frames = np.maximum(shrunk(history.frames, CHANGE_SHRINK), 1)
    change = now - before
    change = (change[..., 0] - change[..., 1]) / np.sqrt(2 + 2 / frames)
    return noise.refined(change, _luma(frame, CHANGE_SHRINK))


def _luma_variance(noise: Noise, luma: Plane, shrink: int) -> Plane:
    return noise.variance(smoothed(luma, 2)) / (2 * shrink**2)


def _luma(views: Mean, shrink: int) -> Plane:
    return np.asarray(cv2.transform(shrunk(views.light, shrink), np.array([[0.5, 0.5]])))
