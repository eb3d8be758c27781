"""Sharpness from a slanted edge, by the e-SFR method of ISO 12233.

It shares nothing with the measures that steer the lens, so it can judge them.
"""

import math
from typing import NamedTuple

import numpy as np

from afcore.calibration.results import UnsupportedError
from afcore.frame import Floats, Pixels, check_pixels

_OVERSAMPLING = 4
_LEAST_SIDE_PX = 12
_LEAST_STEP_SIGMAS = 5.0
_MOST_WANDER = 0.06  # of the region's width
_MOST_EMPTY_BINS = 0.1


class Mtf(NamedTuple):
    """The response at each frequency, in cycles per pixel across the edge."""

    frequency: Floats
    response: Floats
    angle_degrees: float

    @property
    def mtf50(self) -> float:
        """The frequency at which the response first falls to a half."""
        below = np.flatnonzero(self.response < 0.5)
        if below.size == 0:
            return float(self.frequency[-1])
        pair = [below[0], below[0] - 1]
        return float(np.interp(0.5, self.response[pair], self.frequency[pair]))


def slanted_edge_mtf(region: Pixels) -> Mtf:
    """Measure linear pixels that hold one straight edge, a few degrees off upright or level."""
    check_pixels("the edge's region", region)
    if min(region.shape) < _LEAST_SIDE_PX:
        raise UnsupportedError(f"an edge's region needs {_LEAST_SIDE_PX} pixels each way")
    pixels = _rising_to_the_right(region.astype(np.float64))
    slope, intercept = _locate_edge(pixels)
    # Keep whole cycles of the edge's phase, so that every bin is sampled alike.
    cycles = math.floor(len(pixels) * abs(slope))
    if cycles < 1:
        raise UnsupportedError("the edge is not slanted enough: turn the chart by about 5 degrees")
    spread = _edge_spread(pixels[: round(cycles / abs(slope))], slope, intercept)

    line_spread = np.gradient(spread) * _hamming(spread.size, np.array([spread.size / 2]))[0]
    size = max(spread.size, 1024)
    spectrum = np.abs(np.fft.rfft(line_spread, size))
    frequency = np.fft.rfftfreq(size, 1 / _OVERSAMPLING)
    kept = frequency <= 1
    # The central difference blurs by a known amount.
    response = spectrum[kept] / spectrum[0] / np.sinc(2 * frequency[kept] / _OVERSAMPLING)
    return Mtf(frequency[kept] * math.hypot(1, slope), response, math.degrees(math.atan(slope)))


def _rising_to_the_right(pixels: Floats) -> Floats:
    across = pixels[:, -2:].mean() - pixels[:, :2].mean()
    down = pixels[-2:].mean() - pixels[:2].mean()
    if abs(down) > abs(across):
        pixels, across = pixels.T, down
    noise = np.median(np.abs(np.diff(pixels, axis=0)))
    if not abs(across) > _LEAST_STEP_SIGMAS * noise:
        raise UnsupportedError("there is no clear edge in the region")
    return pixels if across > 0 else -pixels


def _locate_edge(pixels: Floats) -> tuple[float, float]:
    """The line through each row's centroid of gradient, as column = slope * row + intercept."""
    height, width = pixels.shape
    rows, gradient = np.arange(height), np.diff(pixels, axis=1)
    edge = np.full(height, (width - 2) / 2)
    for _ in range(3):  # each pass centres the window better
        windowed = gradient * _hamming(width - 1, edge)
        if not (windowed.sum(axis=1) > 0).all():
            raise UnsupportedError("the edge does not run through the whole region")
        centroids = windowed @ np.arange(width - 1) / windowed.sum(axis=1)
        slope, intercept = np.polyfit(rows, centroids, 1)
        edge = slope * rows + intercept
    if np.std(centroids - edge) > _MOST_WANDER * width:
        raise UnsupportedError("there is no straight edge in the region")
    if edge.min() < 2 or edge.max() > width - 4:
        raise UnsupportedError("the edge runs out of the side of the region")
    return float(slope), float(intercept) + 0.5


def _edge_spread(pixels: Floats, slope: float, intercept: float) -> Floats:
    """Pixels averaged by their distance from the edge, which lies at the middle bin."""
    height, width = pixels.shape
    size = width * _OVERSAMPLING
    distance = np.arange(width) - (slope * np.arange(height) + intercept)[:, None]
    bins = np.floor(distance * _OVERSAMPLING).astype(int) + size // 2
    inside = (bins >= 0) & (bins < size)
    counts = np.bincount(bins[inside], minlength=size)
    filled = np.flatnonzero(counts)
    if filled.size < (1 - _MOST_EMPTY_BINS) * np.ptp(filled):
        raise UnsupportedError("the edge's angle repeats too soon: about 5 degrees is best")
    places, levels = (
        np.bincount(bins[inside], each[inside], size)[filled] / counts[filled]
        for each in (distance, pixels)
    )
    centres = (np.arange(size) - size // 2 + 0.5) / _OVERSAMPLING
    return np.asarray(np.interp(centres, places, levels))


def _hamming(size: int, centres: Floats) -> Floats:
    """A window about each centre, wide enough to reach the further end."""
    reach = np.maximum(centres, size - 1 - centres)[:, None]
    return 0.54 + 0.46 * np.cos(np.pi * (np.arange(size) - centres[:, None]) / reach)
