"""All that the controller has to go on at one frame."""

import math
from typing import NamedTuple

import numpy as np

from afcore.control.camera import LearnedCamera
from afcore.control.decision import Failure, Tracking
from afcore.control.settings import Settings
from afcore.control.statistics import Statistics
from afcore.control.timing import BLEND, LensModel
from afcore.profile import CameraProfile


class Moment(NamedTuple):
    """Positions are in dioptres."""

    statistics: Statistics
    lens: LensModel
    camera: LearnedCamera
    profile: CameraProfile
    settings: Settings
    limits: tuple[float, float]
    range: tuple[float, float] | None
    """The lens position that a fresh outside range stands for, and its sigma."""
    tracking: Tracking | None = None
    tracked_depth: float | None = None
    """The lens position at which the subject of a tracking window lies."""

    @property
    def tolerance(self) -> float:
        """The defocus either way that counts as sharp, which a lens with steps must reach."""
        tuning = self.profile.tuning
        tolerance = tuning.sharp_blur_px / self.camera.blur_px_per_dioptre
        return max(tolerance, 0.7 * tolerance + tuning.lens_step / 2)

    @property
    def sure_range(self) -> tuple[float, float] | None:
        """The range, if it is good enough to focus by."""
        return (
            self.range if self.range and 2 * self.range[1] < self.profile.focus_tolerance else None
        )

    def reachable(self, position: float) -> float:
        """The nearest position within the limits."""
        return min(max(position, self.limits[0]), self.limits[1])

    def limit_failure(self, subject: float, margin: float) -> Failure | None:
        """The failure, if any, for a subject more than `margin` beyond a limit."""
        far, near = self.limits
        if far - margin <= subject <= near + margin:
            return None
        if self.profile.tuning.lens_step and not self.profile.has_optics:
            return Failure.OUTSIDE_RANGE
        return Failure.FAR_LIMIT if 2 * subject < far + near else Failure.NEAR_LIMIT

    def lens_position(self) -> tuple[float, float]:
        """The mean and sigma during this frame, over the timings that the camera may have."""
        (before, after), sigmas = self.lens.path[0, :2], self.lens.path[1, 1]
        positions, timing = after + BLEND * (before - after), np.array(self.camera.timing)
        mean = float(timing @ positions)
        return mean, math.sqrt(timing @ ((positions - mean) ** 2 + sigmas**2))

    def lens_within(self, position: float, distance: float) -> float:
        """The probability that the lens is that close to `position` during this frame."""
        before, after = np.abs(self.lens.path[0, :2] - position)
        return float(np.dot(self.camera.timing, after + BLEND * (before - after) < distance))
