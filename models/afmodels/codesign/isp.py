"""A differentiable ISP: white balance, demosaicking, denoising, colour and tone."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from afcore.frame import DISPLAY_GAMMA

SENSOR_FROM_RGB = np.array([[0.44, 0.09, 0.02], [0.1, 0.78, 0.12], [0.02, 0.13, 0.5]], np.float32)
"""The response of a typical Bayer sensor's red, green and blue pixels to linear sRGB in daylight.
"""
WHITE_BALANCE = 1 / SENSOR_FROM_RGB.sum(axis=1)
COLOUR_MATRIX = np.linalg.inv(WHITE_BALANCE[:, None] * SENSOR_FROM_RGB)
LUMA = np.array([0.25, 0.5, 0.25], np.float32)
TOE = 0.02
"""Added before any root, whose slope would otherwise be infinite at black."""

_BAND_SIGMAS_PX = (0.7, 1.5, 4.0)
PARAMETERS = 3 * len(_BAND_SIGMAS_PX) + 2


def mosaic(planes: Tensor) -> Tensor:
    """What RGGB pixels keep of planes (..., 3, rows, columns)."""
    return (planes * _bayer_masks(*planes.shape[-2:])).sum(-3)


def tone(linear: Tensor, gamma: Tensor | float = DISPLAY_GAMMA) -> Tensor:
    """Linear light as display values."""
    return (linear.clamp(0, 1) + TOE) ** (1 / gamma)


def develop(raw: Tensor, parameters: Tensor) -> Tensor:
    """Pictures (n, 3, rows, columns) from RGGB patches (n, rows, columns), where white is 1.

    `parameters` is (n, PARAMETERS), and zeros are a plain rendering. For each of three bands they
    hold the noise threshold, the luma gain and the chroma gain, and then saturation and gamma.
    """
    *bands, (saturation, gamma) = torch.split(parameters.T[..., None, None, None], 3)
    rgb = _demosaic(raw[:, None] * _bayer_masks(*raw.shape[1:]) * _per_colour(WHITE_BALANCE))
    # The square root makes shot noise equally strong at every level.
    root = (rgb + TOE).clamp(min=TOE / 4).sqrt()
    luma = (root * _per_colour(LUMA)).sum(1, keepdim=True)
    chroma, detail = root - luma, torch.zeros_like(root)
    for sigma_px, (threshold, luma_gain, chroma_gain) in zip(_BAND_SIGMAS_PX, bands, strict=True):
        smooth_luma, smooth_chroma = blurred(luma, sigma_px), blurred(chroma, sigma_px)
        band = luma - smooth_luma
        energy = blurred(band.square(), 1.0)
        kept = energy / (energy + 1e-4 * (2 * threshold).exp())
        detail = detail + band * kept * (1 + luma_gain)
        detail = detail + (chroma - smooth_chroma) * (2 * chroma_gain).sigmoid()
        luma, chroma = smooth_luma, smooth_chroma
    rgb = (luma + chroma + detail).square() - TOE
    corrected = mixed(rgb, COLOUR_MATRIX)
    return tone(corrected + saturation * (corrected - rgb), DISPLAY_GAMMA * (gamma / 8).exp())


def mixed(planes: Tensor, matrix: np.ndarray) -> Tensor:
    """Planes (..., 3, rows, columns) through a colour matrix."""
    return torch.einsum("ij,...jyx->...iyx", torch.from_numpy(matrix), planes)


def blurred(planes: Tensor, sigma_px: float) -> Tensor:
    """A Gaussian blur. On small patches, two matrix products are quicker than a convolution."""
    rows, columns = planes.shape[-2:]
    return _blur_matrix(rows, sigma_px) @ planes @ _blur_matrix(columns, sigma_px).T


def _demosaic(sparse: Tensor) -> Tensor:
    """Interpolate colour smoothly, and add each pixel's own detail as luminance."""
    masks = _bayer_masks(*sparse.shape[-2:])
    smooth = blurred(sparse, 0.8) / blurred(masks, 0.8)
    return smooth + (sparse - smooth * masks).sum(1, keepdim=True)


def _per_colour(values: np.ndarray) -> Tensor:
    return torch.from_numpy(values)[:, None, None]


@lru_cache
def _bayer_masks(rows: int, columns: int) -> Tensor:
    colour = torch.arange(rows)[:, None] % 2 + torch.arange(columns) % 2
    return (colour == torch.arange(3)[:, None, None]).float()


@lru_cache
def _blur_matrix(size: int, sigma_px: float) -> Tensor:
    apart = (torch.arange(size)[:, None] - torch.arange(size)) / sigma_px
    weights = torch.exp(-(apart**2) / 2) * (apart.abs() < 4)
    return weights / weights.sum(1, keepdim=True)
