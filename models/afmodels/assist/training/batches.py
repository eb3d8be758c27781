"""Rendering training batches through a pattern, with gradients."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from afcore.frame import Floats
from afmodels.assist.tiles import BLOCK_PX, MEAN_BRIGHTNESS
from afmodels.assist.training.optics import expose
from afmodels.assist.training.scenes import scattered_dots
from afmodels.training.pictures import log_uniform
from afsim.assist.formation import INDOOR, OUTDOOR, Lighting
from afsim.assist.geometry import view_surface

ROWS, COLUMNS, REACH_PX = 80, 128, 64

_BEYOND_PX = 16
"""Rendered to the right of a crop, since things there hide parts of it from the right camera."""
_FOREIGN_SHARE, _UNKNOWN_SHARE, _WRONG_SHARE = 0.2, 0.27, 0.02
_UNLIT_SHARE = 0.05
_GRAINY_SHARE, _SHARP_SHARE = 0.06, 0.15
"""Without texture as fine as a pixel, the network would take all such texture for noise."""
_OUT_OF_RANGE_SHARE, _BORDER_SHARE = 0.03, 0.1


class Light(StrEnum):
    """The range of lighting to train for."""

    INDOOR = "indoor"
    OUTDOOR = "outdoor"
    GENERAL = "general"

    def draw(self, rng: np.random.Generator, noise: float) -> Lighting:
        """Light of this kind, with noise around that sigma."""
        outdoors = {Light.INDOOR: 0, Light.OUTDOOR: 1}.get(self, rng.uniform(-0.2, 1.05))
        ambient = INDOOR.ambient + outdoors * (OUTDOOR.ambient - INDOOR.ambient)
        laser = INDOOR.laser * (OUTDOOR.laser / INDOOR.laser) ** outdoors
        a, b, c = (log_uniform(rng, low, 1.5) for low in (0.6, 0.6, 0.3))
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
    shape: tuple[int, int] = (ROWS, COLUMNS),
) -> Batch:
    """One crop for each lighting. Some hide the pattern from the network, or use another one."""
    count, width = len(lightings), REACH_PX + shape[1]
    rendered = shape[0], width + _BEYOND_PX
    chosen = [surfaces[index] for index in rng.integers(len(surfaces), size=count)]
    lots = rng.random(count)
    grainy = (lots > _UNLIT_SHARE / 2) & (lots < _UNLIT_SHARE / 2 + _GRAINY_SHARE)
    drawn = [_draw_views(rng, s, rendered, g) for s, g in zip(chosen, grainy.tolist(), strict=True)]
    views = torch.from_numpy(np.stack(drawn))
    pieces = _pieces(rng, pattern, count, rendered)
    projected = torch.stack(
        [
            _random_dots(rng, rendered) * (lot > _UNLIT_SHARE) if lot < _FOREIGN_SHARE else piece
            for lot, piece in zip(lots.tolist(), pieces, strict=True)
        ]
    )
    noise = torch.from_numpy(rng.standard_normal(views[:, 0].shape, np.float32))
    blur = torch.tensor(~grainy & (rng.random(count) > _SHARP_SHARE)).view(-1, 1, 1, 1)
    pairs = expose(views, projected, torch.tensor(lightings).float(), noise, blur)[..., :width]
    # The mean of the whole picture sets the scale, so a dark crop stays dark.
    whole = torch.tensor(
        [(a + b) * s[0, ::8, ::8].mean() for (a, b, _), s in zip(lightings, chosen, strict=True)]
    )
    means = pairs.detach().mean((1, 2, 3)).lerp(whole.float(), 0.7).view(-1, 1, 1, 1) + 1e-4
    gains = np.exp(rng.normal(0, 0.4, (count, 1, 1, 1)) + rng.normal(0, 0.05, (1, 2, 1, 1)))
    pairs = pairs * (torch.tensor(gains).float() * MEAN_BRIGHTNESS / means)
    # Beyond a picture's sides its edges repeat, as in `tiles.cut`.
    at_left, at_right = rng.random((2, count, 1, 1, 1)) < _BORDER_SHARE
    last = width - 1 - at_right * rng.integers(BLOCK_PX, size=at_right.shape)
    columns = torch.tensor(np.clip(np.arange(width), REACH_PX * at_left, last))
    pairs = pairs.gather(-1, columns.expand(pairs.shape))

    wrong = torch.tensor(lots > 1 - _WRONG_SHARE)[:, None, None]
    known = torch.tensor((lots > _UNKNOWN_SHARE) & trinocular)[:, None, None]
    told = torch.where(wrong, pieces.flip(1), pieces)[..., :width] * known * MEAN_BRIGHTNESS
    truth = views[:, 1, :1].gather(-1, columns[..., REACH_PX:].expand(count, 1, *shape))
    return Batch(torch.cat([pairs, told[:, None]], 1), truth)


def _draw_views(
    rng: np.random.Generator, surface: Floats, shape: tuple[int, int], grainy: bool
) -> Floats:
    surface = np.rot90(surface, int(rng.integers(4)), (1, 2))
    y, x = (rng.integers(n - size + 1) for n, size in zip(surface.shape[1:], shape, strict=True))
    reflectance, nearness = surface[:, y : y + shape[0], x : x + shape[1]]
    if grainy:
        reflectance = reflectance**0.2 * rng.random(shape, np.float32) ** log_uniform(rng, 0.7, 8)
    relief = (nearness - nearness.min()) * log_uniform(rng, 25, 120)
    relief *= min(1, (REACH_PX - 4) / (relief.max() + 1e-6))
    disparity = relief + rng.uniform(0, REACH_PX - 3 - relief.max())
    if rng.random() < _OUT_OF_RANGE_SHARE:
        disparity += REACH_PX / 2
    views = view_surface(reflectance ** rng.uniform(0.7, 1.3), disparity)
    falloff = ((views.disparity + 20) / (disparity.mean() + 20)) ** max(rng.uniform(-2, 2), 0)
    return np.stack(views._replace(lit=views.lit * falloff), dtype=np.float32)


def _pieces(
    rng: np.random.Generator, pattern: Tensor, count: int, shape: tuple[int, int]
) -> Tensor:
    """Crops that fall on every part of the pattern equally often, by wrapping round its edges."""
    rows, columns = (
        torch.tensor((rng.integers(side, size=(count, 1)) + np.arange(size)) % side)
        for side, size in zip(pattern.shape, shape, strict=True)
    )
    index = rows[:, :, None] * pattern.shape[1] + columns[:, None]
    return pattern.flatten().gather(0, index.flatten()).view(index.shape)


def _random_dots(rng: np.random.Generator, shape: tuple[int, int]) -> Tensor:
    """A random dot pattern, as from another projector."""
    dots = scattered_dots(rng, shape, rng.uniform(3, 10))
    spots = cv2.GaussianBlur(dots, (0, 0), rng.uniform(0.6, 1.8))
    return torch.from_numpy(spots / spots.mean())
