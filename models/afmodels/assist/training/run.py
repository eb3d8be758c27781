"""Training the network, with a DOE or under a given pattern."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from afcore.assist import Doe, StereoRig
from afcore.checks import check_number
from afcore.frame import Pixels
from afmodels.assist.tiles import LEVEL_PX
from afmodels.assist.training.batches import REACH_PX, Light, render_batch
from afmodels.assist.training.design import design_doe
from afmodels.assist.training.network import StereoNetwork
from afmodels.assist.training.objective import supervised_loss
from afmodels.assist.training.optics import PATTERN_SHAPE, LearnedProjector
from afmodels.assist.training.scenes import draw_surfaces, scattered_dots
from afmodels.training.loop import Schedule, fit

Report = Callable[[int, float], None]

DOE_SIDE = 512
FULL_SCHEDULE = Schedule(steps=11_000, learning_rate=7e-3)

_CROPS = 4
_STEPS_PER_SURFACE, _MOST_SURFACES = 12, 1000
_DOT_SPACING_ORDERS = 4.2
_MOST_DESIGN_STEPS = 150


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


def starting_doe(schedule: Schedule) -> Doe:
    """A DOE of scattered dots. From random phase, dots would take hours of training to form."""
    dots = scattered_dots(
        np.random.default_rng(schedule.seed), (DOE_SIDE,) * 2, _DOT_SPACING_ORDERS
    )
    off_axis_px = np.abs(np.arange(DOE_SIDE) - DOE_SIDE // 2) * StereoRig().far_field_px / DOE_SIDE
    in_view = np.outer(*(off_axis_px < pixels / 2 for pixels in PATTERN_SHAPE))
    return design_doe(dots * in_view, min(schedule.steps, _MOST_DESIGN_STEPS), schedule.seed)


def learn_with_doe(
    network: StereoNetwork, start: Doe, recipe: Recipe, checkpoint: Path | None, report: Report
) -> Doe:
    """Train the network in place together with a DOE, and return that."""
    projector = LearnedProjector(start, StereoRig())
    loss = _batch_loss(network, projector, recipe)
    fit(nn.ModuleList([network, projector]), loss, recipe.schedule, checkpoint, report)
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
    fit(network, _batch_loss(network, lambda: fixed, recipe), recipe.schedule, checkpoint, report)


def _batch_loss(
    network: StereoNetwork, pattern: Callable[[], Tensor], recipe: Recipe
) -> Callable[[np.random.Generator], Tensor]:
    count = min(recipe.schedule.steps // _STEPS_PER_SURFACE + _CROPS, _MOST_SURFACES)
    surfaces = draw_surfaces(np.random.default_rng(recipe.schedule.seed), count)
    no_prior = torch.zeros(1, 1, 1, REACH_PX // LEVEL_PX)

    def loss(rng: np.random.Generator) -> Tensor:
        lightings = [recipe.light.draw(rng, recipe.noise) for _ in range(_CROPS)]
        batch = render_batch(rng, surfaces, pattern(), lightings, recipe.trinocular)
        return supervised_loss(network.estimate(batch.views, no_prior), batch.disparity)

    return loss
