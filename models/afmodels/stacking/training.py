"""Training the focus-stacking network: `python -m afmodels.stacking.training OUT.onnx`.

It learns a correction to the classical score from procedural stacks, by the error of the picture
that the corrected scores would blend.
"""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from afcore.imaging.fusion import Placement
from afcore.imaging.fusion.decision import FEATURES, Judge
from afcore.imaging.fusion.evidence import Evidence
from afcore.imaging.fusion.frames import Frames
from afcore.imaging.fusion.spool import Spool
from afcore.imaging.fusion.survey import survey_frames
from afmodels.stacking.inference import KIND
from afmodels.training.export import export_onnx
from afmodels.training.loop import Schedule, fit
from afsim.focal_stacks import random_surfaces, render_stack

STACKS, STEPS = 360, 9000
_SHAPE = (176, 176)
_CROP_CELLS = 40
_STACKS_A_STEP = 4
_OUTPUT_GAIN = 4.0


class Example(NamedTuple):
    """One stack. Features and scores are in cells of two pixels."""

    features: Tensor
    scores: Tensor
    frames: Tensor
    truth: Tensor


class DecisionNetwork(nn.Module):
    """Two scales: the fine one places the boundary, and the coarse one finds what casts a halo."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(nn.Conv2d(FEATURES, 8, 3, padding=1), nn.ReLU())
        self.coarse = nn.Sequential(
            *(nn.Conv2d(8, 16, 2, stride=2), nn.ReLU()),
            *(nn.Conv2d(16, 16, 3, padding=1), nn.ReLU()),
            *(nn.Conv2d(16, 16, 3, padding=3, dilation=3), nn.ReLU()),
            nn.Conv2d(16, 8, 1),
            nn.Upsample(scale_factor=2),
        )
        self.last = nn.Conv2d(8, 1, 3, padding=1)
        nn.init.normal_(self.last.weight, std=1e-3)

    def forward(self, features: Tensor) -> Tensor:
        fine = self.fine(features)
        correction: Tensor = self.last(torch.relu(fine + self.coarse(fine)))
        return correction * _OUTPUT_GAIN


def example(seed: int) -> Example:
    """A random scene, number of frames, blur and noise."""
    rng = np.random.default_rng(seed)
    count = int(rng.choice([2, 3, 4, 5, 6, 8, 10, 12]))
    blur_px = rng.uniform(6, 14) if count < 4 else rng.uniform(8, 36)
    stack = render_stack(
        random_surfaces(seed, _SHAPE), count, blur_px, noise=rng.uniform(0.3, 4), seed=seed
    )
    with ExitStack() as opened:
        survey = survey_frames(Frames.of(stack.frames), lambda: opened.enter_context(Spool(None)))
        evidence = Evidence(survey, [Placement()] * count)
        views = [evidence.view(number) for number in range(count)]
    judge = Judge(evidence)
    scores = [judge.score(view) for view in views]
    features = np.array([judge.features(*both) for both in zip(views, scores, strict=True)], "f2")
    arrays = features, np.array(scores), np.array(stack.frames), stack.truth(0)
    return Example(*map(torch.from_numpy, arrays))


def train(
    path: Path,
    stacks: int = STACKS,
    steps: int = STEPS,
    report: Callable[[int, float], None] = lambda steps, loss: None,
) -> None:
    """Train from nothing on one thread, and write the ONNX model."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    examples = [example(seed) for seed in range(stacks)]
    network = DecisionNetwork()

    def batch_loss(rng: np.random.Generator) -> Tensor:
        crops = [_cropped(examples[n], rng) for n in rng.integers(stacks, size=_STACKS_A_STEP)]
        features = torch.cat([crop.features for crop in crops]).float()
        corrections = network(features.contiguous(memory_format=torch.channels_last))[:, 0]
        parts = corrections.split([len(crop.frames) for crop in crops])
        return torch.stack([_loss(*both) for both in zip(crops, parts, strict=True)]).mean()

    fit(network, batch_loss, Schedule(steps=steps, learning_rate=5e-3), report=report)
    sample = {"features": examples[0].features[:1].float()}
    export_onnx(network, sample, path, KIND, free_axes={2: "rows", 3: "columns"})


def _cropped(whole: Example, rng: np.random.Generator) -> Example:
    top, left = rng.integers(_SHAPE[0] // 2 - _CROP_CELLS + 1, size=2).tolist()
    flips = [axis for axis in (-2, -1) if rng.random() < 0.5]
    turned = rng.random() < 0.5

    def cut(planes: Tensor, scale: int) -> Tensor:
        side = scale * _CROP_CELLS
        part = planes.narrow(-2, scale * top, side).narrow(-1, scale * left, side).flip(flips)
        return part.mT if turned else part

    return Example(*map(cut, whole, (1, 1, 2, 2)))


def _loss(crop: Example, correction: Tensor) -> Tensor:
    """The log of the blend's error. A softer blend is added, so every frame gets a gradient."""
    scores = crop.scores + correction
    excess = torch.relu(scores - scores.amax(dim=0) + 1)
    shares = torch.stack([excess / excess.sum(dim=0), scores.softmax(dim=0)])
    blends = (functional.interpolate(shares, scale_factor=2, mode="bilinear") * crop.frames).sum(1)
    real, soft = ((blends - crop.truth).square().mean(dim=(1, 2)) + 3).log()
    return torch.add(real, soft, alpha=0.1)
