"""Electrons to raw values, by the EMVA 1288 model."""

import math

import numpy as np

from afcore.frame import Floats, Pixels
from afcore.jit import exact_kernel, kernel
from afsim.spec import SensorSpec

_GAUSSIAN_FROM_E = 16.0
_MOST_COUNTED_E = 40
_ROUNDING = np.float32(1e-6)
_LEAST_MASS = np.float32(1e-20)  # keeps clear of slow subnormal numbers
_FAINTEST_HOT_SHARE_OF_WELL = 0.02
_MID_GREY = 1 / 6


class Sensor:
    """An array of half pixels, each with its own gain, offset and dark current."""

    def __init__(
        self,
        spec: SensorSpec,
        shape: tuple[int, ...],
        levels: tuple[float, float],
        rng: np.random.Generator,
    ) -> None:
        self.spec = spec
        self.black_level, self.white_level = levels
        self._rng = rng
        self._response = 1 + spec.gain_spread * rng.standard_normal(shape, np.float32).ravel()
        self._offset_e = spec.offset_spread_e * rng.standard_normal(shape, np.float32).ravel()
        size = self._offset_e.size
        hot = rng.integers(size, size=rng.binomial(size, spec.hot_pixel_share))
        self._offset_e[hot] = spec.full_well_e * np.exp(
            rng.uniform(math.log(_FAINTEST_HOT_SHARE_OF_WELL), 0, hot.size)
        )
        if spec.column_spread:
            columns = 1 + spec.column_spread * rng.standard_normal(shape[-1], np.float32)
            self._response *= np.broadcast_to(columns, shape).ravel()

    def gain_for(self, mean_e: float) -> float:
        """The analogue gain that an auto-exposure would choose for that mean signal."""
        return min(
            max(_MID_GREY * self.spec.full_well_e / max(mean_e, 1e-9), 1), self.spec.max_gain
        )

    def dn_per_electron(self, gain: float) -> float:
        """The system gain K."""
        return gain * (self.white_level - self.black_level) / self.spec.full_well_e

    def read(self, electrons: Floats, exposure_us: float, gain: float) -> Pixels:
        """One noisy uint16 exposure of the mean photo-electrons in each half pixel."""
        spec = self.spec
        warming = 2 ** ((spec.temperature_c - 25) / spec.dark_doubling_c)
        mean_e = electrons.ravel() * self._response
        mean_e += spec.dark_e_per_s * warming * exposure_us / 1e6
        signal_e = _with_noise(mean_e, spec.read_noise_e, self._rng)
        signal_e += self._offset_e
        signal_e *= self.dn_per_electron(gain)
        signal_e += self.black_level + 0.5
        raw: Pixels = np.clip(signal_e, 0, self.white_level, out=signal_e).astype(np.uint16)
        return raw.reshape(electrons.shape)


def _unit_normals(rng: np.random.Generator, count: int) -> Floats:
    """By Box and Muller, which vectorises, unlike numpy's own method."""
    size, turn = normals = rng.random((2, (count + 1) // 2), np.float32)
    radius, angle = np.sqrt(-2 * np.log(1 - size)), turn * np.float32(math.tau)
    np.cos(angle, out=normals[0])
    np.sin(angle, out=normals[1])
    normals *= radius
    return normals.ravel()[:count]


def _with_noise(mean_e: Floats, read_e: float, rng: np.random.Generator) -> Floats:
    """Shot noise plus read noise: Poisson counts when dim, a Gaussian with their skew when not."""
    z = _unit_normals(rng, mean_e.size)
    dim = mean_e < _GAUSSIAN_FROM_E
    noisy_e = _skewed_normals(mean_e, np.float32(read_e**2 + 1e-9), z)
    if dim.any():
        chosen = slice(None) if dim.all() else np.flatnonzero(dim)
        means = mean_e[chosen]
        counts = _poisson_counts(means, np.exp(-means), rng.random(means.size, np.float32))
        noisy_e[chosen] = counts + read_e * z[chosen]
    return noisy_e


@exact_kernel
def _skewed_normals(means: Floats, read_variance: np.float32, z: Floats) -> Floats:
    """A Cornish-Fisher expansion of Poisson plus Gaussian noise, from unit normals `z`."""
    noisy = np.empty_like(means)
    for i in range(means.size):
        variance = means[i] + read_variance
        skew = means[i] / variance * (z[i] * z[i] - np.float32(1)) / np.float32(6)
        noisy[i] = means[i] + np.sqrt(variance) * z[i] + skew
    return noisy


@kernel
def _poisson_counts(means: Floats, masses: Floats, draws: Floats) -> Floats:
    """Invert the distribution for all pixels in step, from its mass at 0 and a uniform draw."""
    counts = np.zeros_like(means)
    for count in range(1, _MOST_COUNTED_E):
        share, counting = np.float32(1 / count), False
        for i in range(means.size):
            draws[i] -= masses[i]
            counts[i] += np.float32(draws[i] > _ROUNDING)
            counting |= draws[i] > _ROUNDING
            masses[i] = max(masses[i] * means[i] * share, _LEAST_MASS)
        if not counting:
            break
    return counts
