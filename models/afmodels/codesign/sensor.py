"""The simulator's EMVA 1288 sensor, with gradients."""

import numpy as np
import torch
from torch import Tensor

from afsim.sensor import Sensor
from afsim.spec import SensorSpec

_LEVELS = (256, 4095)
_EXPOSURE_US = 33_000.0


class DifferentiableSensor(Sensor):
    """Gives the very values that `Sensor` does, and the gradient of their mean and spread."""

    def expose(self, electrons: Tensor, exposure_us: float, gain: float) -> Tensor:
        """`read` for a tensor of mean photo-electrons."""
        raw = torch.from_numpy(self.read(electrons.detach().numpy(), exposure_us, gain)).float()
        if not electrons.requires_grad:
            return raw
        response, offset_e = (
            torch.from_numpy(pattern).view_as(raw) for pattern in (self._response, self._offset_e)
        )
        spec, dn_per_e = self.spec, self.dn_per_electron(gain)
        dark_e_per_s = spec.dark_e_per_s * 2 ** ((spec.temperature_c - 25) / spec.dark_doubling_c)
        mean_e = electrons * response + dark_e_per_s * exposure_us / 1e6
        with torch.no_grad():
            # The same draw, in sigmas, lies further from the mean as the shot noise grows.
            noise_e = (raw - self.black_level) / dn_per_e - offset_e - mean_e
            slope = 1 + noise_e / (2 * (mean_e + spec.read_noise_e**2) + 1e-9)
            slope *= dn_per_e * ((raw > 0) & (raw < self.white_level))
        return raw + slope * (mean_e - mean_e.detach())


def sense(spec: SensorSpec, electrons: Tensor, grey_e: float, rng: np.random.Generator) -> Tensor:
    """The electrons that a 12-bit sensor reports, at the gain that suits a mid grey of `grey_e`."""
    sensor = DifferentiableSensor(spec, tuple(electrons.shape), _LEVELS, rng)
    gain = sensor.gain_for(grey_e)
    raw = sensor.expose(electrons.clamp(min=0), _EXPOSURE_US, gain)
    return (raw - sensor.black_level) / sensor.dn_per_electron(gain)
