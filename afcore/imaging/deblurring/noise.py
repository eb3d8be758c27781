"""The noise of a pair, read from the difference between its views."""

from dataclasses import dataclass

import cv2
import numpy as np

from afcore.imaging.planes import Plane, shrunk

_BLOCK_PX = 32
_MOST_LEVELS = 12
_BLOCKS_PER_LEVEL = 40
_QUIET_PERCENT = 20
_QUIET_VARIANCE = 0.7  # that percentile of the blocks, for white noise of variance 1
_MOST_COLOURING = 4.0
_LEAST_SHARE = 5e-3  # of the mean level: no kernel is exact enough to use more
_SUM, _CURVE = np.array([1, 1]) / np.sqrt(2), np.array([1, -2, 1]) / np.sqrt(6)


@dataclass(frozen=True)
class Noise:
    """One view's variance at some levels of light, as if the noise were white."""

    levels: Plane
    variances: Plane

    @staticmethod
    def of(left: Plane, right: Plane) -> "Noise":
        """At each brightness, the blocks in which the views differ least hold only noise.

        Resampled views have little noise in their finest detail, so it is read at a period of
        8 px. Strong texture leaks in there, so the noise at 4 px sets a limit.
        """
        left, right = shrunk(left, 2), shrunk(right, 2)
        levels = shrunk(left + right, _BLOCK_PX // 2).ravel() / 2
        # Mirrored kernels differ least in what varies across the split.
        coarse = _block_variances(shrunk(left - right, 2), 4, _SUM)
        fine = _block_variances(left - right, 2, _CURVE) * _MOST_COLOURING
        count = min(max(len(levels) // _BLOCKS_PER_LEVEL, 1), _MOST_LEVELS)
        parts = np.array_split(np.argsort(levels), count)
        quiet = [np.percentile([coarse[p], fine[p]], _QUIET_PERCENT, axis=1).min() for p in parts]
        least = (_LEAST_SHARE * max(float(levels.mean()), 1e-6)) ** 2
        # Clipped parts look noiseless, but more light never brings less noise.
        variances = np.maximum.accumulate(np.maximum(np.divide(quiet, _QUIET_VARIANCE), least))
        return Noise(np.array([np.median(levels[part]) for part in parts]), variances)

    def variance(self, light: Plane) -> Plane:
        """At each of these levels. Above those that were seen, it grows as shot noise does."""
        beyond = np.maximum(light / max(float(self.levels[-1]), 1e-3), 1)
        return np.asarray(np.interp(light, self.levels, self.variances) * beyond, np.float32)


def _block_variances(difference: Plane, shrink: int, along: Plane) -> Plane:
    band = cv2.sepFilter2D(difference, -1, along, _CURVE)
    return shrunk(np.square(band), _BLOCK_PX // shrink).ravel() * (shrink**2 / 2)
