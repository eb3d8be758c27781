"""The network that reads blur from two plain frames, and its training."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from afcore.checks import check_count
from afcore.frame import Floats
from afmodels.defocus.plain import INPUTS, sharpness, two_frame_input
from afmodels.defocus.training.examples import cached_arrays
from afmodels.defocus.training.plain_scenes import FRAMES, PlainScenes, simulate_scenes
from afmodels.defocus.training.run import Recipe, Tell, digest
from afmodels.defocus.two_frames import KIND, MOST_LOG_BLUR, PEAKS, blur_of, log_blur
from afmodels.training.export import export_onnx
from afmodels.training.loop import fit

_WIDTH, _BLOCKS = 160, 3
_LEAST_WIDTH = 0.015
_SCENES_PER_FILE = 2000
_LEAST_SCENES, _MOST_HELD_OUT = 2, 1000
_TWO_DEPTHS_WEIGHT = 1.0
_JITTER = 0.03  # added to the features, so that no scene can be learned by heart

Batch = tuple[Tensor, Tensor, Tensor]
"""Features, the `log_blur` of the sharper frame and the other, and 1 for a scene at one depth."""


class TwoFrameNetwork(nn.Module):
    """From `two_frame_input` to the numbers that `afmodels.defocus.two_frames` describes."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Linear(INPUTS, _WIDTH)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(_WIDTH),
                nn.Linear(_WIDTH, _WIDTH),
                nn.SiLU(),
                nn.Linear(_WIDTH, _WIDTH),
            )
            for _ in range(_BLOCKS)
        )
        self.head = nn.Linear(_WIDTH, 6 * PEAKS + 1)

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.stem(features)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        numbers = self.head(hidden)
        weight, first, first_width, gap, second_width, slope = numbers[:, :-1].chunk(6, dim=1)
        first = first + torch.linspace(0.3, 0.5, PEAKS) * MOST_LOG_BLUR
        widths = (_LEAST_WIDTH + nn.functional.softplus(w) for w in (first_width, second_width))
        peaks = weight.log_softmax(dim=1), first, next(widths), first + gap + 2, next(widths)
        return torch.cat([*peaks, slope / 2, torch.sigmoid(numbers[:, -1:])], dim=1)


def log_density(answers: Tensor, places: Tensor) -> Tensor:
    """Of each pair's `log_blur`s: the differentiable twin of `log_likelihood`."""
    weight, first, first_width, second, second_width, slope = answers[:, :-1].chunk(6, dim=1)
    second = second + slope * (places[:, :1] - first)
    both = _logistic(places[:, :1], first, first_width)
    return torch.logsumexp(weight + both + _logistic(places[:, 1:], second, second_width), dim=1)


def _logistic(place: Tensor, centre: Tensor, width: Tensor) -> Tensor:
    within = torch.sigmoid((MOST_LOG_BLUR - centre) / width) - torch.sigmoid(-centre / width)
    apart = ((place - centre) / width).abs()
    return -apart - 2 * torch.log1p(torch.exp(-apart)) - torch.log(width * (within + 1e-4))


def train_two_frames(
    recipe: Recipe, photographs: Sequence[Floats], work: Path, output: Path, tell: Tell
) -> dict[str, float]:
    """Simulate the recipe's exposures, train on most, and score on the rest."""
    count = check_count("exposures", recipe.exposures, _LEAST_SCENES * FRAMES, 10**7) // FRAMES
    seed, parts = recipe.schedule.seed, []
    for number, done in enumerate(range(0, count, _SCENES_PER_FILE)):
        more = min(_SCENES_PER_FILE, count - done)
        path = work / f"{KIND}-{seed}-{number}-{more}-{digest(photographs)}.npz"
        simulate = partial(simulate_scenes, [seed, number], more, photographs)
        parts.append(cached_arrays(path, PlainScenes, simulate))
        tell(f"simulated {(done + more) * FRAMES} of {count * FRAMES} exposures")
    scenes = PlainScenes(*map(np.concatenate, zip(*parts, strict=True)))
    trained_on = count - min(math.ceil(count / 10), _MOST_HELD_OUT)

    torch.set_num_threads(1)
    torch.manual_seed(seed)
    network, described = TwoFrameNetwork(), json.dumps(asdict(recipe))

    def batch_loss(rng: np.random.Generator) -> Tensor:
        features, *labels = _draw(scenes, (0, trained_on), recipe.batch, rng)
        jitter = torch.from_numpy(_JITTER * rng.standard_normal(features.shape, np.float32))
        return _loss(network(features + jitter), *labels)

    key = digest([np.frombuffer(described.encode(), np.uint8), scenes.signatures])
    fit(
        network,
        batch_loss,
        recipe.schedule,
        work / f"checkpoint-{key}.npz",
        lambda done, loss: tell(f"step {done} of {recipe.schedule.steps}: loss {loss:.3f}"),
    )
    held_out = _draw(scenes, (trained_on, count), 8000, np.random.default_rng(0))
    export_onnx(
        network, {"features": held_out[0][:64]}, output, KIND, metadata={"afcore.recipe": described}
    )
    return _scores(network, held_out)


def _draw(scenes: PlainScenes, span: tuple[int, int], size: int, rng: np.random.Generator) -> Batch:
    which, first = rng.integers(*span, (size, 1)), rng.integers(FRAMES, size=size)
    frames = np.column_stack([first, (first + rng.integers(1, FRAMES, size)) % FRAMES])
    order = np.argsort(-sharpness(scenes.signatures[which, frames]), axis=1)
    frames = np.take_along_axis(frames, order, axis=1)
    features = two_frame_input(*scenes.signatures[which, frames].swapaxes(0, 1))
    places, one_depth = log_blur(scenes.blur_px[which, frames]), scenes.one_depth[which[:, 0]]
    return torch.from_numpy(features), torch.from_numpy(places), torch.from_numpy(one_depth)


def _loss(answers: Tensor, places: Tensor, one_depth: Tensor) -> Tensor:
    """Less than 0 by as much as the answers beat a uniform guess."""
    blur = -(one_depth * (log_density(answers, places) + 2 * math.log(MOST_LOG_BLUR))).mean()
    return blur + _TWO_DEPTHS_WEIGHT * nn.functional.binary_cross_entropy(answers[:, -1], one_depth)


def _scores(network: TwoFrameNetwork, batch: Batch) -> dict[str, float]:
    with torch.no_grad():
        answers = network(batch[0])
    weights, first, *_ = answers[:, :-1].chunk(6, dim=1)
    likeliest = first.gather(1, weights.argmax(dim=1, keepdim=True))[:, 0].clamp(0, MOST_LOG_BLUR)
    errors = np.abs(blur_of(likeliest.numpy()) - blur_of(batch[1][:, 0].numpy()))
    return {"loss": _loss(answers, *batch[1:]).item(), "median_error_px": float(np.median(errors))}
