"""Training the network for depth and deblurring: `python -m afmodels.training.pair OUT.onnx`.

After an interruption, the same command resumes from a checkpoint beside the output.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from afmodels.pair.inference import CELL_PX, FEATURES, KIND, SHIFT_SCALES_PX
from afmodels.pair.training.losses import affine_invariant_error, reblurred
from afmodels.pair.training.scenes import SIDE_PX, Example, simulate_pairs
from afmodels.training.export import export_onnx
from afmodels.training.loop import Schedule, fit

SCENES, STEPS = 7000, 15_000
_BATCH = 12
_CROP_PX = 128
_REBLURRED_A_STEP = 2
_BORDER_PX = 24
_WIDTH, _DEEP_WIDTH = 48, 64
_DISPARITY_UNIT_PX = 3.0


def _convolutions(inputs: int, outputs: int, count: int, stride: int = 1) -> nn.Sequential:
    layers: list[nn.Module] = []
    for number in range(count):
        step = 1 if number else stride
        layers += [nn.Conv2d(outputs if number else inputs, outputs, 3, step, 1), nn.ReLU()]
        nn.init.kaiming_uniform_(layers[-2].get_parameter("weight"), a=0.5)
    return nn.Sequential(*layers)


class DepthAndDeblurNetwork(nn.Module):
    """A U-Net on cells of 4x4 pixels, whose features set the weights of two linear filters.

    Its outputs are disparity, the log of its expected error, and a correction for each pixel.
    """

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(FEATURES, _WIDTH, 3, padding=1)
        self.down = nn.ModuleList(
            _convolutions(width, _DEEP_WIDTH, 2, stride=2)
            for width in (_WIDTH, _DEEP_WIDTH, _DEEP_WIDTH)
        )
        self.up = nn.ModuleList(_convolutions(_DEEP_WIDTH, _DEEP_WIDTH, 1) for _ in range(2))
        self.narrow = nn.Conv2d(_DEEP_WIDTH, _WIDTH, 1)
        self.context = _convolutions(_WIDTH, _WIDTH, 1)
        self.depth = nn.Conv2d(_WIDTH, 2, 1)
        self.filters = nn.ModuleList(nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1) for _ in range(2))
        self.gates = nn.ModuleList(nn.Conv2d(_WIDTH, _WIDTH, 1) for _ in range(2))
        self.last = nn.Conv2d(_WIDTH, CELL_PX**2, 1)
        nn.init.normal_(self.last.weight, std=1e-2)

    def forward(self, features: Tensor) -> Tensor:
        signal, context = self.refined(self.first(features))
        with torch.autocast("cpu", enabled=False):  # bfloat16 is too coarse for disparity
            depth = self.depth(context.float())
        disparity, log_error = depth[:, :1] * _DISPARITY_UNIT_PX, depth[:, 1:]
        return torch.cat([disparity, log_error, self.last(signal).float()], dim=1)

    def refined(self, signal: Tensor) -> tuple[Tensor, Tensor]:
        """The filtered signal, and the U-Net's features that steered the filters."""
        levels = [torch.relu(signal)]
        for down in self.down:
            levels.append(down(levels[-1]))
        context = levels.pop()
        for up in self.up:
            context = up(levels.pop() + functional.interpolate(context, scale_factor=2))
        coarse = functional.interpolate(self.narrow(context), scale_factor=2, mode="bilinear")
        context = self.context(levels.pop() + coarse)
        for convolution, gate in zip(self.filters, self.gates, strict=True):
            signal = signal + convolution(signal) * gate(context)
        return signal, context


def quick_precision() -> torch.autocast:
    """A context that computes in bfloat16, on a processor that has it."""
    # Older torch cannot report this.
    capabilities: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return torch.autocast("cpu", torch.bfloat16, enabled=bool(capabilities.get("avx512_bf16")))


