"""The sensor's noise model, by photon transfer."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from afcore.calibration.regression import solve
from afcore.calibration.results import Estimate, Fit, Plot, Series, UnsupportedError
from afcore.frame import Frame
from afcore.profile import CameraProfile

_BINS = 12
_LEAST_PIXELS = 400
_MOST_PIXELS = 1_000_000
_ROUNDING_VARIANCE = 1 / 12
_UNCLIPPED = 0.85
_MOST_ERROR = 0.25
_MOST_SCATTER = 0.2
# A high-pass filter of norm 1, which ignores flicker and the shake of a blurred chart.
_HIGH_PASS = np.outer([1, -2, 1], [1, -2, 1]).astype(np.float32) / 6


class NoiseLevel(NamedTuple):
    """The temporal variance of pixels near one signal level above black."""

    signal: float
    variance: float
    gain: float
    pixels: int


def noise_levels(first: Frame, second: Frame, profile: CameraProfile) -> list[NoiseLevel]:
    """Compare two exposures of one still, and preferably blurred, picture."""
    views = [frame.image if frame.left is None else frame.left for frame in (first, second)]
    settings = {(frame.gain, frame.exposure_us, frame.shape) for frame in (first, second)}
    if views[0] is None or len(settings) > 1:
        return []
    rows = _MOST_PIXELS // views[0].shape[1] + 3
    top = max(0, (len(views[0]) - rows) // 2)
    one, other = (view[top : top + rows].astype(np.float32) for view in views if view is not None)
    signal = cv2.blur((one + other) / 2, (3, 3))[1:-1, 1:-1] - profile.black_level
    squares = cv2.filter2D(one - other, -1, _HIGH_PASS)[1:-1, 1:-1].astype(float) ** 2 / 2
    white = profile.white_level or float(one.max())
    usable = signal < _UNCLIPPED * (white - profile.black_level)
    if profile.black_level == 0:  # noise is cut off at black as well
        usable &= signal > 3 * math.sqrt(np.median(squares))
    order = np.argsort(signal[usable])
    signal, squares = signal[usable][order], squares[usable][order]
    rounding = _ROUNDING_VARIANCE * (views[0].dtype.kind != "f")
    bins = min(_BINS, order.size // _LEAST_PIXELS)
    if bins == 0:
        return []
    return [
        NoiseLevel(float(level.mean()), float(part.mean()) - rounding, first.gain or 1.0, part.size)
        for level, part in zip(
            np.array_split(signal, bins), np.array_split(squares, bins), strict=True
        )
    ]


def fit_noise(levels: Sequence[NoiseLevel]) -> Fit:
    """variance = gain * shot_noise * signal + (gain * read_noise) ** 2."""
    levels = [level for level in levels if level.variance > 0]
    if len(levels) < _BINS // 2:
        raise UnsupportedError("it needs the pixels of consecutive frames at one lens position")
    signal, variance, gain, _ = np.array(levels).T
    signal, variance = signal / gain, variance / gain**2
    solution = solve(np.column_stack([signal, np.ones_like(signal)]), variance, variance**-2.0)
    shot, dark = solution.estimate(0), solution.estimate(1)
    if not shot.sigma < _MOST_ERROR * shot.value or solution.scatter > _MOST_SCATTER:
        raise UnsupportedError(
            "variance does not rise in line with signal, as a raw picture's does"
        )
    estimates, refused = {"shot_noise": shot}, {}
    # From bright pixels alone, read noise is an extrapolation that slight nonlinearity ruins.
    if dark.sigma < _MOST_ERROR * dark.value and variance.min() < 4 * dark.value:
        read = math.sqrt(dark.value)
        estimates["read_noise"] = Estimate(read, dark.sigma / (2 * read))
    else:
        refused["read_noise"] = "it needs frames in the dark"
    ends = np.array([0, signal.max()])
    series = (
        Series("measured", signal, variance, "."),
        Series("fit", ends, shot.value * ends + dark.value, "-"),
    )
    return Fit(estimates, (Plot("signal at unit gain", "variance", series),), refused=refused)
