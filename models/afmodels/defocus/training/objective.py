"""Batches of examples, as cameras' profiles would describe them, and the loss on a batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from afcore.frame import Floats
from afmodels.defocus.features import UNKNOWN_SPLIT_UNCERTAINTY, USUAL_SPLIT, bin_of, network_input
from afmodels.defocus.spectra import Spectra
from afmodels.defocus.training.examples import BLUR, OTHER_BLUR, OTHER_SHARE, SPLIT, Examples
from afmodels.defocus.training.network import soft_ordinal_labels

_PLAIN_SHARE = 0.15
_UNKNOWN_SPLIT_SHARE = 0.1
_RIGHT_GAIN_SHARE = 0.6  # a profile with no stated uncertainty often has a measured gain
_FALL_OFF_SHARE = 0.2
_DISPARITY_WEIGHT = 0.6


class Batch(NamedTuple):
    """The network's input and its labels."""

    features: Tensor
    labels: Tensor
    """Probabilities, shaped like its output. All 0 for the disparity of a plain picture."""


def draw_batch(sets: Sequence[Examples], size: int, rng: np.random.Generator) -> Batch:
    """An equal number of examples from each set, a few of them as plain pictures."""
    each = size // len(sets)
    power, facts, truth = Examples.joined(
        examples.part(rng.integers(len(examples.truth), size=each)) for examples in sets
    )
    split = truth[:, SPLIT] * (rng.random(len(truth)) > _PLAIN_SHARE)
    features, sign = network_input(Spectra(power, facts), *_stated_split(split, rng))

    blurs = truth[:, [BLUR, OTHER_BLUR]]
    blurs = np.where(split[:, None] > 0, sign[:, None] * blurs, np.abs(blurs))
    places = bin_of(np.stack([blurs, blurs * split[:, None] / USUAL_SPLIT], axis=1))
    # A sliver of another depth should hardly count.
    shares = np.stack([1 - truth[:, OTHER_SHARE], truth[:, OTHER_SHARE]], axis=1) ** 2
    weights = np.stack([shares, shares * (split[:, None] > 0)], axis=1)
    weights /= shares.sum(axis=1)[:, None, None]
    labels = soft_ordinal_labels(torch.from_numpy(places)) * torch.from_numpy(weights)[..., None]
    # Twice as quick on a CPU as the usual order in memory.
    inputs = torch.from_numpy(features).contiguous(memory_format=torch.channels_last)
    return Batch(inputs, labels.sum(dim=2))


def soft_ordinal_loss(network: nn.Module, batch: Batch) -> Tensor:
    """Cross-entropy against the soft labels."""
    entropy = -(batch.labels * network(batch.features)).sum(dim=2).mean(dim=0)
    loss: Tensor = entropy[0] + _DISPARITY_WEIGHT * entropy[1]
    return loss


def _stated_split(split: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The disparity per blur that a profile would state, with its relative uncertainty."""
    size = split.size
    uncertainty = np.where(
        rng.random(size) < 0.4, 0.2, np.exp(rng.uniform(np.log(0.02), np.log(0.5), size))
    )
    # Few profiles map how the gain falls toward the edge of the field.
    fall_off = np.where(rng.random(size) < _FALL_OFF_SHARE, rng.uniform(0, 3, size), 0)
    error = (
        uncertainty
        * (rng.standard_normal(size) + fall_off)
        * (rng.random(size) > _RIGHT_GAIN_SHARE)
    )
    believed = split * np.exp(error + rng.normal(0, 0.015, size))
    unknown = (rng.random(size) < _UNKNOWN_SPLIT_SHARE) & (split > 0)
    return np.where(unknown, USUAL_SPLIT, believed), np.where(
        unknown, UNKNOWN_SPLIT_UNCERTAINTY, uncertainty
    )
