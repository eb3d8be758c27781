"""The noise of a pair, read from the difference between its views."""

from dataclasses import dataclass

import cv2
import numpy as np

from afcore.imaging.planes import Plane, shrunk

_BLOCK = 8
_LEVELS = 12
_QUIET_PERCENT = 20
_QUIET_VARIANCE = 0.72  # that percentile of the blocks, for white noise of variance 1
_LEAST_SHARE = 1e-3


@dataclass(frozen=True)
class Noise:
    """Of one view, as if it were white. Views are often resampled, so it is read at 8 px."""

    levels: Plane
    variances: Plane

    @staticmethod
    def of(left: Plane, right: Plane) -> "Noise":
        """At each brightness, the blocks in which the views differ least hold only noise."""
        left, right = shrunk(left, 4), shrunk(right, 4)
        # Mirrored kernels differ least in what varies across the split.
        band = cv2.sepFilter2D(left - right, -1, np.array([1.0, 1]), np.array([1.0, -2, 1]))
        variances = shrunk(np.square(band), _BLOCK).ravel() * (16 / 12 / 2)
        levels = shrunk(left + right, _BLOCK).ravel() / 2
        parts = np.array_split(np.argsort(levels), min(_LEVELS, max(len(levels) // 40, 1)))
        middles = np.array([np.median(levels[part]) for part in parts])
        quiet = np.array([np.percentile(variances[part], _QUIET_PERCENT) for part in parts])
        least = (_LEAST_SHARE * max(float(levels.mean()), 1e-6)) ** 2
        # Clipped parts look noiseless, but more light never brings less noise.
        return Noise(middles, np.maximum.accumulate(np.maximum(quiet / _QUIET_VARIANCE, least)))

    def variance(self, light: Plane) -> Plane:
        """At each of these levels. Above those seen, it grows as shot noise does."""
        beyond = np.maximum(light / max(float(self.levels[-1]), 1e-6), 1)
        return np.asarray(np.interp(light, self.levels, self.variances) * beyond, np.float32)
