"""One round of co-design: gradient steps through the proxies, then back to a real lens."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from afcore.frame import Floats
from afmodels.codesign.bench import Bench
from afmodels.codesign.imaging import LANDING, LIGHT
from afmodels.codesign.lens_proxy import LensProxy, Region
from afmodels.codesign.spot import approach, within_limits
from afmodels.codesign.task import Stage, Task

_LENS_RATE = 0.08
_SETTINGS_RATE = 0.02
_PROXIMAL_PULL = 0.03  # of the way back to a block's last value, in each step at the full rate
_MOMENTUM = 0.8
_LENS_TURN, _PROCESSING_TURN = 30, 10  # steps
_SPOT_PENALTY = 50.0
_SPOT_SPARE = 0.97


class _Block:
    """Variables that step together, by a gradient whose usual length is scaled to 1.

    Adam would scale each separately, so those that the loss ignores would take a random walk.
    """

    def __init__(self, start: Floats, rate: float) -> None:
        self.value = torch.tensor(start, dtype=torch.float32, requires_grad=True)
        self.anchor, self._rate = self.value.detach().clone(), rate
        self._heading, self._power, self._steps = torch.zeros(len(start)), 0.0, 0

    def proposal(self, gradient: Tensor, pace: float, pull: float) -> Floats:
        """A gradient step, and then the proximal step of a penalty on leaving `anchor`."""
        self._steps += 1
        self._power += (float(gradient.square().sum()) - self._power) / min(self._steps, 30)
        self._heading.lerp_(gradient / (self._power**0.5 + 1e-30), 1 - _MOMENTUM)
        stepped = self.value.detach() - pace * self._rate * self._heading
        return ((stepped + pace * pull * self.anchor) / (1 + pace * pull)).double().numpy()

    def move_to(self, value: Floats) -> None:
        self.value.data = torch.from_numpy(value).float()


@dataclass(frozen=True)
class Round:
    """Works within one region, with one lens proxy."""

    bench: Bench
    region: Region
    proxy: LensProxy
    most_spot_um: float

    def run(
        self,
        task: Task,
        stage: Stage,
        shares: Floats,
        steps: int,
        pace: float,
        together: bool,
        rng: np.random.Generator,
    ) -> tuple[Floats, Floats]:
        """A better design, and settings. Lens and processing take turns unless `together`."""
        lens = _Block(np.zeros(len(self.region.centre)), _LENS_RATE)
        settings = _Block(shares, _SETTINGS_RATE)
        turns = _turns(lens, settings, together)
        for step, moving in zip(range(steps), turns, strict=False):
            offset = lens.value if lens in moving else lens.value.detach()
            shots = task.shoot(
                replace(stage, optics=partial(self.proxy, offset)), rng, task.patches_to_step
            )
            loss = self._penalised(task.loss(shots, settings.value), offset)
            gradients = torch.autograd.grad(loss, [block.value for block in moving])
            easing = pace * _easing(step, steps)
            for block, gradient in zip(moving, gradients, strict=True):
                wanted = block.proposal(gradient, easing, 0 if together else _PROXIMAL_PULL)
                block.move_to(self._allowed(wanted) if block is lens else np.clip(wanted, 0, 1))
        return self._realised(lens.value.detach()), settings.value.detach().double().numpy()

    def _penalised(self, loss: Tensor, offset: Tensor) -> Tensor:
        excess = (self._spot_um(offset) / self.most_spot_um - _SPOT_SPARE).relu()
        return loss + _SPOT_PENALTY * loss.detach().abs() * excess.square()

    def _allowed(self, offset: Floats) -> Floats:
        # The proxy was trained only within a unit of the middle.
        return within_limits(offset / max(float(np.linalg.norm(offset)), 1), *self._margins)

    @cached_property
    def _margins(self) -> tuple[Floats, Floats]:
        (margins,) = self.bench.measure(self.region.centre[None]).margins
        return margins, self.region.slopes.margins @ self.region.axes

    def _spot_um(self, offset: Tensor) -> Tensor:
        rays: Tensor = self.proxy(offset)
        light = rays[..., LIGHT]
        squares = (rays[..., LANDING].square().sum(-1) * light).sum((1, 2)) / light.sum((1, 2))
        return (squares @ torch.from_numpy(self.bench.areas).float()).sqrt()

    def _realised(self, offset: Tensor) -> Floats:
        """The design within the real limits whose rays best match the proxy's prediction."""
        bench, region = self.region.bench, self.region
        for share in (1, 0.5, 0.25):
            promised = self.proxy(share * offset).chunk(2, dim=-2)[0].double().numpy()
            near = region.designs(share * offset.double().numpy())
            wanted_um = bench.landings_um(promised[None])[0]
            miss_um, design = approach(bench, region.slopes, near, region.stiffness, wanted_um)
            if miss_um < np.inf and self.bench.spot_um(design) <= self.most_spot_um:
                return design
        return region.centre


def settings_turns(
    task: Task, stage: Stage, shares: Floats, steps: int, pace: float, rng: np.random.Generator
) -> Floats:
    """The processing's steps of an alternating round, behind a lens that stays as it is."""
    lens, settings = _Block(np.zeros(0), 0), _Block(shares, _SETTINGS_RATE)
    for step, moving in zip(range(steps), _turns(lens, settings, False), strict=False):
        if settings in moving:
            loss = task.loss(task.shoot(stage, rng, task.patches_to_step), settings.value)
            (gradient,) = torch.autograd.grad(loss, settings.value)
            wanted = settings.proposal(gradient, pace * _easing(step, steps), _PROXIMAL_PULL)
            settings.move_to(np.clip(wanted, 0, 1))
    return settings.value.detach().double().numpy()


def _easing(step: int, steps: int) -> float:
    return min(1, 2 * (1 - step / steps))


def _turns(lens: _Block, settings: _Block, together: bool) -> Iterator[list[_Block]]:
    while together:
        yield [lens, settings]
    while True:
        for block, steps in ((lens, _LENS_TURN), (settings, _PROCESSING_TURN)):
            block.anchor = block.value.detach().clone()
            yield from [[block]] * steps
