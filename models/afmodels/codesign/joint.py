"""One round of co-design: gradient steps through the proxies, then back to a real lens."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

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
    task: Task
    stage: Stage
    most_spot_um: float

    def run(
        self, shares: Floats, steps: int, pace: float, together: bool, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """A better design, and settings. Lens and processing take turns unless `together`."""
        region = self.region
        lens = _Block(np.zeros(len(region.centre)), _LENS_RATE)
        settings = _Block(shares, _SETTINGS_RATE)
        (margins,) = self.bench.measure(region.centre[None]).margins
        margin_slopes = region.slopes.margins @ region.axes
        turns = _turns(lens, settings, together)
        for step, moving in zip(range(steps), turns, strict=False):
            offset = lens.value if lens in moving else lens.value.detach()
            stage = replace(self.stage, optics=partial(self.proxy, offset))
            shots = self.task.shoot(stage, rng, self.task.patches_to_step)
            loss = self.task.loss(shots, settings.value)
            excess = (self._spot_um(offset) / self.most_spot_um - _SPOT_SPARE).relu()
            loss = loss + _SPOT_PENALTY * loss.detach().abs() * excess.square()
            gradients = torch.autograd.grad(loss, [block.value for block in moving])
            easing = pace * min(1, 2 * (1 - step / steps))
            for block, gradient in zip(moving, gradients, strict=True):
                wanted = block.proposal(gradient, easing, 0 if together else _PROXIMAL_PULL)
                if block is lens:
                    # The proxy was trained only within a unit of the middle.
                    wanted /= max(float(np.linalg.norm(wanted)), 1)
                    block.move_to(within_limits(wanted, margins, margin_slopes))
                else:
                    block.move_to(np.clip(wanted, 0, 1))
        return self._realised(lens.value.detach()), settings.value.detach().double().numpy()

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


def _turns(lens: _Block, settings: _Block, together: bool) -> Iterator[list[_Block]]:
    while together:
        yield [lens, settings]
    while True:
        for block, steps in ((lens, _LENS_TURN), (settings, _PROCESSING_TURN)):
            block.anchor = block.value.detach().clone()
            yield from [[block]] * steps
