"""One training run of the defocus network, from examples to a checked ONNX file."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from afcore.checks import check_count
from afcore.frame import Floats
from afcore.profile import CameraProfile
from afmodels.defocus.distribution import DefocusDistribution
from afmodels.defocus.features import BLUR_PX, KIND
from afmodels.defocus.training.examples import MAX_EXAMPLES, Examples, cached
from afmodels.defocus.training.network import DefocusNetwork
from afmodels.defocus.training.objective import Batch, draw_batch, soft_ordinal_loss
from afmodels.defocus.training.simulated import simulate_examples
from afmodels.session import OnnxModel
from afmodels.training.export import export_onnx, load_weights
from afmodels.training.loop import Schedule, fit

_EXPOSURES_PER_FILE = 2000
_HELD_OUT_SHARE = 0.1
_MOST_HELD_OUT = 6000

Tell = Callable[[str], None]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Everything besides the pictures that decides the weights."""

    schedule: Schedule
    exposures: int
    """How many to simulate. Each gives two to five tiles."""
    batch: int = 128
    lens: CameraProfile | None = None
    """A profile whose ray-traced lens takes the place of the random ones."""

    def __post_init__(self) -> None:
        check_count("exposures", self.exposures, 0, MAX_EXAMPLES // 4)
        check_count("the batch size", self.batch, 4, 8192)

    @property
    def lens_digest(self) -> str:
        """A hash that identifies the lens. Empty without one."""
        return hashlib.sha256(ascii(self.lens).encode()).hexdigest()[:12] if self.lens else ""


def simulated_set(
    recipe: Recipe, photographs: Sequence[Floats], work: Path, tell: Tell
) -> Examples:
    """The recipe's simulated examples. Those that are already in `work` are not made again."""
    seed, parts = recipe.schedule.seed, []
    for number, done in enumerate(range(0, recipe.exposures, _EXPOSURES_PER_FILE)):
        count = min(_EXPOSURES_PER_FILE, recipe.exposures - done)
        name = f"simulated-{seed}-{number}-{count}-{digest(photographs)}"
        name += recipe.lens_digest
        simulate = partial(simulate_examples, [seed, number], count, photographs, recipe.lens)
        parts.append(cached(work, name, simulate))
        tell(f"simulated {done + count} of {recipe.exposures} exposures")
    return Examples.joined(parts)


def train(
    recipe: Recipe,
    sets: dict[str, Examples],
    start: OnnxModel | None,
    work: Path,
    output: Path,
    tell: Tell,
) -> dict[str, dict[str, float]]:
    """Train on each set in equal shares, and score on the end of each, which is held out."""
    torch.set_num_threads(1)  # the network is too small to gain from more
    torch.manual_seed(recipe.schedule.seed)
    network = DefocusNetwork()
    if start:
        load_weights(network, start)
    for parameter in network.parameters():
        if parameter.ndim == 4:
            parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)

    training, held_out = [], {}
    for name, examples in sets.items():
        count = min(max(round(_HELD_OUT_SHARE * len(examples.truth)), 1), _MOST_HELD_OUT)
        training.append(examples.part(slice(None, -count)))
        end, rng = examples.part(slice(-count, None)), np.random.default_rng(0)
        held_out[name] = draw_batch([end], max(count, 500), rng)
    before = {name: _scores(network, batch) for name, batch in held_out.items() if start}

    sources = {"start": start and start.sha256, "lens": recipe.lens_digest}
    described = json.dumps(asdict(recipe) | sources)
    key = digest([np.frombuffer(described.encode(), np.uint8), *(e.facts for e in sets.values())])

    def batch_loss(rng: np.random.Generator) -> Tensor:
        # Fine-tuning keeps the batch norms' statistics, which a few stacks would skew.
        network.train(start is None)
        return soft_ordinal_loss(network, draw_batch(training, recipe.batch, rng))

    fit(
        network,
        batch_loss,
        recipe.schedule,
        work / f"checkpoint-{key}.npz",
        lambda done, loss: tell(f"step {done} of {recipe.schedule.steps}: loss {loss:.3f}"),
    )
    features = next(iter(held_out.values())).features[:64]
    export_onnx(
        network, {"features": features}, output, KIND, metadata={"afcore.recipe": described}
    )
    return {
        name: _scores(network, batch) | {f"{k}_before": v for k, v in before.get(name, {}).items()}
        for name, batch in held_out.items()
    }


def _scores(network: DefocusNetwork, batch: Batch) -> dict[str, float]:
    network.eval()
    with torch.no_grad():
        loss, answers = soft_ordinal_loss(network, batch), network(batch.features)[:, 0].exp()
    truth = BLUR_PX[batch.labels[:, 0].argmax(dim=1).numpy()]
    blur, sigma = DefocusDistribution(answers.numpy(), np.ones(truth.size)).summary()
    errors = np.abs(blur - truth)
    return {
        "loss": loss.item(),
        "median_error_px": float(np.median(errors)),
        "within_two_sigma": float(np.mean(errors <= 2 * sigma)),
    }


def digest(arrays: Sequence[Floats]) -> str:
    """A short hash, to name the files that were made from these arrays."""
    found = hashlib.sha256()
    for array in arrays:
        found.update(np.ascontiguousarray(array).data)
    return found.hexdigest()[:12]
