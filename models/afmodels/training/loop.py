"""The training loop that every network shares: seeded, and resumable to the same result."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import torch
from torch import Tensor, nn

from afcore.checks import check_count, check_number
from afcore.errors import InputError
from afcore.io.atomic import atomic_path

_WARM_UP_SHARE = 0.02
_MOST_GRADIENT_NORM = 2.0
_SECONDS_BETWEEN_SAVES = 30.0


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """AdamW, at a rate that warms up and then falls in a straight line to 0."""

    steps: int
    learning_rate: float = 3e-3
    weight_decay: float = 0.02
    seed: int = 0

    def __post_init__(self) -> None:
        check_count("steps", self.steps, 1, 10**8)
        check_number("the learning rate", self.learning_rate, 1e-8, 1)
        check_count("the seed", self.seed, 0, 2**32 - 1)

    def rate_at(self, step: int) -> float:
        """The learning rate of a step, counted from 0."""
        warm = (step + 1) / (_WARM_UP_SHARE * self.steps + 1)
        return self.learning_rate * min(warm, 1 - step / self.steps)


def adamw(
    network: nn.Module, schedule: Schedule, kind: type[torch.optim.AdamW] = torch.optim.AdamW
) -> torch.optim.AdamW:
    """The usual optimiser, or a subclass with its settings. Biases and scales do not decay."""
    groups: list[dict[str, Any]] = [
        {"params": [p for p in network.parameters() if p.ndim > 1]},
        {"params": [p for p in network.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    return kind(groups, betas=(0.9, 0.98), weight_decay=schedule.weight_decay, fused=True)


def fit(
    network: nn.Module,
    batch_loss: Callable[[np.random.Generator], Tensor],
    schedule: Schedule,
    checkpoint: Path | None = None,
    report: Callable[[int, float], None] = lambda steps, loss: None,
    optimiser: torch.optim.Optimizer | None = None,
) -> None:
    """Train `network` in place, going on from `checkpoint` (.npz) if that exists.

    `batch_loss` draws a batch with the generator that it is given, which depends only on the seed
    and the step. `report` gets the steps done and their mean loss, each time they are saved.
    An `optimiser` replaces AdamW, and follows the schedule's rate.
    """
    optimiser = optimiser or adamw(network, schedule)
    first = 0
    if checkpoint and checkpoint.exists():
        first = _restore(checkpoint, network, optimiser, schedule)
    network.train()
    losses, saved_at = [], time.monotonic()
    for step in range(first, schedule.steps):
        for group in optimiser.param_groups:
            group["lr"] = schedule.rate_at(step)
        loss = batch_loss(np.random.default_rng([schedule.seed, step]))
        losses.append(loss.item())
        if not math.isfinite(losses[-1]):
            raise InputError(f"training diverged at step {step}: try a lower learning rate")
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(network.parameters(), _MOST_GRADIENT_NORM, foreach=True)
        optimiser.step()
        if step + 1 == schedule.steps or time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
            if checkpoint:
                _save(checkpoint, network, optimiser, schedule, step + 1)
            report(step + 1, float(np.mean(losses)))
            losses, saved_at = [], time.monotonic()
    network.eval()


def _save(
    path: Path, network: nn.Module, optimiser: torch.optim.Optimizer, schedule: Schedule, done: int
) -> None:
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{index}/{name}": value for name, value in state.items()}
    arrays = {name: value.cpu().numpy() for name, value in tensors.items()}
    with atomic_path(path) as temporary:
        np.savez(temporary, done=done, schedule=list(asdict(schedule).values()), **arrays)


def _restore(
    path: Path, network: nn.Module, optimiser: torch.optim.Optimizer, schedule: Schedule
) -> int:
    state: dict[int, dict[str, Tensor]] = {}
    try:
        with np.load(path) as saved:
            done, same = (
                int(saved["done"]),
                saved["schedule"].tolist() == [*asdict(schedule).values()],
            )
            network.load_state_dict(
                {name: torch.from_numpy(saved[f"network/{name}"]) for name in network.state_dict()}
            )
            for key in saved:
                if key.startswith("optimiser/"):
                    _, index, name = key.split("/")
                    state.setdefault(int(index), {})[name] = torch.from_numpy(saved[key])
    except (BadZipFile, EOFError, KeyError, RuntimeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is another network's checkpoint") from error
    if not same:
        raise InputError(f"{path} is from a run with other steps, rate or seed")
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    # The fused optimiser walks memory in order, and the file has lost a channels-last layout.
    for weight, kept in optimiser.state.items():
        for name, value in kept.items():
            if value.shape == weight.shape:
                kept[name] = torch.empty_like(weight).copy_(value)
    return done
