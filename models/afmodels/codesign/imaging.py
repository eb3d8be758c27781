"""From rays to point spread functions (PSFs), and from those to patches of a picture.

A bundle of rays is a tensor (..., colour, ray, 5), for red, green and blue. Its last axis holds
where a ray lands (x, y in um, from the centroid), its slopes (dx/dz, dy/dz, less the bundle's) and
its light, which sums to 1 for each colour in the middle of the frame.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from scipy.special import ive
from torch import Tensor

from afcore.frame import Floats
from afcore.optics.traced import AIRY_SIGMA
from afmodels.codesign.splat import splat
from afsim.spec import SensorSpec

WAVELENGTHS_UM = (0.61, 0.54, 0.47)
LANDING, SLOPE, LIGHT = slice(0, 2), slice(2, 4), 4
PSF_SIDE_PX = 25

_CORE_PX = 2.0

Optics = Callable[[Floats], Tensor]
"""From field angles, as shares of the widest, to a bundle for each, with the field along y."""


@dataclass(frozen=True)
class Camera:
    """What stays the same while the lens changes."""

    f_number: float
    pixel_um: float
    sensor: SensorSpec


def frame_points() -> Floats:
    """x and y of points spread evenly over a quarter of a 4:3 frame, in shares of its corner."""
    return np.mgrid[0.005:0.8:0.01, 0.005:0.6:0.01].reshape(2, -1).T


def turned(rays: Tensor, azimuths: Tensor) -> Tensor:
    """Each bundle as it is at another place on its circle round the axis. In radians from y."""
    cos, sin = azimuths.cos(), azimuths.sin()
    turn = torch.eye(5).repeat(len(rays), 1, 1)
    turn[:, LANDING, LANDING] = turn[:, SLOPE, SLOPE] = torch.stack([cos, -sin, sin, cos], 1).view(
        -1, 2, 2
    )
    return (rays.flatten(1, 2) @ turn).view_as(rays)


def refocused(rays: Tensor, shift_um: Tensor | float) -> Tensor:
    """The rays on a sensor that is moved back by `shift_um`."""
    return rays + torch.nn.functional.pad(shift_um * rays[..., SLOPE], (0, 3))


def flawless(rays: Tensor) -> Tensor:
    """The same cones of light with no aberration: an upper bound for any lens."""
    return rays * torch.tensor([0, 0, 1, 1, 1])


def centred_on_core(rays: Tensor, pixel_um: float) -> Tensor:
    """The rays moved so that their bright core is in the middle.

    Coma moves the core away from the centroid. That shift is distortion, and must not count as
    blur.
    """
    landing, light = rays[..., LANDING].flatten(1, 2), rays[..., LIGHT].flatten(1)
    core = torch.zeros_like(landing[:, :1])
    for _ in range(3):
        distance = (landing - core).square().sum(-1) / (_CORE_PX * pixel_um) ** 2
        weight = (light / (1 + distance) ** 2)[:, None]
        core = weight @ landing / weight.sum(-1, keepdim=True)
    return rays - torch.nn.functional.pad(core, (0, 3))[:, None]


def render_psfs(
    rays: Tensor, f_number: float, pixel_um: float, side_px: int = PSF_SIDE_PX
) -> Tensor:
    """PSFs (..., colour, side, side): the rays, blurred by the pixel and the Airy disc."""
    airy = _airy_blur(f_number / pixel_um, side_px)
    return airy @ splat(rays, pixel_um, side_px) @ airy


@lru_cache
def _airy_blur(f_number_per_um: float, side_px: int) -> Tensor:
    """A matrix for each colour. The discrete Gaussian keeps its variance however small it is."""
    variance = (AIRY_SIGMA * np.array(WAVELENGTHS_UM) * f_number_per_um) ** 2
    apart = np.abs(np.arange(side_px)[:, None] - np.arange(side_px))
    return torch.from_numpy(ive(apart, variance[:, None, None]).round(9)).float()


def image_patches(scenes: Tensor, psfs: Tensor, light: Tensor) -> Tensor:
    """Each patch through its own PSF. The result is smaller by the PSF's side less one.

    `light` is all that each PSF's rays carry. What misses the PSF's window becomes an even veil.
    """
    shape, margin = scenes.shape[-2:], psfs.shape[-1] - 1
    spectrum = torch.fft.rfft2(scenes) * torch.fft.rfft2(psfs, shape)
    sharp: Tensor = torch.fft.irfft2(spectrum, shape)[..., margin:, margin:]
    veil = (light - psfs.sum((-2, -1))) * scenes.mean((-2, -1))
    return sharp + veil[..., None, None]


def trimmed(pictures: Tensor, margin_px: int) -> Tensor:
    """Pictures (..., rows, columns) without their borders."""
    return pictures[..., margin_px:-margin_px, margin_px:-margin_px]
