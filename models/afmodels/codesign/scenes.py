"""Sharp colour scenes, and patches of them."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from afcore.frame import Floats
from afmodels.training.pictures import draw_picture

MID_GREY = 0.18
_LEAST_CONTRAST = 0.08
_MOST_DRAWS = 20


def draw_scenes(rng: np.random.Generator, count: int) -> list[Floats]:
    """Procedural scenes in linear RGB, each (rows, columns, 3)."""
    return [_coloured(draw_picture(rng), rng) for _ in range(count)]


def _coloured(grey: Floats, rng: np.random.Generator) -> Floats:
    """Tint by brightness, so that colour changes at edges as it does on things, and by place."""
    stops = np.log(np.maximum(grey, 1e-3))[..., None]
    by_object = np.sin(stops * rng.uniform(0.5, 3, 3).astype(np.float32) + rng.uniform(0, 7, 3))
    by_place = cv2.resize(rng.normal(0, 0.2, (4, 4, 3)), grey.shape[::-1])
    colours: Floats = grey[..., None] * np.exp(rng.uniform(0, 0.5) * by_object + by_place)
    return colours.astype(np.float32)


def draw_patches(
    scenes: Sequence[Floats], rng: np.random.Generator, count: int, side_px: int
) -> Tensor:
    """Patches with some detail, (count, 3, side, side), exposed within a stop of mid grey."""
    patches = np.stack([_detailed_patch(scenes, rng, side_px) for _ in range(count)])
    brightness = MID_GREY * 2 ** rng.uniform(-1, 0.5, count) / patches.mean(axis=(1, 2, 3))
    patches *= brightness[:, None, None, None].astype(np.float32)
    return torch.from_numpy(patches).permute(0, 3, 1, 2).clamp(max=1).contiguous()


def _detailed_patch(scenes: Sequence[Floats], rng: np.random.Generator, side_px: int) -> Floats:
    """A patch with detail across the split. A blank one cannot show a lens's sharpness or focus."""
    for _ in range(_MOST_DRAWS):
        scene = scenes[int(rng.integers(len(scenes)))]
        top, left = rng.integers(np.subtract(scene.shape[:2], side_px) + 1)
        patch = scene[top : top + side_px, left : left + side_px]
        middle = patch[side_px // 4 : -side_px // 4 : 4, side_px // 4 : -side_px // 4 : 4, 1]
        if np.diff(middle).std() > _LEAST_CONTRAST * middle.mean():
            break
    return np.maximum(patch, np.float32(1e-4))
