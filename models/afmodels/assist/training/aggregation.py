"""From four cost volumes to one confidence volume."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from afmodels.assist.training.layers import COARSE, FINE, Residual, start_near_zero
from afmodels.assist.training.volumes import affinities, blurred, picked, spread

_MOST_LEANING_LEVELS = 31
"""The bias toward the background grows only as far as in training, or it would outweigh matches."""


class Aggregation(nn.Module):
    """Sums the cost volumes, and twice averages them among cells that seem to share a surface.

    The second round is given the first one's confidence, and propagates its result too.
    """

    def __init__(self) -> None:
        super().__init__()
        self.from_guide = nn.Conv2d(FINE, COARSE, 2, 2)
        self.from_glance, self.from_first = nn.Conv2d(10, COARSE, 1), nn.Conv2d(11, COARSE, 1)
        self.first, self.second = _Round((1, 2), scales=5), _Round((1, 3, 1), scales=5)

    def forward(
        self, volumes: list[Tensor], guide: Tensor, contrast: Tensor
    ) -> tuple[Tensor, Tensor]:
        glance = blurred((volumes[0] + volumes[1] + volumes[2]).detach(), 1.0)
        volume_features = torch.cat([contrast, _volume_features(glance, volumes)], 1)
        context = self.from_guide(guide) + self.from_glance(volume_features)
        context, weights, scale, _ = self.first(context)
        summed = scale[0] * volumes[0] + scale[1] * volumes[1] + scale[2] * volumes[2]
        summed = summed + 0.5 * scale[4] * volumes[3]
        first = spread(summed, *weights)
        belief = (10 * scale[3] * first).softmax(-1)

        volume_features = torch.cat([contrast, _volume_features(belief, [first, *volumes])], 1)
        context, weights, scale, lean = self.second(context + self.from_first(volume_features))
        second = spread(scale[0] * summed + scale[1] * first + scale[2] * belief, *weights)
        # What one camera cannot see is more likely background.
        leaning = 0.2 * lean * torch.arange(summed.shape[-1]).clamp(max=_MOST_LEANING_LEVELS)
        return 4 * scale[3] * second + 2 * scale[4] * first + leaning, context


class _Round(nn.Module):
    """Predicts how each cell is averaged: affinities, some positive scales, and a signed one."""

    def __init__(self, dilations: tuple[int, ...], scales: int) -> None:
        super().__init__()
        self.body = nn.Sequential(*(Residual(COARSE, dilation) for dilation in dilations))
        self._parts = [2 + scales, 1, 1, 3]
        self.head = start_near_zero(nn.Conv2d(COARSE, sum(self._parts), 1))

    def forward(self, context: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor], Tensor]:
        context = self.body(context.relu())
        logs, trust, lean, looks = self.head(context).permute(0, 2, 3, 1).split(self._parts, -1)
        across, down, *scales = logs.clamp(-6, 2.5).exp().split(1, -1)
        # A large distance between two cells marks an edge, across which little is averaged.
        x, y = (0.3 * across).cumsum(2), (0.3 * down).cumsum(1)
        trust = 4 * (trust / 2).tanh()
        along_rows = affinities(torch.cat([x, looks], -1), trust)
        along_columns = affinities(torch.cat([y, looks], -1).transpose(1, 2), trust.transpose(1, 2))
        return context, [along_rows, along_columns], scales, lean


def _volume_features(scores: Tensor, volumes: list[Tensor]) -> Tensor:
    """Each volume's value at the best level, and where that level is discontinuous."""
    best = scores.argmax(-1, keepdim=True)
    fits = torch.cat([picked(volume.detach(), best) for volume in (scores, *volumes)], -1)
    level = best.permute(0, 3, 1, 2).float()
    around = functional.pad(level, (1, 0, 1, 0), "replicate")
    jumps = torch.cat([level - around[..., 1:, :-1], level - around[..., :-1, 1:]], 1)
    jumps = (jumps / 3).tanh()
    return torch.cat([2 * fits.permute(0, 3, 1, 2), jumps, jumps.abs().sum(1, keepdim=True)], 1)
