"""The noise of a pair, read from the difference between its views."""

from dataclasses import dataclass

import cv2
import numpy as np

from afcore.imaging.planes import Plane, shrunk

CHANGE_SHRINK = 4

_BLOCK_PX = 32
_MOST_LEVELS = 12
_BLOCKS_PER_LEVEL = 40
_QUIET_PERCENT = 20
_QUIET_VARIANCE = 0.7  # that percentile of the blocks, for white noise of variance 1
_MOST_COLOURING = 4.0
_LEAST_SHARE = 5e-3  # of the mean level: no kernel is exact enough to use more
_CHANGES_PER_LEVEL = 600
_MEDIAN_SQUARE = 0.455  # of a standard normal variable
_MOST_CHANGE, _MOST_LEAK = 1.5, 3.0  # factors between the two estimates, one way and the other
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
        least = _least_variance(levels)
        # Clipped parts look noiseless, but more light never brings less noise.
        variances = np.maximum.accumulate(np.maximum(np.divide(quiet, _QUIET_VARIANCE), least))
        return Noise(np.array([np.median(levels[part]) for part in parts]), variances)

    def refined(self, change: Plane, light: Plane) -> "Noise":
        """By how the views' difference changed between aligned frames, which no texture leaks into.

        `change` is scaled to one view's variance. Both planes are shrunk by `CHANGE_SHRINK`.
        """
        squares = np.square(cv2.sepFilter2D(change, -1, np.ones(1), _CURVE)).ravel()
        count = min(max(light.size // _CHANGES_PER_LEVEL, 1), _MOST_LEVELS)
        parts = np.array_split(np.argsort(light, axis=None), count)
        levels = np.array([np.median(light.flat[part]) for part in parts])
        found = [np.median(squares[part]) * CHANGE_SHRINK**2 / _MEDIAN_SQUARE for part in parts]
        own = self.variance(levels)
        # Where things moved, the change is too large. After temporal denoising it is too small.
        variances = np.clip(found, _least_variance(light), _MOST_CHANGE * own)
        variances *= max(float((own / variances).min()) / _MOST_LEAK, 1)
        return Noise(levels, np.maximum.accumulate(variances))

    def at_least(self, share: float) -> "Noise":
        """With a deviation of that share of the light or more."""
        return Noise(self.levels, np.maximum(self.variances, np.square(share * self.levels)))

    def variance(self, light: Plane) -> Plane:
        """At each of these levels. Above those that were seen, it grows as shot noise does."""
        beyond = np.maximum(light / max(float(self.levels[-1]), 1e-3), 1)
        return np.asarray(np.interp(light, self.levels, self.variances) * beyond, np.float32)


def _least_variance(light: Plane) -> float:
    return (_LEAST_SHARE * max(float(light.mean()), 1e-6)) ** 2


def _block_variances(difference: Plane, shrink: int, along: Plane) -> Plane:
    band = cv2.sepFilter2D(difference, -1, along, _CURVE)
    return shrunk(np.square(band), _BLOCK_PX // shrink).ravel() * (shrink**2 / 2)
