"""A camera in the hand: where it points, and the motion blur and skew that follow."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from afcore.checks import check_number, check_pair_of_numbers
from afcore.frame import Floats

_TREMOR_HZ = (1.0, 9.0)
_TREMOR_TONES = 8
_PATH_SAMPLES = 32
_MOST_BLUR_PX = 64


@dataclass(frozen=True, kw_only=True)
class HandSpec:
    """How the picture moves over the sensor. At 30 fps, 60 px/s is held and 240 is walking."""

    tremor_px_per_s: float = 0.0
    """The root-mean-square speed of a tremor of 1 to 9 Hz."""
    pan_px_per_s: tuple[float, float] = (0.0, 0.0)
    """A steady drift, right and down."""

    def __post_init__(self) -> None:
        check_number("tremor_px_per_s", self.tremor_px_per_s, 0, 1e5)
        check_pair_of_numbers("pan_px_per_s", self.pan_px_per_s)


@dataclass(frozen=True, eq=False)
class Shake:
    """What the hand did to one exposure. Pairs are right and down."""

    shift_px: tuple[float, float]
    """The picture's mean offset in the middle row."""
    skew: tuple[float, float]
    """More offset for each row further down, from the rolling shutter."""
    kernel: Floats
    """The motion blur, centred and ready to correlate with."""

    def blurred(self, plane: Floats) -> Floats:
        """A sharp picture, smeared along the path."""
        return np.asarray(cv2.filter2D(plane, -1, self.kernel))


class Hand:
    """One person's tremor: a sum of tones for each axis, all with the same top speed."""

    def __init__(self, spec: HandSpec, rng: np.random.Generator) -> None:
        self._pan = np.array(spec.pan_px_per_s)
        self._radians_per_s = math.tau * rng.uniform(*_TREMOR_HZ, (2, _TREMOR_TONES))
        self._phases = rng.uniform(0, math.tau, (2, _TREMOR_TONES))
        self._amplitudes = spec.tremor_px_per_s / math.sqrt(_TREMOR_TONES) / self._radians_per_s

    def offsets_px(self, times_s: Floats) -> Floats:
        """Where the picture lies at those times, shape (times, 2)."""
        angles = times_s[:, None, None] * self._radians_per_s + self._phases
        tremor = (self._amplitudes * np.sin(angles)).sum(axis=2)
        return np.asarray(tremor + times_s[:, None] * self._pan)

    def shake(self, start_s: float, exposure_s: float, readout_s: float, rows: int) -> Shake:
        """The exposure whose middle row starts then. The rows take `readout_s` to start in turn."""
        times_s = start_s + exposure_s * (np.arange(_PATH_SAMPLES) + 0.5) / _PATH_SAMPLES
        top, path, bottom = (self.offsets_px(times_s + n * readout_s / 2) for n in (-1, 0, 1))
        middle = path.mean(axis=0)
        (x, y), (skew_x, skew_y) = middle.tolist(), ((bottom - top).mean(axis=0) / rows).tolist()
        behind = (middle - path).clip(-_MOST_BLUR_PX, _MOST_BLUR_PX)
        across, down = (_tents(behind[:, axis]) for axis in (0, 1))
        return Shake((x, y), (skew_x, skew_y), (down @ across.T / len(path)).astype(np.float32))


def _tents(offsets_px: Floats) -> Floats:
    """Shape (pixels, offsets): each offset shared between its two nearest pixels."""
    reach = math.ceil(np.abs(offsets_px).max())
    return np.asarray(np.maximum(1 - np.abs(np.arange(-reach, reach + 1)[:, None] - offsets_px), 0))
