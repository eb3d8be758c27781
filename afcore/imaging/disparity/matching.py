"""How well each disparity explains a pair, by the mirrored-kernel model.

At the true blur, the left view under the right kernel equals the right view under the left one.
Off axis, real kernels mirror each other only in their coarse shape, so the views are compared in a
band of frequencies that is low enough for the blur.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from afcore.frame import Floats
from afcore.imaging.planes import Plane, shrunk
from afcore.optics import Pupil

_MARGIN_PX = 16
_WHITENING_FLOOR = 0.2  # keeps the filters short where both kernels pass nothing
_PUPIL = Pupil(dip=0.15)
_LEAST_BLUR_PER_DISPARITY = 2.6  # a hard split's; below that, the rest is a plain shift


class Matcher:
    """Compares two views, whose split runs along the rows, in cells of `cell_px` squared.

    `band_px` is the sigma of the smoothing that sets the band.
    """

    def __init__(self, left: Plane, right: Plane, band_px: float, cell_px: int) -> None:
        self._cell_px = cell_px
        self._inner = tuple(slice(_MARGIN_PX, _MARGIN_PX + side) for side in left.shape)
        rows, columns = (fft.next_fast_len(side + 2 * _MARGIN_PX, real=True) for side in left.shape)
        self._shape = rows, columns
        self._down = (2 * np.pi * fft.fftfreq(rows)[:, None]).astype(np.float32)
        self._along = (2 * np.pi * fft.rfftfreq(columns)).astype(np.float32)
        # The slope along the split: it drops any imbalance, and edges that carry no phase.
        band = np.sin(self._along) * np.exp(-(band_px**2) / 2 * (self._down**2 + self._along**2))
        self._noise = (band * band)[::4, ::4]
        padding = [
            (_MARGIN_PX, whole - side - _MARGIN_PX)
            for whole, side in zip(self._shape, left.shape, strict=True)
        ]
        total, difference = (np.pad(p, padding, "symmetric") for p in (left + right, left - right))
        difference[:, :_MARGIN_PX] *= -1  # in a mirror, the views change places
        difference[:, self._inner[1].stop :] *= -1
        self._sum = fft.rfft2(total) * -band
        self._difference = fft.rfft2(difference) * (1j * band)

    def costs(self, disparities: Floats, blur_per_disparity: float) -> Plane:
        """The mean squared mismatch, as (rows, columns, disparity). Noise costs all the same."""
        return np.dstack([self._cost(one, blur_per_disparity) for one in disparities.tolist()])

    def energy(self) -> Plane:
        """What there is to match in each cell. In pure noise it is the same as any cost."""
        return self._mean_square(self._sum * -1j)

    def _mean_square(self, spectrum: NDArray[np.complex64]) -> Plane:
        plane = fft.irfft2(spectrum, self._shape, overwrite_x=True)[self._inner]
        return shrunk(plane * plane, self._cell_px)

    def _cost(self, disparity: float, blur_per_disparity: float) -> Plane:
        even, odd = self._left_kernel(disparity, blur_per_disparity)
        whitening = 1 / np.sqrt(even * even + odd * odd + np.float32(_WHITENING_FLOOR**2))
        even *= whitening
        odd *= whitening
        noise = np.average(even[::4, ::4] ** 2 + odd[::4, ::4] ** 2, weights=self._noise)
        return self._mean_square(self._difference * even - self._sum * odd) / np.float32(noise)

    def _left_kernel(self, disparity: float, blur_per_disparity: float) -> tuple[Plane, Plane]:
        """The real and imaginary parts of its spectrum. The right kernel's is the conjugate."""
        pupil = _pupil(max(blur_per_disparity, _LEAST_BLUR_PER_DISPARITY))
        blur_px = disparity * blur_per_disparity
        kernel = pupil.kernels(blur_px, in_focus_blur=False)[0]
        places = np.arange(len(kernel), dtype=np.float32) - len(kernel) // 2
        shift = np.float32(disparity - blur_px * pupil.disparity_per_blur) / 2
        by_column = np.cos(self._down * places) @ kernel
        angles = (shift - places[:, None]) * self._along
        return by_column @ np.cos(angles), by_column @ np.sin(angles)


@lru_cache(maxsize=16)
def _pupil(blur_per_disparity: float) -> Pupil:
    return _PUPIL.with_disparity_per_blur(1 / blur_per_disparity)
