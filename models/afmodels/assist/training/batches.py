"""Rendering training batches through a pattern, with gradients."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from afcore.frame import Floats
from afmodels.assist.tiles import MEAN_BRIGHTNESS
from afmodels.assist.training.optics import expose
from afmodels.assist.training.scenes import scattered_dots
from afmodels.training.pictures import log_uniform
from afsim.assist.formation import INDOOR, OUTDOOR, Lighting
from afsim.assist.geometry import view_surface

ROWS, COLUMNS, REACH_PX = 80, 128, 64

_WIDTH = REACH_PX + COLUMNS
_BEYOND_PX = 16
"""Rendered to the right of a crop, since things there hide parts of it from the right camera."""
_FOREIGN_SHARE, _UNKNOWN_SHARE, _WRONG_SHARE = 0.15, 0.2, 0.02
_OUT_OF_RANGE_SHARE, _BORDER_SHARE = 0.03, 0.1


class Light(StrEnum):
    """The range of lighting to train for."""

    INDOOR = "indoor"
    OUTDOOR = "outdoor"
    GENERAL = "general"

    def draw(self, rng: np.random.Generator, noise: float) -> Lighting:
        """Light of this kind, with noise around that sigma."""
        outdoors = {Light.INDOOR: 0, Light.OUTDOOR: 1}.get(self, rng.uniform(-0.2, 1.2))
        ambient = INDOOR.ambient + outdoors * (OUTDOOR.ambient - INDOOR.ambient)
        laser = INDOOR.laser * (OUTDOOR.laser / INDOOR.laser) ** outdoors
        a, b, c = (log_uniform(rng, low, 1.5) for low in (0.6, 0.6, 0.4))
        return Lighting(max(ambient, 0) * a, laser * b, noise * c)


class Batch(NamedTuple):
    """The network's input, and the ground truth."""

    views: Tensor
    disparity: Tensor
    """(batch, 1, rows, columns)."""


def render_batch(
    rng: np.random.Generator,
    surfaces: Sequence[Floats],
    pattern: Tensor,
    lightings: Sequence[Lighting],
    trinocular: bool,
) -> Batch:
    """One crop for each lighting. Some hide the pattern from the network, or use another one."""
    views = torch.from_numpy(np.stack([_draw_views(rng, surfaces) for _ in lightings]))
    lots = rng.random(len(lightings))
    pieces = _pieces(rng, pattern, len(lots))
    projected = torch.stack(
        [
            _random_dots(rng) if lot < _FOREIGN_SHARE else p
            for lot, p in zip(lots, pieces, strict=True)
        ]
    )
    noise = torch.from_numpy(rng.standard_normal(views[:, 0].shape, np.float32))
    pairs = expose(views, projected, torch.tensor(lightings).float(), noise)[..., :_WIDTH]
    # A crop is darker or brighter than the whole picture, whose mean sets the scale.
    gains = np.exp(rng.normal(0, 0.5, (len(lots), 1, 1, 1)) + rng.normal(0, 0.05, (1, 2, 1, 1)))
    means = pairs.detach().mean((1, 2, 3), keepdim=True) + 1e-4
    pairs = pairs * (torch.tensor(gains).float() * MEAN_BRIGHTNESS / means)
    at_border = torch.tensor(rng.random((len(lots), 1, 1, 1)) < _BORDER_SHARE)
    outside = at_border & (torch.arange(_WIDTH) < REACH_PX)
    pairs = torch.where(outside, pairs[..., REACH_PX, None], pairs)

    wrong = torch.tensor(lots > 1 - _WRONG_SHARE)[:, None, None]
    known = torch.tensor((lots > _UNKNOWN_SHARE) & trinocular)[:, None, None]
    told = torch.where(wrong, pieces.flip(1), pieces)[..., :_WIDTH] * known * MEAN_BRIGHTNESS
    return Batch(torch.cat([pairs, told[:, None]], 1), views[:, 1, :1, :, REACH_PX:_WIDTH])


def _draw_views(rng: np.random.Generator, surfaces: Sequence[Floats]) -> Floats:
    surface = np.rot90(surfaces[int(rng.integers(len(surfaces)))], int(rng.integers(4)), (1, 2))
    width = _WIDTH + _BEYOND_PX
    y, x = (
        rng.integers(n - size + 1) for n, size in zip(surface.shape[1:], (ROWS, width), strict=True)
    )
    reflectance, nearness = surface[:, y : y + ROWS, x : x + width]
    relief = (nearness - nearness.min()) * log_uniform(rng, 25, 120)
    relief *= min(1, (REACH_PX - 4) / (relief.max() + 1e-6))
    disparity = relief + rng.uniform(0, REACH_PX - 3 - relief.max())
    if rng.random() < _OUT_OF_RANGE_SHARE:
        disparity += REACH_PX / 2
    views = view_surface(reflectance ** rng.uniform(0.7, 1.3), disparity)
    falloff = ((views.disparity + 20) / (disparity.mean() + 20)) ** max(rng.uniform(-2, 2), 0)
    return np.stack(views._replace(lit=views.lit * falloff), dtype=np.float32)


def _pieces(rng: np.random.Generator, pattern: Tensor, count: int) -> Tensor:
    """Crops that fall on every part of the pattern equally often, by wrapping round its edges."""
    rows, columns = (
        torch.tensor((rng.integers(side, size=(count, 1)) + np.arange(size)) % side)
        for side, size in zip(pattern.shape, (ROWS, _WIDTH + _BEYOND_PX), strict=True)
    )
    index = rows[:, :, None] * pattern.shape[1] + columns[:, None]
    return pattern.flatten().gather(0, index.flatten()).view(index.shape)


def _random_dots(rng: np.random.Generator) -> Tensor:
    """A random dot pattern, as from another projector."""
    dots = scattered_dots(rng, (ROWS, _WIDTH + _BEYOND_PX), rng.uniform(3, 10))
    spots = cv2.GaussianBlur(dots, (0, 0), rng.uniform(0.6, 1.8))
    return torch.from_numpy(spots / spots.mean())
