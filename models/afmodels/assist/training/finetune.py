"""Fine-tuning on real pairs that have no labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from afcore.errors import InputError
from afcore.frame import Floats, Pixels
from afmodels.assist.active_stereo import ActiveStereo, reach_for
from afmodels.assist.tiles import BLOCK_PX, LEVEL_PX, NetworkViews
from afmodels.assist.training.batches import COLUMNS, ROWS
from afmodels.assist.training.layers import freeze_statistics, normalised
from afmodels.assist.training.network import StereoNetwork
from afmodels.assist.training.objective import supervised_loss
from afmodels.assist.training.optics import sample_rows
from afmodels.assist.training.run import Report
from afmodels.training.loop import Schedule, fit

_AGREEMENT_PX = 1.0
_LEAST_AGREEING_SHARE = 0.05
_CROPS = 3
_MISMATCH_WEIGHT = 4.0
_MOST_ADDED_NOISE = 0.02


class CheckedPair(NamedTuple):
    """A pair as the network takes it, and a model's disparity for it."""

    views: Tensor
    disparity: Tensor
    agrees: Tensor
    """Where the right camera's disparity is the same."""

    @property
    def reach(self) -> int:
        """The range that was searched."""
        return self.views.shape[-1] - self.disparity.shape[-1]


def check_left_right(
    stereo: ActiveStereo, pair: Sequence[Pixels], pattern: Pixels | None, max_disparity: int | None
) -> CheckedPair:
    """Match a pair from both sides; in a mirror, the right camera is the left one."""
    left, right = pair
    mirrored = None if pattern is None else pattern[:, ::-1]
    ours = stereo.depth(left, right, pattern, max_disparity=max_disparity).disparity
    theirs = stereo.depth(right[:, ::-1], left[:, ::-1], mirrored, max_disparity=max_disparity)
    column = np.rint(np.arange(left.shape[1]) - ours).astype(np.intp)
    there = np.take_along_axis(theirs.disparity[:, ::-1], np.maximum(column, 0), 1)
    agrees = (np.abs(ours - there) < _AGREEMENT_PX) & (column >= 0)
    reach = reach_for(left.shape, max_disparity)
    views = NetworkViews(left, right, pattern, reach).part(*(slice(0, n) for n in left.shape))
    return CheckedPair(torch.tensor(views), torch.tensor(ours)[None], torch.tensor(agrees)[None])


def metrics(pairs: Sequence[CheckedPair]) -> dict[str, float]:
    """The metrics that need no labels."""
    mismatches = [_mismatch(p.views[None], p.disparity[None]).mean() for p in pairs]
    agreeing = [pair.agrees.float().mean() for pair in pairs]
    return {"agreeing": float(np.mean(agreeing)), "mismatch": float(np.mean(mismatches))}


def fine_tune(
    network: StereoNetwork,
    pairs: Sequence[CheckedPair],
    schedule: Schedule,
    checkpoint: Path | None,
    report: Report,
) -> None:
    """Train in place, on the pixels that passed the left/right check.

    There the right picture, warped by the disparity, should match the left, and a noisier copy
    should give the same answer. Everywhere else, the network learns to report a large error.
    """
    if min(pair.disparity.shape[1] for pair in pairs) < BLOCK_PX or any(
        pair.disparity.shape[2] < COLUMNS for pair in pairs
    ):
        raise InputError(f"pairs to fine-tune on need at least {COLUMNS}x{BLOCK_PX} pixels")
    if max(pair.agrees.float().mean() for pair in pairs) < _LEAST_AGREEING_SHARE:
        raise InputError("the pairs hardly match: are they rectified, and left and right as named?")

    def loss(rng: np.random.Generator) -> Tensor:
        freeze_statistics(network)
        pair = pairs[int(rng.integers(len(pairs)))]
        crops = [_crop(rng, pair) for _ in range(_CROPS)]
        views, disparity, agrees = (torch.stack(parts) for parts in zip(*crops, strict=True))
        noise: Floats = rng.standard_normal(views.shape, np.float32)
        noise[:, 2] = 0
        noisy = (views + _MOST_ADDED_NOISE * rng.random() * torch.tensor(noise)).relu()
        found = network.estimate(noisy, torch.zeros(1, 1, 1, pair.reach // LEVEL_PX))
        mismatch = (_mismatch(views, found.disparity) * agrees).mean()
        labels = torch.where(agrees, disparity, pair.reach)
        return supervised_loss(found, labels) + _MISMATCH_WEIGHT * mismatch

    fit(network, loss, schedule, checkpoint, report)


def _crop(rng: np.random.Generator, pair: CheckedPair) -> tuple[Tensor, Tensor, Tensor]:
    _, rows, columns = pair.disparity.shape
    height = ROWS if rows >= ROWS else BLOCK_PX
    y, x = int(rng.integers(rows - height + 1)), int(rng.integers(columns - COLUMNS + 1))
    own = np.s_[:, y : y + height, x : x + COLUMNS]
    views = pair.views[:, y : y + height, x : x + COLUMNS + pair.reach]
    return views, pair.disparity[own], pair.agrees[own]


def _mismatch(views: Tensor, disparity: Tensor) -> Tensor:
    """How the left picture's detail differs from the right's, once that is moved onto it."""
    columns = disparity.shape[-1]
    reach = views.shape[-1] - columns
    pair = functional.pad(views[:, :2], (0, -views.shape[-1] % 4, 0, -views.shape[-2] % 4))
    # Smoothed, or interpolation would average noise away and draw disparities to half pixels.
    detail, _ = normalised(functional.avg_pool2d(pair, 3, 1, 1, count_include_pad=False))
    left, right = detail[..., : views.shape[-2], : views.shape[-1]].chunk(2, 1)
    moved = sample_rows(right, torch.arange(columns) + reach - disparity)
    return (left[..., reach:] - moved).abs()
