"""Training the recurrent network, by backpropagation through a few frames of each clip."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from afcore.checks import check_count
from afmodels.pair import inference as pair
from afmodels.pair.inference import CELL_PX
from afmodels.pair.training.run import quick_precision
from afmodels.session import WEIGHTS, OnnxModel
from afmodels.training.export import export_onnx, load_weights
from afmodels.training.loop import Schedule, fit
from afmodels.video.inference import KIND, STATE_CHANNELS
from afmodels.video.training.clips import FRAMES, SIDE_PX, Clip, simulate_clips
from afmodels.video.training.network import RecurrentNetwork

CLIPS, STEPS, RATE, BATCH = 450, 3000, 6e-4, 5
MOST_CLIPS = 10_000  # each takes 1.5 MB

_UNROLLED = 3
_BORDER_PX = 8
_FLICKER_WEIGHT = 0.15
_LEAST_ERROR = 1e-4


def train(
    output: Path,
    folder: Path,
    schedule: Schedule,
    clips: int = CLIPS,
    batch: int = BATCH,
    tell: Callable[[str], None] = lambda line: None,
) -> None:
    """Train from the shipped pair network on one thread, resuming from a checkpoint in `folder`."""
    check_count(f"the number of clips, of {FRAMES} exposures each,", clips, 1, MOST_CLIPS)
    check_count("the batch", batch, 1, 256)
    torch.set_num_threads(1)
    torch.manual_seed(schedule.seed)
    network = RecurrentNetwork()
    load_weights(network.body, OnnxModel(WEIGHTS / "pair.onnx", pair.KIND))
    tell(f"simulating {clips} clips")
    examples = list(simulate_clips(schedule.seed, clips))

    def batch_loss(rng: np.random.Generator) -> Tensor:
        chosen = [examples[n] for n in rng.integers(clips, size=batch)]
        return _loss(network, chosen, rng.integers(FRAMES - _UNROLLED + 1, size=batch).tolist())

    def report(step: int, loss: float) -> None:
        tell(f"step {step} of {schedule.steps}: loss {loss:.3f}")

    fit(network, batch_loss, schedule, folder / f"video-{clips}-{batch}.npz", report)
    sample = {name: _stacked(examples[:1], name, [1]) for name in ("features", "history")}
    for name, channels in (("detail", CELL_PX**2), ("state", STATE_CHANNELS)):
        sample[name] = torch.rand(1, channels, *sample["history"].shape[2:])
    export_onnx(network, sample, output, KIND, free_axes={2: "rows", 3: "columns"})


def _stacked(clips: Sequence[Clip], name: str, frames: Sequence[int]) -> Tensor:
    planes = np.stack([getattr(c, name)[n] for c, n in zip(clips, frames, strict=True)])
    tensor = torch.from_numpy(planes).float()
    return tensor if tensor.ndim == 4 else tensor[:, None]


def _carried(planes: Tensor, flow: Tensor, how: str) -> Tensor:
    """Along a flow in pixels, whether the planes are of pixels or of cells."""
    side = planes.shape[-1]
    steps = (2 * torch.arange(side) + 1) / side - 1
    grid = torch.stack(torch.meshgrid(steps, steps, indexing="xy"))
    grid = grid + functional.interpolate(flow, side, mode="bilinear") * (2 / SIDE_PX)
    return functional.grid_sample(planes, grid.permute(0, 2, 3, 1), how, "border", False)


def _loss(network: RecurrentNetwork, clips: Sequence[Clip], firsts: Sequence[int]) -> Tensor:
    """The logarithm of the square error, as in PSNR, and of its change between frames."""
    cells, inner = SIDE_PX // CELL_PX, np.s_[..., _BORDER_PX:-_BORDER_PX, _BORDER_PX:-_BORDER_PX]
    state, losses = torch.zeros(len(clips), STATE_CHANNELS, cells, cells), []
    last = torch.zeros(len(clips), 2, SIDE_PX, SIDE_PX)  # the result, and its error
    for step in range(_UNROLLED):
        frames = [first + step for first in firsts]
        features, history, unit, plain, truth, flow = (
            _stacked(clips, name, frames) for name in Clip._fields
        )
        history[:, 1] *= step > 0  # there is no earlier result to keep
        kept = functional.interpolate(history[:, 1:], SIDE_PX, mode="bilinear")
        before, earlier_error = _carried(last, flow, "bicubic").chunk(2, dim=1)
        detail = functional.pixel_unshuffle(kept * (before - plain) / unit, CELL_PX)
        inputs = (features, history, detail, _carried(state, flow, "bilinear"))
        with quick_precision():
            found = network(*(one.contiguous(memory_format=torch.channels_last) for one in inputs))
        sharp = plain + unit * functional.pixel_shuffle(found[:, : CELL_PX**2], CELL_PX)
        state, error = found[:, CELL_PX**2 :], sharp - truth
        last = torch.cat([sharp, error], dim=1).detach()
        for weight, planes in ((1, error), (_FLICKER_WEIGHT, kept * (error - earlier_error))):
            squares = planes[inner].square().mean(dim=(1, 2, 3))
            losses.append(weight * (squares + _LEAST_ERROR).log().mean())
    return torch.stack(losses).sum() / _UNROLLED
