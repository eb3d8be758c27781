"""The trinocular network: match cells against the right view and the pattern, then refine."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from afmodels.assist.tiles import CELL_PX, LEVEL_PX
from afmodels.assist.training.aggregation import Aggregation
from afmodels.assist.training.layers import FINE, normalised
from afmodels.assist.training.refinement import Refinement
from afmodels.assist.training.volumes import as_left_sees, correlate

_PATCH_PX = 6
_FAINT_POWER = 2.0


class Estimate(NamedTuple):
    """Planes are (batch, 1, rows, columns)."""

    logits: Tensor
    """The confidence volume."""
    candidates: Tensor
    """Four disparities for each pixel, along the second axis."""
    preferences: Tensor
    """Their logits."""
    disparity: Tensor
    log_error: Tensor
    """The logarithm of the error to expect, in pixels."""


class StereoNetwork(nn.Module):
    """Nothing in it depends on the disparity itself, so it searches any range.

    `views` is (batch, 3, rows, reach + columns): left, right and pattern, which is 0 if unknown.
    `prior` is added to the confidence volume, and its last axis says how many levels to search.
    The first `reach` = `LEVEL_PX` * levels columns are only there to be matched against.
    """

    def __init__(self) -> None:
        super().__init__()
        self.picture_patches, self.pattern_patches = _Patches(), _Patches()
        self.shading = _Shading()
        self.guide = nn.Conv2d(2, FINE, 4, 2, 1)
        self.aggregate = Aggregation()
        self.refine = Refinement()

    def forward(self, views: Tensor, prior: Tensor) -> Tensor:
        """(batch, 2, rows, columns): disparity, and the logarithm of its expected error."""
        return torch.cat(self.estimate(views, prior)[-2:], 1)

    def estimate(self, views: Tensor, prior: Tensor) -> Estimate:
        """Every intermediate result that the loss needs."""
        levels = prior.shape[-1]
        reach = LEVEL_PX * levels
        brightness = (views + 0.1).log()
        detail, contrast = normalised(brightness)
        left, right, pattern = detail[:, :1, :, reach:], detail[:, 1:2], detail[:, 2:, :, levels:]
        shades = functional.avg_pool2d(brightness[:, :2], LEVEL_PX)
        volumes = [*self._match(left, right, pattern, levels), self.shading(shades, levels)]

        guide = self.guide(torch.cat([2 * brightness[:, :1, :, reach:] + 2, left], 1)).relu()
        contrast = contrast[:, ::2, :, reach // CELL_PX :].log() / 2 + 1
        logits, context = self.aggregate(volumes, guide, contrast)
        logits = logits + prior
        shade = shades[:, :1, :, levels:]
        return Estimate(logits, *self.refine(logits, left, right, pattern, shade, guide, context))

    def _match(self, left: Tensor, right: Tensor, pattern: Tensor, levels: int) -> list[Tensor]:
        """The cost volumes of left against right, and of each against the pattern."""
        of_left = self.picture_patches(left, CELL_PX)
        of_right = self.picture_patches(right, LEVEL_PX)
        of_pattern = self.pattern_patches(pattern, 1)
        per_cell = CELL_PX // LEVEL_PX
        under_right = functional.pad(of_pattern, (0, 0, levels + 1, levels - 1))
        from_right = correlate(of_right[:, :, ::per_cell], under_right, CELL_PX, levels)
        return [
            correlate(of_left, of_right, per_cell, levels),
            correlate(of_left, of_pattern, CELL_PX, levels),
            as_left_sees(from_right, of_left.shape[2]),
        ]


class _Shading(nn.Module):
    """A cost volume from brightness itself, for dim light, where noise hides finer detail."""

    def __init__(self) -> None:
        super().__init__()
        corners = functional.pad(torch.eye(4).view(4, 1, 2, 2), (1,) * 4)
        surround = functional.interpolate(torch.eye(4).view(4, 1, 2, 2), scale_factor=2) / 4
        self.weight = nn.Parameter(
            torch.cat([corners, surround[1:] - surround[:1], surround[:1]]) / 4
        )

    def forward(self, shades: Tensor, levels: int) -> Tensor:
        """From (batch, 2, rows, columns), left and right, with a pixel to a level."""
        per_cell = CELL_PX // LEVEL_PX
        padded = functional.pad(shades, (1, 2, 1, 1), "replicate")
        left, right = (
            functional.conv2d(view, 6 * self.weight, None, (per_cell, step)).permute(0, 2, 3, 1)
            for view, step in ((padded[:, :1, :, levels:], per_cell), (padded[:, 1:], 1))
        )
        left_power, right_power = (side.square().sum(-1, keepdim=True) for side in (left, right))
        # Their products are 1 more than the squared distances.
        left = torch.cat([-2 * left, left_power + 1, torch.ones_like(left_power)], -1)
        right = torch.cat([right, torch.ones_like(right_power), right_power], -1)
        return correlate(left, right, per_cell, levels).reciprocal()


class _Patches(nn.Module):
    """A unit vector for each patch. Untrained, their products are normalised correlations."""

    def __init__(self) -> None:
        super().__init__()
        weight = torch.eye(CELL_PX**2).view(-1, 1, CELL_PX, CELL_PX)
        self.weight = nn.Parameter(2 * functional.pad(weight, ((_PATCH_PX - CELL_PX) // 2,) * 4))

    def forward(self, plane: Tensor, step_px: int) -> Tensor:
        margin = (_PATCH_PX - CELL_PX) // 2
        padded = functional.pad(plane, (margin, margin + CELL_PX - step_px, margin, margin))
        features = functional.conv2d(padded, self.weight, None, (CELL_PX, step_px))
        features = features.permute(0, 2, 3, 1).contiguous()
        # In this form onnxruntime sees one normalisation.
        power = features.pow(2).mean(-1, keepdim=True)
        return features / (power + _FAINT_POWER).sqrt() * torch.full((CELL_PX**2,), 1 / CELL_PX)
