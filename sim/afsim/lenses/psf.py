"""Point spread functions with diffraction, and their MTF."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from afcore.errors import InputError
from afcore.frame import Floats
from afsim.lenses.aiming import aim
from afsim.lenses.prescription import Prescription
from afsim.lenses.tracer import trace

_RAYS_ACROSS = 128
_SIDE = 2 * _RAYS_ACROSS + 1
_MOST_OF_THE_LIGHT = 99.5  # per cent of the rays


@dataclass(frozen=True, eq=False)
class Psf:
    """The image of a point on the sensor, about its centroid. Rows run outward."""

    pictures: Floats
    """Of shape (wavelengths, n, n), each summing to 1."""
    weights: Floats
    step_mm: float
    geometric: bool
    """Whether diffraction is left out, because the spot is over about forty Airy discs wide."""

    def mtf(self, cycles_per_mm: ArrayLike) -> Floats:
        """Over all wavelengths: the tangential row, then the sagittal. NaN past what is sampled."""
        white = np.tensordot(self.weights / self.weights.sum(), self.pictures, 1)
        turns = np.asarray(cycles_per_mm, float) * self.step_mm
        waves = np.exp(2j * np.pi * np.outer(np.arange(len(white)), turns))
        response = np.abs(np.stack([white.sum(axis=1), white.sum(axis=0)]) @ waves)
        return np.where(turns <= 0.5, response, np.nan)


def point_image(lens: Prescription, field_deg: float) -> Psf:
    """The PSF at each of the lens's wavelengths, with the sensor where the lens has it."""
    grid = (2 * np.indices((_RAYS_ACROSS, _RAYS_ACROSS)) + 1) / _RAYS_ACROSS - 1
    inside = np.hypot(*grid) <= 1
    rays = trace(lens, aim(lens, field_deg, grid[:, inside]))
    weight, lit = rays.weight[0], rays.weight[0] > 0
    if not lit.any(axis=1).all():
        raise InputError(f"the lens lets no light through at {field_deg:.1f} degrees")
    weights = np.array(lens.wavelength_weights)
    x, y = rays.x_mm[0], rays.y_mm[0] - np.average(rays.y_mm[0], weights=weight * weights[:, None])
    slopes = np.stack([rays.slope_x[0], rays.slope_y[0]])
    index = lens.indices(lens.primary_um)[-1]
    cosines = index * slopes / np.sqrt(1 + (slopes**2).sum(axis=0))
    wavelengths_mm = np.array(lens.wavelengths_um) / 1000

    # A sum of waves repeats itself at the wavelength over the angle between neighbouring rays.
    across = np.broadcast_to(grid[:, None, inside], cosines.shape)
    apart = max(np.ptp(cosines[n][lit]) / max(np.ptp(across[n][lit]), 1e-3) for n in range(2))
    width_mm = wavelengths_mm.min() * _RAYS_ACROSS / (2 * max(apart, 1e-4))
    spot_mm = 2 * np.percentile(np.maximum(abs(x), abs(y))[lit], _MOST_OF_THE_LIGHT)
    geometric = bool(spot_mm > 0.8 * width_mm)
    step_mm = (1.25 * spot_mm if geometric else width_mm) / _SIDE
    places = step_mm * (np.arange(_SIDE) - _SIDE // 2)

    pictures = []
    for n, wavelength in enumerate(wavelengths_mm):
        if geometric:
            edges = np.append(places, places[-1] + step_mm) - step_mm / 2
            pictures.append(np.histogram2d(y[n], x[n], (edges, edges), weights=weight[n])[0])
            continue
        along, outward = cosines[:, n]
        at_middle = (rays.path_mm[0, n] - along * x[n] - outward * y[n]) / wavelength
        waves = np.sqrt(weight[n], dtype=np.float32) * _wave(at_middle % 1)
        down, sideways = (_wave(np.outer(places, way / wavelength)) for way in (outward, along))
        pictures.append(np.abs((down * waves) @ sideways.T) ** 2)
    stacked = np.array(pictures, float)
    return Psf(stacked / stacked.sum(axis=(1, 2), keepdims=True), weights, step_mm, geometric)


def _wave(turns: Floats) -> Floats:
    angle = (2 * np.pi * turns).astype(np.float32)
    return np.asarray(np.cos(angle) + 1j * np.sin(angle))
