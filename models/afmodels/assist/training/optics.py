"""Differentiable twins of `afcore.assist.doe` and `afsim.assist.formation`."""

import torch
from torch import Tensor
from torch.nn import functional

from afcore.assist.doe import CAMERA_SHAPE, LEVEL_RADIANS
from afsim.assist.formation import LENS_BLUR

PATTERN_SHAPE = (CAMERA_SHAPE[0], CAMERA_SHAPE[1] + 64)
"""Wider than the picture, since each camera sees past one side of the projector's field."""


def far_field(phase: Tensor) -> Tensor:
    """Each order's share of the light, with the zero order centred."""
    amplitude = torch.fft.fft2(torch.complex(phase.cos(), phase.sin()), norm="forward")
    power: Tensor = torch.fft.fftshift(amplitude.real.square() + amplitude.imag.square())
    return power


def quantised(phase: Tensor) -> Tensor:
    """The nearest of 16 levels, with a straight-through gradient."""
    return phase + ((phase / LEVEL_RADIANS).round() * LEVEL_RADIANS - phase).detach()


def sample_rows(planes: Tensor, column: Tensor) -> Tensor:
    """Each row at fractional columns, by linear interpolation. The ends repeat."""
    last = planes.shape[-1] - 1
    column = column.clamp(min=0).minimum(torch.as_tensor(last) - 1e-3)
    before = column.floor()
    index = before.long()
    first, second = planes.gather(-1, index), planes[..., 1:].gather(-1, index)
    return first + (column - before) * (second - first)


def expose(
    views: Tensor, patterns: Tensor, lighting: Tensor, unit_noise: Tensor, blur: Tensor | float = 1
) -> Tensor:
    """A batch of pairs, from stacked `Views` (batch, 4, 2, rows, columns) and `Lighting`s.

    `blur` is a share of the simulator's lens blur, for all pairs or (batch, 1, 1, 1).
    """
    reflectance, _, column, lit = views.unbind(1)
    ambient, laser, noise = lighting.T[..., None, None, None]
    beyond = (patterns.shape[-1] - views.shape[-1]) / 2
    projected = sample_rows(patterns[:, None].expand(-1, 2, -1, -1), column + beyond)
    light = functional.pad((ambient + laser * projected * lit) * reflectance, (1,) * 4, "replicate")
    side = blur * float(LENS_BLUR[0])
    middle = 1 - 2 * side
    light = middle * light[..., 1:-1] + side * (light[..., :-2] + light[..., 2:])
    light = middle * light[..., 1:-1, :] + side * (light[..., :-2, :] + light[..., 2:, :])
    return torch.clamp(light + noise * unit_noise, 0, 1)
