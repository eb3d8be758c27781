"""Differentiable twins of `afcore.assist.doe` and `afsim.assist.formation`."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from afcore.assist.doe import CAMERA_SHAPE, LEVEL_RADIANS, Doe, resampling
from afcore.assist.rig import StereoRig
from afsim.assist.formation import LENS_BLUR

PATTERN_SHAPE = (CAMERA_SHAPE[0], CAMERA_SHAPE[1] + 64)
"""Wider than the picture, since each camera sees past one side of the projector's field."""

_RADIANS_PER_UNIT = 0.4
"""The phase learns more slowly than the weights: a crop says little about each sample."""


def far_field(phase: Tensor) -> Tensor:
    """Each order's share of the light, with the zero order centred."""
    amplitude = torch.fft.fft2(torch.complex(phase.cos(), phase.sin()), norm="forward")
    power: Tensor = torch.fft.fftshift(amplitude.real.square() + amplitude.imag.square())
    return power


def quantised(phase: Tensor) -> Tensor:
    """The nearest of 16 levels, with a straight-through gradient."""
    return phase + ((phase / LEVEL_RADIANS).round() * LEVEL_RADIANS - phase).detach()


class LearnedProjector(nn.Module):
    """A DOE whose phase is a parameter."""

    def __init__(self, start: Doe, rig: StereoRig) -> None:
        super().__init__()
        self._side = side = len(start.levels)
        # Anywhere within its level, so that some samples can cross to the next from the first step.
        phase = start.phase + LEVEL_RADIANS * np.random.default_rng(0).uniform(
            -0.499, 0.499, (side, side)
        )
        # Flat, because the training loop decays the weights of matrices.
        self.turn = nn.Parameter(torch.tensor(phase / _RADIANS_PER_UNIT).float().flatten())
        self._down, self._across = (
            torch.tensor(resampling(rig, side, pixels)).to_sparse() for pixels in PATTERN_SHAPE
        )

    def forward(self) -> Tensor:
        """The pattern of the quantised DOE."""
        rows = self._down @ far_field(quantised(self._phase()))
        columns: Tensor = self._across @ rows.T.contiguous()
        return columns.T

    def doe(self) -> Doe:
        """The quantised DOE, as it would be made."""
        return Doe.from_phase(self._phase().detach().numpy())

    def _phase(self) -> Tensor:
        return self.turn.view(self._side, self._side) * _RADIANS_PER_UNIT


def sample_rows(planes: Tensor, column: Tensor) -> Tensor:
    """Each row at fractional columns, by linear interpolation. The ends repeat."""
    last = planes.shape[-1] - 1
    column = column.clamp(min=0).minimum(torch.as_tensor(last) - 1e-3)
    before = column.floor()
    index = before.long()
    first, second = planes.gather(-1, index), planes[..., 1:].gather(-1, index)
    return first + (column - before) * (second - first)


def expose(views: Tensor, patterns: Tensor, lighting: Tensor, unit_noise: Tensor) -> Tensor:
    """A batch of pairs, from stacked `Views` (batch, 4, 2, rows, columns) and `Lighting`s."""
    reflectance, _, column, lit = views.unbind(1)
    ambient, laser, noise = lighting.T[..., None, None, None]
    beyond = (patterns.shape[-1] - views.shape[-1]) / 2
    projected = sample_rows(patterns[:, None].expand(-1, 2, -1, -1), column + beyond)
    light = functional.pad((ambient + laser * projected * lit) * reflectance, (1,) * 4, "replicate")
    side, middle, _ = LENS_BLUR.tolist()
    light = middle * light[..., 1:-1] + side * (light[..., :-2] + light[..., 2:])
    light = middle * light[..., 1:-1, :] + side * (light[..., :-2, :] + light[..., 2:, :])
    return torch.clamp(light + noise * unit_noise, 0, 1)
