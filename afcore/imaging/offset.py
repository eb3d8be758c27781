"""The offset between the views where they are in focus, from the pair itself.

Defocus gives the views mirrored kernels, which pass for a shift only at low frequencies. So a tile
is sharp if one shift relates its views at every frequency, up to where the blur that such a
disparity needs would have broken that. The shifts of sharp tiles are the offset.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from afcore.frame import Floats
from afcore.imaging.planes import Plane

_TILE_PX, _MOST_TILES_A_SIDE = 64, 24
_SHIFTS_PX = np.linspace(-8, 8, 321)
_FIRST_BIN, _BAND_BINS, _BANDS = 2, 3, 7
_MOST_CROSS_FREQUENCY = 0.15  # above this there is more noise than signal
_TESTED_CYCLES = 1.1  # the highest frequency that has to agree, times the shift
_LEAST_NOISE_FREQUENCY, _LEAST_SNR = 0.35, 1.0
_NOISE_GAIN = 1.5  # from the difference of two magnitudes to one view's power: 1 to 2.3, by SNR
_LEAST_COHERENCE = 0.75
_LEAST_TILES, _LEAST_TILE_SHARE = 4, 0.02
_LEAST_CLEAR_SHARE = 0.4
_SCATTER_PX, _TILT_COST = 0.3, 0.05
_HARMLESS_PX = 0.4
_FIELD_CELLS = 16


class _Tiles(NamedTuple):
    places: Floats
    """1, x and y, from -1 to 1."""
    shifts_px: Floats
    coherence: Floats
    """Under that shift and less the noise, in the worst band."""
    contrast: Floats


def estimate_offsets(left: Plane, right: Plane) -> Plane | None:
    """A coarse map in pixels, of views that are split along their rows.

    None if too little is sharp to tell, or if the offset is too small to pass for a blur.
    """
    if min(left.shape) < _TILE_PX:
        return None
    tiles = places, shifts, coherence, _ = _tile_shifts(left, right)
    least = max(_LEAST_TILES, _LEAST_TILE_SHARE * len(shifts))
    is_sharp = coherence > _LEAST_COHERENCE
    if is_sharp.sum() < least:
        return None
    places, shifts, trust = places[is_sharp], shifts[is_sharp], coherence[is_sharp].clip(0, 1) ** 8

    plane = np.array([np.median(shifts), 0, 0])
    for scatter_px in _SCATTER_PX * np.array([4, 2, 1, 1, 1]):
        weights = trust / (1 + ((shifts - places @ plane) / scatter_px) ** 2) ** 2
        weighted = places.T * weights
        ridge = np.diag([0, _TILT_COST, _TILT_COST]) * trust.mean()
        plane = np.linalg.solve(weighted @ places + ridge, weighted @ shifts)
    agrees = np.abs(shifts - places @ plane) < _SCATTER_PX
    # A blur of two or three pixels passes the test too. Tiles with no shift then show the truth.
    is_unshifted = ~agrees & (np.abs(shifts) < _SCATTER_PX)
    if agrees.sum() < least or trust[is_unshifted].sum() > trust[agrees].sum() / 4:
        return None
    if np.percentile(np.abs(shifts[agrees]), 80) < _HARMLESS_PX:
        return None
    # Noise lets a few blurred tiles through, but hardly those with the most contrast.
    is_alike = np.abs(tiles.shifts_px - tiles.places @ plane) < _SCATTER_PX
    clearest = is_alike & (tiles.contrast >= np.percentile(tiles.contrast[is_alike], 75))
    if is_sharp[clearest].mean() < _LEAST_CLEAR_SHARE:
        return None
    steps = (2 * np.arange(_FIELD_CELLS) + 1) / _FIELD_CELLS - 1
    offsets = plane[0] + plane[1] * steps + plane[2] * steps[:, None]
    return np.asarray(offsets.clip(shifts[agrees].min(), shifts[agrees].max()), np.float32)


def _tile_shifts(left: Plane, right: Plane) -> _Tiles:
    side = _TILE_PX
    tops, lefts = (
        np.linspace(0, n - side, min(2 * n // side - 1, _MOST_TILES_A_SIDE)).astype(int)
        for n in left.shape
    )
    taper = cv2.createHanningWindow((side, side), cv2.CV_32F)
    bins = slice(_FIRST_BIN, _FIRST_BIN + _BANDS * _BAND_BINS)
    rows, frequencies = np.abs(fft.fftfreq(side)) < _MOST_CROSS_FREQUENCY, fft.rfftfreq(side)[bins]

    slope_power = np.sin(2 * np.pi * frequencies) ** 2

    def spectra(view: Plane) -> Floats:
        tiles = sliding_window_view(view, (side, side))[tops[:, None], lefts]
        slopes = np.gradient(tiles.reshape(-1, side, side), axis=2)
        return np.asarray(fft.rfft2(slopes * taper)[..., bins], complex)

    first, second = spectra(left), spectra(right)
    # Across the split, the finest detail holds little but noise, or what both views share.
    finest = np.abs(fft.fftfreq(side)) > _LEAST_NOISE_FREQUENCY
    noise = np.square(np.abs(first[:, finest]) - np.abs(second[:, finest])).mean(axis=(1, 2))
    noise = _NOISE_GAIN * rows.sum() * noise[:, None] * slope_power / slope_power.mean()
    first, second = first[:, rows], second[:, rows]
    power = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    coherence = (first * second.conj()).sum(axis=1) / (
        np.maximum(power - noise, _LEAST_SNR * noise) + 1e-30
    )
    turns = np.exp(-2j * np.pi * frequencies[:, None] * _SHIFTS_PX)
    best = ((coherence * np.abs(coherence) ** 2) @ turns).real.argmax(axis=1)
    by_band = (coherence * turns.T[best]).real.reshape(-1, _BANDS, _BAND_BINS).mean(axis=2)
    is_tested = frequencies[::_BAND_BINS] * np.abs(_SHIFTS_PX[best, None]) < _TESTED_CYCLES
    y, x = np.meshgrid(
        *((2 * starts + side) / n - 1 for starts, n in zip((tops, lefts), left.shape, strict=True)),
        indexing="ij",
    )
    places = np.column_stack([np.ones(x.size), x.ravel(), y.ravel()])
    worst = np.where(is_tested, by_band, 1).min(axis=1)
    return _Tiles(places, _SHIFTS_PX[best], worst, power.sum(axis=1))
