"""Telling a picture that repeats along the split, in which any period may match."""

import numpy as np

from afcore.frame import Floats
from afcore.jit import kernel
from afmodels.defocus import spectra

_RIVAL_SHARES, _RIVAL_HEIGHTS = (0.6, 0.8), (0.2, 0.35)  # over which a rival peak comes to count
_LINE_HEIGHTS = 3.5, 7.0  # and a line in the spectrum, as multiples of the noise
_OCTAVE, _LINE_WIDTH = 6, 2  # in frequencies
_MOST_PROBABILITY = 0.98


def repeat_probability(measured: spectra.Spectra) -> Floats:
    """For each tile. Coarse stripes give a rival peak of correlation, and fine ones a lone line.

    A small tile may not hold two periods, so the last one, the whole window, answers for all.
    """
    facts, power = measured.facts, measured.power[-1, spectra.AS_THEY_ARE]
    along = power[spectra.ALONG] / spectra.noise_response()[spectra.ALONG]
    line = _lone_line(along, power[spectra.DIFFERENCE])
    peaks, rivals = facts.T[[spectra.CORRELATION, spectra.RIVAL]].copy()
    return _probabilities(peaks, rivals, line)


@kernel
def _lone_line(along: Floats, difference: Floats) -> float:
    """The highest power over the noise, among frequencies with no detail in the octave below."""
    angles, count = along.shape
    noise, highest = 1e-30, np.zeros(count)
    for angle in range(angles):
        for at in range(count):
            noise += difference[angle, at] * (at >= count - _OCTAVE) / (angles * _OCTAVE)
            if angle < angles - 1:  # the last lies across the split
                highest[at] = max(highest[at], along[angle, at])
    line = 0.0
    for at in range(count - 2 * _OCTAVE + _LINE_WIDTH, count):
        below = 0.0
        for lower in range(at - _LINE_WIDTH - _OCTAVE, at - _LINE_WIDTH):
            below = max(below, highest[lower])
        if below < _LINE_HEIGHTS[0] * noise:
            line = max(line, highest[at] / noise)
    return line


@kernel
def _probabilities(peaks: Floats, rivals: Floats, line: float) -> Floats:
    found, whole = np.empty(peaks.size), _ramp(line, _LINE_HEIGHTS)
    for tile in range(peaks.size - 1, -1, -1):
        rival = float(rivals[tile])
        own = _ramp(rival / max(peaks[tile], 1e-3), _RIVAL_SHARES) * _ramp(rival, _RIVAL_HEIGHTS)
        whole = max(whole, own) if tile == peaks.size - 1 else whole
        found[tile] = _MOST_PROBABILITY * max(whole, own)
    return found


@kernel
def _ramp(value: float, ends: tuple[float, float]) -> float:
    return min(max((value - ends[0]) / (ends[1] - ends[0]), 0.0), 1.0)
