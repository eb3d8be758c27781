"""A diffractive optical element (DOE): from its phase to the pattern that it projects."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from afcore.assist.rig import StereoRig
from afcore.checks import check_count, check_number
from afcore.errors import InputError
from afcore.frame import Floats

LEAST_SIDE, MAX_SIDE = 8, 2048
LEVELS = 16
LEVEL_RADIANS = math.tau / LEVELS
CAMERA_SHAPE = (480, 640)
"""The camera picture that a DOE is made for. A pattern is 1 if all light falls evenly on it."""

_SPOT_SIGMA_PX = 0.6
_FAINTEST_SPOT_EXPONENT = 20


@dataclass(frozen=True, eq=False)
class Doe:
    """A square of samples, each etched to one of 16 levels."""

    levels: NDArray[np.uint8]

    @classmethod
    def from_phase(cls, phase: Floats) -> Self:
        """The nearest levels to a phase in radians."""
        if phase.ndim != 2 or not 0 < len(phase) == phase.shape[1] or not np.isfinite(phase).all():
            raise InputError("a DOE's phase must be a square of finite numbers")
        check_count("a DOE's side", len(phase), LEAST_SIDE, MAX_SIDE)
        return cls((np.rint(phase / LEVEL_RADIANS) % LEVELS).astype(np.uint8))

    @property
    def phase(self) -> NDArray[np.float64]:
        """The delay of each sample in radians, from 0 to under 2 pi."""
        return self.levels * np.float64(LEVEL_RADIANS)

    def far_field(self) -> NDArray[np.float64]:
        """Each Fraunhofer order's share of the light, with the zero order at `side // 2`."""
        amplitude = np.fft.fft2(np.exp(1j * self.phase), norm="forward")
        return np.fft.fftshift(np.abs(amplitude) ** 2)

    def height_um(self, wavelength_nm: float, index: float) -> NDArray[np.float64]:
        """The relief that gives the phase in air, in a material of that refractive index."""
        return self.phase / math.tau * relief_um(wavelength_nm, index)

    def pattern(self, rig: StereoRig, shape: tuple[int, int] = CAMERA_SHAPE) -> Floats:
        """The far field in camera pixels, as a camera in the projector's place would see it."""
        down, across = (resampling(rig, len(self.levels), pixels) for pixels in shape)
        return down @ self.far_field().astype(np.float32) @ across.T


def relief_um(wavelength_nm: float, index: float) -> float:
    """The height that delays light by one whole wave."""
    wavelength_um = check_number("the wavelength in nm", wavelength_nm, 100, 20_000) / 1000
    return wavelength_um / (check_number("the refractive index", index, 1.01, 6) - 1)


def resampling(rig: StereoRig, orders: int, pixels: int) -> Floats:
    """The matrix (pixels, orders) that draws each order as a small spot, along one axis."""
    centres = (np.arange(orders) - orders // 2) * rig.far_field_px / orders
    apart = (np.arange(pixels)[:, None] - (pixels - 1) / 2 - centres) / _SPOT_SIGMA_PX
    spots = np.where(apart**2 < 2 * _FAINTEST_SPOT_EXPONENT, np.exp(-(apart**2) / 2), 0)
    to_unit_mean = math.sqrt(math.prod(CAMERA_SHAPE) / math.tau) / _SPOT_SIGMA_PX
    return np.asarray(spots * to_unit_mean, np.float32)
