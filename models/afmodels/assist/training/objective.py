"""The supervised loss."""

import torch
from torch import Tensor
from torch.nn import functional

from afmodels.assist.tiles import CELL_PX, LEVEL_PX
from afmodels.assist.training.network import Estimate

_VOLUME_WEIGHT, _CHOICE_WEIGHT, _UNCERTAINTY_WEIGHT = 0.8, 0.25, 0.2
_GROSS_PX = 3.0
_MOST_STAKES_PX = 24.0
_LEAST_ERROR_PX = 0.02


def supervised_loss(found: Estimate, truth: Tensor) -> Tensor:
    """Absolute error, the volume's cross-entropy, the candidates' ranking, and a Laplace loss."""
    last = found.logits.shape[-1] - 1
    in_range = truth < LEVEL_PX * last
    error = (found.disparity - truth).abs()

    level = functional.pixel_unshuffle(truth, CELL_PX).permute(0, 2, 3, 1) / LEVEL_PX
    below = level.floor().clamp(0, last - 1)
    log_probabilities = found.logits.log_softmax(-1)
    lower, upper = (log_probabilities.gather(-1, below.long() + step) for step in (0, 1))
    surprise = -torch.lerp(lower, upper, (level - below).clamp(0, 1)) * (level < last)

    misses = (found.candidates.detach() - truth).abs()
    choice = ranking_loss(found.preferences, misses)

    surprising = (error.detach() + _LEAST_ERROR_PX) * (-found.log_error.clamp(min=-6)).exp()
    laplace = _compressed(surprising, 30) + found.log_error.clamp(min=-6)
    return (
        (_compressed(error, _GROSS_PX) * in_range).mean()
        + _CHOICE_WEIGHT * (choice * in_range[:, 0]).mean()
        + _VOLUME_WEIGHT * surprise.mean()
        + _UNCERTAINTY_WEIGHT * laplace.mean()
    )


def ranking_loss(preferences: Tensor, misses: Tensor) -> Tensor:
    """A logistic loss on each pair of candidates, weighted by what the wrong one would cost.

    Its optimum prefers the least expected error. Under a cross-entropy, candidates that agree
    would split their vote and lose to a lone outlier.
    """
    one_hot = torch.eye(misses.shape[1])
    first, second = torch.triu_indices(len(one_hot), len(one_hot), 1)
    differences = one_hot[first] - one_hot[second]
    lead, cost = (differences @ each.flatten(2) for each in (preferences, misses))
    losses = cost.abs().clamp(max=_MOST_STAKES_PX) * functional.softplus(lead * cost.sign())
    return losses.sum(1).view_as(misses[:, 0])


def _compressed(error: Tensor, gross: float) -> Tensor:
    """Compress gross errors, so that a few unmatchable crops do not dominate the loss."""
    return gross * (error / gross).log1p()
