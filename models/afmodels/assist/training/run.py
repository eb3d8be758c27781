"""Training the network, with a DOE or under a given pattern."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from afcore.assist import Doe, StereoRig
from afcore.assist.doe import LEVELS
from afcore.checks import check_number
from afcore.frame import Pixels
from afmodels.assist.tiles import LEVEL_PX
from afmodels.assist.training.batches import COLUMNS, REACH_PX, ROWS, Light, render_batch
from afmodels.assist.training.layers import freeze_statistics
from afmodels.assist.training.muon import Muon
from afmodels.assist.training.network import StereoNetwork
from afmodels.assist.training.objective import supervised_loss
from afmodels.assist.training.optics import PATTERN_SHAPE
from afmodels.assist.training.projector import LearnedProjector
from afmodels.assist.training.scenes import draw_surfaces
from afmodels.training.loop import Schedule, adamw, fit

Report = Callable[[int, float], None]

DOE_SIDE = 512
FULL_SCHEDULE = Schedule(steps=6000, learning_rate=7e-3)

_CROPS = ((4, (ROWS, COLUMNS)), (2, (128, 192)))
"""How many, and their shape. Large ones teach the network to carry depth across a dark area."""
_STEPS_PER_SURFACE, _LEAST_SURFACES, _MOST_SURFACES = 6, 4, 1200
_FROZEN_STATISTICS_FROM = 0.5
_DOE_SPAN = (0.05, 0.4, 0.8)
"""As shares of the steps: when the DOE starts to learn, when it stops so that the network can
settle, and when it stops at the latest in a short run."""
_LEAST_DOE_STEPS = 800
_DOE_RATE_STEPS = 2000
"""The DOE's rate is 1 if it learns for this long, so that its phase always travels about as far."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Everything that decides the result."""

    schedule: Schedule
    light: Light = Light.GENERAL
    noise: float = 0.02
    trinocular: bool = True
    """Whether the network is ever shown the pattern."""

    def __post_init__(self) -> None:
        check_number("the noise", self.noise, 0, 1)


def new_network(seed: int) -> StereoNetwork:
    """An untrained network."""
    torch.manual_seed(seed)
    network: StereoNetwork = StereoNetwork().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network


def random_doe(seed: int) -> Doe:
    """A diffuser, whose far field is even speckle."""
    return Doe(np.random.default_rng(seed).integers(LEVELS, size=(DOE_SIDE,) * 2, dtype=np.uint8))


def learn_with_doe(
    network: StereoNetwork, start: Doe, recipe: Recipe, checkpoint: Path | None, report: Report
) -> Doe:
    """Train the network in place together with a DOE, and return that."""
    projector = LearnedProjector(start, StereoRig())
    first, last, latest = (round(share * recipe.schedule.steps) for share in _DOE_SPAN)
    last = max(last, min(first + _LEAST_DOE_STEPS, latest))

    def pattern(step: int) -> Tensor:
        if not first <= step < last:
            return projector.pattern
        rate = min(2, _DOE_RATE_STEPS / (last - first)) * min(1, 2 * (last - step) / (last - first))
        watched = projector.pattern.clone().requires_grad_()
        watched.register_hook(lambda gradient: projector.learn(gradient, step, rate))  # type: ignore[no-untyped-call]
        return watched

    _train(nn.ModuleList([network, projector]), network, pattern, recipe, checkpoint, report)
    return projector.doe()


def learn_under_pattern(
    network: StereoNetwork,
    pattern: Doe | Pixels,
    recipe: Recipe,
    checkpoint: Path | None,
    report: Report,
) -> None:
    """Train the network in place for a projector that is already made."""
    if isinstance(pattern, Doe):
        light = pattern.pattern(StereoRig(), PATTERN_SHAPE)
    else:
        light = np.maximum(pattern, 0, dtype=np.float32)
        light /= light.mean()
    fixed = torch.tensor(light)
    _train(nn.ModuleList([network]), network, lambda _: fixed, recipe, checkpoint, report)


def _train(
    saved: nn.Module,
    network: StereoNetwork,
    pattern: Callable[[int], Tensor],
    recipe: Recipe,
    checkpoint: Path | None,
    report: Report,
) -> None:
    schedule = recipe.schedule
    count = min(schedule.steps // _STEPS_PER_SURFACE + _LEAST_SURFACES, _MOST_SURFACES)
    surfaces = draw_surfaces(np.random.default_rng(schedule.seed), count)
    no_prior = torch.zeros(1, 1, 1, REACH_PX // LEVEL_PX)
    saved.register_buffer("steps_done", done := torch.tensor(0))

    def loss(rng: np.random.Generator) -> Tensor:
        step = int(done.add_(1)) - 1
        if is_late := step >= _FROZEN_STATISTICS_FROM * schedule.steps:
            freeze_statistics(network)
        crops, shape = _CROPS[is_late and step % 2]
        lightings = [recipe.light.draw(rng, recipe.noise) for _ in range(crops)]
        batch = render_batch(rng, surfaces, pattern(step), lightings, recipe.trinocular, shape)
        return supervised_loss(network.estimate(batch.views, no_prior), batch.disparity)

    fit(saved, loss, schedule, checkpoint, report, adamw(saved, schedule, Muon))
