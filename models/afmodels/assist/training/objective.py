"""The supervised loss."""

import torch
from torch import Tensor
from torch.nn import functional

from afmodels.assist.tiles import CELL_PX, LEVEL_PX
from afmodels.assist.training.network import Estimate

_VOLUME_WEIGHT, _CHOICE_WEIGHT, _UNCERTAINTY_WEIGHT = 0.8, 0.5, 0.1
_GROSS_PX = 3.0
_LEAST_ERROR_PX = 0.02


def supervised_loss(found: Estimate, truth: Tensor) -> Tensor:
    """The absolute error, the volume's cross-entropy, and a Laplace negative log-likelihood."""
    last = found.logits.shape[-1] - 1
    in_range = truth < LEVEL_PX * last
    error = (found.disparity - truth).abs()

    level = functional.pixel_unshuffle(truth, CELL_PX).permute(0, 2, 3, 1) / LEVEL_PX
    below = level.floor().clamp(0, last - 1)
    log_probabilities = found.logits.log_softmax(-1)
    lower, upper = (log_probabilities.gather(-1, below.long() + step) for step in (0, 1))
    surprise = -torch.lerp(lower, upper, (level - below).clamp(0, 1)) * (level < last)

    misses = (found.candidates.detach() - truth).abs()
    stakes = (misses.amax(1) - misses.amin(1)).clamp(max=16)
    choice = functional.cross_entropy(found.preferences, (-2 * misses).softmax(1), reduction="none")

    surprising = (error.detach() + _LEAST_ERROR_PX) * (-found.log_error.clamp(min=-6)).exp()
    laplace = _compressed(surprising, 30) + found.log_error.clamp(min=-6)
    return (
        (_compressed(error, _GROSS_PX) * in_range).mean()
        + _CHOICE_WEIGHT * (stakes * choice * in_range[:, 0]).mean()
        + _VOLUME_WEIGHT * surprise.mean()
        + _UNCERTAINTY_WEIGHT * laplace.mean()
    )


def _compressed(error: Tensor, gross: float) -> Tensor:
    """Compress gross errors, so that a few unmatchable crops do not dominate the loss."""
    return gross * (error / gross).log1p()