def train(
    path: Path,
    scenes: int = SCENES,
    steps: int = STEPS,
    report: Callable[[int, float], None] = lambda steps, loss: None,
) -> None:
    """Train from nothing on one thread, and write the ONNX model."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    examples = list(simulate_pairs(0, scenes))
    network = DepthAndDeblurNetwork()

    def batch_loss(rng: np.random.Generator) -> Tensor:
        crops = [_cropped(examples[n], rng) for n in rng.integers(scenes, size=_BATCH)]
        with quick_precision():
            found = network(_features(crops).contiguous(memory_format=torch.channels_last))
        return _loss(found, crops)

    checkpoint = path.with_suffix(".checkpoint.npz")
    fit(network, batch_loss, Schedule(steps=steps, learning_rate=2e-3), checkpoint, report)
    sample = {"features": _features(examples[:1])}
    export_onnx(network, sample, path, KIND, free_axes={2: "rows", 3: "columns"})
    checkpoint.unlink()


def _stacked(examples: Sequence[Example], name: str) -> Tensor:
    return torch.from_numpy(np.stack([getattr(example, name) for example in examples])).float()


def _features(examples: Sequence[Example]) -> Tensor:
    phases = functional.pixel_unshuffle(_stacked(examples, "pixels"), CELL_PX)
    return torch.cat([phases, _stacked(examples, "cells")], dim=1)


def _cropped(whole: Example, rng: np.random.Generator) -> Example:
    """A random crop with random flips. Mirroring changes the sign of disparity."""
    top, left = rng.integers((SIDE_PX - _CROP_PX) // CELL_PX + 1, size=2).tolist()
    down, along = rng.choice([-1, 1], 2).tolist()

    def cut(planes: np.ndarray) -> np.ndarray:
        scale = planes.shape[-1] * CELL_PX // SIDE_PX
        side = scale * _CROP_PX // CELL_PX
        part = planes[..., scale * top :, scale * left :][..., :side, :side]
        return part[..., ::down, ::along]

    pixels, cells, unit, views, sharp, disparity = map(cut, whole[:6])
    cells = cells.copy()
    cells[: len(SHIFT_SCALES_PX)] *= along
    kernels = [pair[:, ::down, ::along] for pair in whole.kernels]
    return Example(
        pixels, cells, unit, views, sharp, along * disparity, along * whole.nodes, kernels
    )


def _loss(found: Tensor, crops: Sequence[Example]) -> Tensor:
    disparity, log_error = found[:, 0], found[:, 1].clamp(-4, 3)
    unit, views, truth, true_disparity = (
        _stacked(crops, name) for name in ("unit", "views", "sharp", "disparity")
    )
    sharp = views.mean(dim=1) + unit * functional.pixel_shuffle(found[:, 2:], CELL_PX)[:, 0]
    error = (disparity - true_disparity).abs()
    # Take logarithms, so that the large errors of dark or blank scenes do not dominate.
    in_pixels = (error + 0.15).log().mean() + 0.1 * (
        error.detach() / log_error.exp() + log_error
    ).mean()
    in_shape = (affine_invariant_error(disparity, true_disparity) + 0.1).log().mean()
    in_light = (((sharp - truth) / unit).abs().mean(dim=(1, 2)) + 0.05).log().mean()

    count, inner = _REBLURRED_A_STEP, np.s_[..., _BORDER_PX:-_BORDER_PX, _BORDER_PX:-_BORDER_PX]
    fine = functional.interpolate(found[:count, :1], scale_factor=CELL_PX, mode="bilinear")[:, 0]
    again = [
        reblurred(
            sharp[n],
            fine[n],
            torch.from_numpy(crop.nodes),
            [torch.from_numpy(pair.copy()) for pair in crop.kernels],
        )
        for n, crop in enumerate(crops[:count])
    ]
    in_views = ((torch.stack(again) - views[:count]) / unit[:count, None])[inner].abs().mean()
    return 0.7 * in_pixels + 0.3 * in_shape + 3 * in_light + in_views
