"""MobileNetV2 (Sandler et al. 2018), its convolutions running along log frequency."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from afmodels.defocus.features import (
    ANCHORS,
    BIN_STEP,
    BINS,
    CHANNELS,
    NUMBERS,
    REFINEMENT_UNIT,
    REFINEMENTS,
)
from afmodels.defocus.spectra import FREQUENCIES

Stage = tuple[int, int, int, int]
"""Expansion, channels, blocks, and the first block's stride."""

_STEM = 40
_STAGES = ((2, 40, 1, 1), (2, 48, 2, 2), (3, 64, 2, 2), (3, 80, 1, 2))
_KERNEL = (1, 5)
_HIDDEN = 256
_PEAKS = 3


def convolution(
    inputs: int,
    outputs: int,
    kernel: tuple[int, int] = (1, 1),
    stride: int = 1,
    *,
    depthwise: bool = False,
    linear: bool = False,
) -> nn.Sequential:
    """A convolution with batch norm, and ReLU6 unless `linear`."""
    padding, groups = (kernel[0] // 2, kernel[1] // 2), inputs if depthwise else 1
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
        *([] if linear else [nn.ReLU6(inplace=True)]),
    )


class InvertedResidual(nn.Module):
    """Expand, filter each channel, and project back."""

    def __init__(
        self, inputs: int, outputs: int, expansion: int, kernel: tuple[int, int], stride: int
    ) -> None:
        super().__init__()
        wide = inputs * expansion
        self._residual = stride == 1 and inputs == outputs
        self.layers = nn.Sequential(
            *([convolution(inputs, wide)] if expansion > 1 else []),
            convolution(wide, wide, kernel, stride, depthwise=True),
            convolution(wide, outputs, linear=True),
        )

    def forward(self, features: Tensor) -> Tensor:
        result: Tensor = self.layers(features)
        return features + result if self._residual else result


def blocks(channels: int, stages: Sequence[Stage], kernel: tuple[int, int]) -> nn.Sequential:
    """The body of a MobileNetV2."""
    body = nn.Sequential()
    for expansion, outputs, count, stride in stages:
        for number in range(count):
            body.append(
                InvertedResidual(channels, outputs, expansion, kernel, 1 if number else stride)
            )
            channels = outputs
    return body


class DefocusNetwork(nn.Module):
    """From `network_input` to log probabilities as [tile, blur or disparity, bin].

    Each distribution is a mixture of a few peaks. That trains far faster than a free logit for
    every bin, and can still show two depths, or both signs.
    """

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(convolution(CHANNELS, _STEM), blocks(_STEM, _STAGES, _KERNEL))
        length = FREQUENCIES.size >> sum(stride == 2 for *_, stride in _STAGES)
        self.head = nn.Sequential(
            nn.Linear(length * _STAGES[-1][1] + CHANNELS - NUMBERS.start, _HIDDEN),
            nn.BatchNorm1d(_HIDDEN),
            nn.ReLU6(),
            nn.Linear(_HIDDEN, _HIDDEN // 2),
            nn.SiLU(),
            nn.Linear(_HIDDEN // 2, 2 * 4 * _PEAKS),
        )

    def forward(self, features: Tensor) -> Tensor:
        summary = torch.cat([self.body(features).flatten(1), features[:, NUMBERS, 0, 0]], dim=1)
        weight, place, width, trust = self.head(summary).reshape(-1, 2, 4, _PEAKS, 1).unbind(2)
        # Two peaks start between the matcher's estimate and the moment fit's; the third is free.
        refinement = REFINEMENT_UNIT * features[:, REFINEMENTS, :, :1] * torch.sigmoid(2 * trust)
        anchor = (2 * features[:, ANCHORS, :, :1] + refinement) * torch.tensor([[1], [1], [0]])
        place = anchor + place * torch.tensor([[0.1], [0.5], [2.0]])
        distance = (torch.tensor(BINS, dtype=torch.float32) - place) / (
            0.3 * BIN_STEP
            + nn.functional.softplus(2 * width + torch.tensor([[-2.5], [-1.0], [0.5]]))
        )
        shapes = torch.softmax(-torch.sqrt(distance * distance + 4).clamp(max=40), dim=3)
        return torch.log((torch.softmax(2 * weight, dim=2) * shapes).sum(dim=2) + 1e-7)


def soft_ordinal_labels(places: Tensor) -> Tensor:
    """Herrmann et al.'s `softmax(-(bin - truth)**2)`, for places on the scale of `BINS`."""
    bins = torch.tensor(BINS, dtype=torch.float32)
    apart = (bins - places.clamp(BINS[0], BINS[-1])[..., None]) / BIN_STEP
    return torch.softmax(-(apart * apart).clamp(max=40), dim=-1)
