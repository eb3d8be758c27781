"""Drawing rays onto pixels as quadratic B-splines, with gradients.

A kernel visits nine pixels for each ray, where matrix products would visit the whole window.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from afcore.frame import Floats
from afcore.jit import kernel

_BORDER_PX = 2  # so that a ray fades out of the window smoothly


def splat(rays: Tensor, pixel_um: float, side_px: int) -> Tensor:
    """Pictures (..., side, side) of rays (..., ray, 5). The spline's sigma is half a pixel."""
    flat = rays.reshape(-1, *rays.shape[-2:]).contiguous()
    drawn: Tensor = _Splat.apply(flat, pixel_um, side_px + 2 * _BORDER_PX)  # type: ignore[no-untyped-call]
    inside = drawn[:, _BORDER_PX:-_BORDER_PX, _BORDER_PX:-_BORDER_PX]
    return torch.unflatten(inside, 0, rays.shape[:-2])


class _Splat(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rays: Tensor, pixel_um: float, side_px: int) -> Tensor:
        ctx.rays, ctx.per_um = rays.detach().numpy(), np.float32(1 / pixel_um)
        pictures = torch.zeros(len(rays), side_px, side_px)
        _draw(ctx.rays, ctx.per_um, pictures.numpy())
        return pictures

    @staticmethod
    def backward(ctx: Any, *wanted: Tensor) -> tuple[Tensor, None, None]:
        gradient = torch.zeros(ctx.rays.shape)
        _gather(ctx.rays, ctx.per_um, wanted[0].contiguous().numpy(), gradient.numpy())
        return gradient, None, None


@kernel
def _spline(t: Any) -> tuple[Any, Any, Any]:
    """The weights of three pixels, for a ray that is `t` of the way across the middle one."""
    half, one = np.float32(0.5), np.float32(1)
    return half * (one - t) * (one - t), half + t * (one - t), half * t * t


@kernel
def _draw(rays: Floats, per_um: Any, pictures: Floats) -> None:
    side = pictures.shape[1]
    middle = np.float32(side / 2 - 1)
    for n in range(rays.shape[0]):
        picture = pictures[n].reshape(-1)
        for ray in range(rays.shape[1]):
            x, y = rays[n, ray, 0] * per_um + middle, rays[n, ray, 1] * per_um + middle
            if 0 <= x < side - 2 and 0 <= y < side - 2:
                column, row = int(x), int(y)
                across, down = _spline(x - np.float32(column)), _spline(y - np.float32(row))
                for i in range(3):
                    light, first = rays[n, ray, 4] * down[i], (row + i) * side + column
                    for j in range(3):
                        picture[np.uint64(first + j)] += light * across[j]


@kernel
def _gather(rays: Floats, per_um: Any, wanted: Floats, gradient: Floats) -> None:
    side = wanted.shape[1]
    middle = np.float32(side / 2 - 1)
    for n in range(rays.shape[0]):
        for ray in range(rays.shape[1]):
            x, y = rays[n, ray, 0] * per_um + middle, rays[n, ray, 1] * per_um + middle
            if 0 <= x < side - 2 and 0 <= y < side - 2:
                column, row = int(x), int(y)
                u, v = x - column, y - row
                across, down = _spline(u), _spline(v)
                across_slope, down_slope = (u - 1, 1 - 2 * u, u), (v - 1, 1 - 2 * v, v)
                by_x = by_y = by_light = 0.0
                for i in range(3):
                    for j in range(3):
                        value = wanted[n, row + i, column + j]
                        by_x += value * down[i] * across_slope[j]
                        by_y += value * down_slope[i] * across[j]
                        by_light += value * down[i] * across[j]
                gradient[n, ray, 0] = by_x * rays[n, ray, 4] * per_um
                gradient[n, ray, 1] = by_y * rays[n, ray, 4] * per_um
                gradient[n, ray, 4] = by_light
