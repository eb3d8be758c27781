"""How well each blur explains both views of a window, whatever the sharp scene may be.

The scene is taken as Gaussian with a falling spectrum, and integrated out. That leaves the residual
of a joint Wiener fit, plus a term that corrects its bias (compare Xin et al. 2021). Each direction
has a strength of its own, so that a lone edge does not pass for blurred texture.
"""

from collections.abc import Iterable
from functools import cache, lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from afcore.frame import Floats
from afcore.imaging.deblurring.kernels import KernelsByBlur
from afcore.imaging.deblurring.noise import Noise
from afcore.imaging.planes import Pixels, Plane, shrunk

# Lengths and frequencies here are those of the shrunk views.
_WINDOW = 48
_CELL = 16
_HIGH_PASS_SIGMA = 3.0
_BAND = (0.03, 0.33)
_MODEL_FREQUENCIES = fft.fftfreq(3 * _WINDOW // 2)
_DIRECTIONS = 6
_SPECTRUM_SLOPE = 2.35
_STRENGTHS = np.geomspace(2e-4, 1e3, 11, dtype=np.float32)[:, None, None]
_KERNEL_ERROR = 0.007  # the share of the power that kernels get wrong
_FULL_CONTRAST = 0.03  # the strength of a scene that swings from black to twice its level
_EXCESS_COST = 10.0


class Powers(NamedTuple):
    """What the likelihood needs to know of some cells."""

    spectra: Floats
    """The two views' powers and their cross power: (directions, 4 * frequencies, cells)."""
    strength_costs: Floats
    """(strengths, 1, cells). Any blur could explain a window, if light could be negative."""


class Windows:
    """Overlapping windows of both views' detail, one centred on each cell of the picture.

    `unit` is 1, 2 or 4: larger pictures have larger blurs, and are looked at more coarsely.
    `frames` says how many were averaged into each pixel, if more than one.
    """

    def __init__(
        self, left: Plane, right: Plane, noise: Noise, unit: int, frames: Plane | None = None
    ) -> None:
        self.unit, self._shrink, self._frame = unit, 2 * unit, left.shape
        self.cell_px = _CELL * self._shrink
        self.shape = rows, columns = tuple(-(-side // self.cell_px) for side in left.shape)
        views = [shrunk(view, self._shrink) for view in (left, right)]
        smooth = [cv2.GaussianBlur(view, (0, 0), _HIGH_PASS_SIGMA) for view in views]
        level = np.add(*smooth) / 2
        variance = noise.variance(level) / self._shrink**2
        if frames is not None:
            variance /= shrunk(frames, self._shrink)
        gain = cv2.blur(cv2.erode(variance**-0.5, np.ones((9, 9))), (_CELL, _CELL))
        # Mirroring would turn the disparity round, so there is nothing beyond the edges.
        padding = [(0, 0)] + [((_WINDOW - _CELL) // 2, _WINDOW)] * 2
        detail = np.pad((np.stack(views) - smooth) * gain, padding)
        windows = sliding_window_view(detail, (_WINDOW, _WINDOW), axis=(1, 2))
        self._windows = windows[:, ::_CELL, ::_CELL][:, :rows, :columns]
        brightest = cv2.dilate(level**2 / variance, np.ones((_WINDOW // 2,) * 2))
        self._most_strength = _FULL_CONTRAST * cv2.resize(brightest, (columns, rows)) + 1e-3

        energy = cv2.sepFilter2D(np.square(detail[0] + detail[1]), -1, _taper() ** 2, _taper() ** 2)
        energy = energy[_WINDOW // 2 :: _CELL, _WINDOW // 2 :: _CELL][:rows, :columns] + 1
        self.detail = energy
        """The power of each cell's detail, in units of the noise."""
        self.trust = np.minimum(2 * energy / cv2.dilate(energy, np.ones((3, 3))), 1) ** 2
        """From 0 to 1: low beside a strong edge, whose tail alone looks like a larger blur."""

    def place(self, rows: slice, columns: slice) -> tuple[float, float]:
        """The middle of a block of cells, as x and y from -1 to 1."""
        y, x = (
            min((part.start + part.stop) * self.cell_px / side - 1, 1.0)
            for part, side in zip((rows, columns), self._frame, strict=True)
        )
        return x, y

    def powers(self, rows: slice | Pixels, columns: slice | Pixels) -> Powers:
        """Of a block of cells, row by row, or of a list of cells."""
        windows = self._windows[:, rows, columns].reshape(2, -1, _WINDOW, _WINDOW)
        spectra = fft.rfft2(windows * np.outer(_taper(), _taper()))
        left, right = spectra.reshape(2, windows.shape[1], -1)[..., _bins()]
        cross = left * right.conj()
        terms = [np.abs(left) ** 2, np.abs(right) ** 2, cross.real, cross.imag]
        excess = np.maximum(np.log(_STRENGTHS / self._most_strength[rows, columns].ravel()), 0)
        return Powers(
            np.concatenate(terms, axis=2).transpose(1, 2, 0).copy(), _EXCESS_COST * excess**2
        )

    def hypotheses(self, kernels: KernelsByBlur, blurs_px: Iterable[float]) -> "Hypotheses":
        """What windows would look like under each of these blurs."""
        left, right = np.stack([self._transfer(kernels(blur)) for blur in blurs_px], axis=1)
        products = np.empty((2, *left.shape), np.complex64)
        products[0].real, products[0].imag = np.abs(left) ** 2, np.abs(right) ** 2
        products[1] = left * right.conj()
        products *= _scene_spectrum()
        # The taper smears each window's spectrum, so the model's must be smeared alike.
        smeared = (_leakage() @ products.view(np.float32)).view(np.complex64)
        smeared = smeared @ _leakage()[: _WINDOW // 2 + 1].T
        own, cross = smeared.reshape(2, len(left), -1)[..., _bins()].swapaxes(1, 2)
        return Hypotheses(*map(np.ascontiguousarray, (own.real, own.imag, cross.real, cross.imag)))

    def _transfer(self, pair: Floats) -> Pixels:
        waves = _waves(pair.shape[1], self._shrink)
        return np.asarray(waves @ pair @ waves.T)


class Hypotheses:
    """The views' inverse covariance for each direction, strength, blur and frequency."""

    def __init__(self, left: Floats, right: Floats, real: Floats, imaginary: Floats) -> None:
        """From the powers and the cross power, each (directions, blurs, frequencies)."""
        self._shape = (_DIRECTIONS, len(_STRENGTHS), left.shape[1], -1)
        error = _KERNEL_ERROR * (left + right)
        left, right = (1 + _STRENGTHS * (view + error)[:, None] for view in (left, right))
        real, imaginary = (-2 * _STRENGTHS * part[:, None] for part in (real, imaginary))
        determinant = left * right - (real * real + imaginary * imaginary) / 4
        inverse = np.stack([right, left, real, imaginary], axis=3)
        inverse /= determinant[..., None, :]
        self._inverse = inverse.reshape(_DIRECTIONS, -1, 4 * inverse.shape[-1])
        self._bias = np.log(determinant).sum(axis=3).reshape(_DIRECTIONS, -1, 1)

    def costs(self, powers: Powers) -> Floats:
        """Minus the log likelihood, (cells, blurs), with each direction at its best strength."""
        costs = (self._inverse @ powers.spectra + self._bias).reshape(self._shape)
        costs += powers.strength_costs
        return np.asarray(lowest(costs, axis=1)[1].sum(axis=0).T)


def lowest(costs: Floats, axis: int) -> tuple[Floats, Floats]:
    """Where the minimum along an axis lies, between its samples, and its value."""
    best = costs.argmin(axis=axis, keepdims=True)
    middle = np.clip(best, 1, costs.shape[axis] - 2)
    below, at, above = (np.take_along_axis(costs, middle + step, axis) for step in (-1, 0, 1))
    offset = (best == middle) * (below - above) / np.maximum(2 * (below + above - 2 * at), 1e-6)
    value = np.take_along_axis(costs, best, axis) - offset * (below - above) / 4
    return (best + offset).squeeze(axis), value.squeeze(axis)


@cache
def _taper() -> Floats:
    hann = np.sin(np.pi * (np.arange(_WINDOW) + 0.5) / _WINDOW) ** 2
    return np.asarray(hann / np.linalg.norm(hann), np.float32)


@cache
def _bins() -> Pixels:
    """Where the band's frequencies lie in a flattened spectrum, in a row for each direction."""
    down, along = np.meshgrid(fft.fftfreq(_WINDOW), fft.rfftfreq(_WINDOW), indexing="ij")
    radius = np.hypot(down, along)
    kept = np.flatnonzero((radius > _BAND[0]) & (radius < _BAND[1]) & ((along > 0) | (down > 0)))
    angle = (np.arctan2(down, along).ravel()[kept] + np.pi / 2 / _DIRECTIONS) % np.pi
    kept = kept[np.argsort(angle, kind="stable")]
    return np.asarray(kept[len(kept) % _DIRECTIONS :].reshape(_DIRECTIONS, -1))


@lru_cache(maxsize=256)
def _waves(side: int, shrink: int) -> Pixels:
    steps = (np.arange(side) - side // 2) / shrink
    return np.asarray(np.exp(-2j * np.pi * _MODEL_FREQUENCIES[:, None] * steps), np.complex64)


@cache
def _scene_spectrum() -> Floats:
    radius = np.maximum(np.hypot(_MODEL_FREQUENCIES[:, None], _MODEL_FREQUENCIES), 1e-6)
    high_pass = 1 - np.exp(-2 * (np.pi * _HIGH_PASS_SIGMA * radius) ** 2)
    return np.asarray(high_pass**2 / radius**_SPECTRUM_SLOPE, np.float32)


@cache
def _leakage() -> Floats:
    """The share of each of a window's frequencies that comes from each of the model's."""
    offsets = fft.fftfreq(_WINDOW)[:, None, None] - _MODEL_FREQUENCIES[:, None]
    leak = np.abs(np.exp(2j * np.pi * offsets * np.arange(_WINDOW)) @ _taper()) ** 2
    return np.asarray(leak / leak.sum(axis=1, keepdims=True), np.float32)
