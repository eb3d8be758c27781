"""Designing a DOE for a given far field."""

import math

import numpy as np
import torch
from torch import Tensor

from afcore.assist.doe import LEAST_SIDE, LEVEL_RADIANS, LEVELS, MAX_SIDE, Doe
from afcore.checks import check_count
from afcore.errors import InputError
from afcore.frame import Floats
from afmodels.assist.training.optics import far_field

_RATES = (0.4, 0.025)
_PULLS = (3e-4, 0.25)


def design_doe(target: Floats, steps: int = 400, seed: int = 0) -> Doe:
    """The 16-level DOE whose far field is nearest to a square `target`, in any unit.

    Gradient descent on the phase, with a growing penalty on its distance from the levels.
    """
    check_count("steps", steps, 1, 10**6)
    check_count("the seed", seed, 0, 2**32 - 1)
    check_count("the target's side", len(target), LEAST_SIDE, MAX_SIDE)
    if not (np.isfinite(target).all() and target.min() >= 0 and target.max() > 0):
        raise InputError("a target pattern must be finite, nowhere negative, and not all black")
    wanted = torch.tensor(target / target.mean(dtype=np.float64)).float()
    start = np.random.default_rng(seed).uniform(0, math.tau, target.shape)
    phase = torch.tensor(start, dtype=torch.float32, requires_grad=True)
    optimiser = torch.optim.Adam([phase], betas=(0.9, 0.95), fused=True)
    for step in range(steps):
        done = (step + 1) / steps
        optimiser.param_groups[0]["lr"] = _between(*_RATES, done)
        optimiser.zero_grad()
        gap = (far_field(phase) * target.size - wanted).square().sum() / wanted.square().mean()
        pull = _between(*_PULLS, done) * (LEVELS * phase).cos().sum() / LEVELS
        torch.autograd.backward(gap - pull)
        optimiser.step()
    return Doe.from_phase(phase.detach().numpy())


def polished(doe: Doe, target: Floats, steps: int) -> Doe:
    """Greedily step samples up or down one level, while that reduces the error."""
    wanted = torch.tensor(target / target.mean(dtype=np.float64)).float()

    def judge(levels: Tensor) -> tuple[float, Tensor]:
        phase = (levels * LEVEL_RADIANS).requires_grad_()
        loss = (far_field(phase) * target.size - wanted).square().sum()
        return loss.item(), torch.autograd.grad(loss, phase)[0].flatten()

    levels, count = torch.tensor(doe.levels).float(), max(target.size // 100, 1)
    loss, slope = judge(levels)
    for _ in range(steps):
        steepest = slope.abs().topk(count).indices
        trial = levels.flatten().index_add(0, steepest, -slope[steepest].sign()).view_as(levels)
        trial_loss, trial_slope = judge(trial)
        if trial_loss < loss:
            levels, loss, slope = trial, trial_loss, trial_slope
        elif not (count := count // 2):
            break
    return Doe.from_phase(levels.numpy() * LEVEL_RADIANS)


def pattern_error(doe: Doe, target: Floats) -> float:
    """The root-mean-square gap from the target at equal power, as a share of the target's own."""
    shares = target / target.sum(dtype=np.float64)
    return float(np.linalg.norm(doe.far_field() - shares) / np.linalg.norm(shares))


def _between(first: float, last: float, share: float) -> float:
    return float(first * (last / first) ** share)
