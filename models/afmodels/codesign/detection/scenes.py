"""Scenes with labelled objects, and patches of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from afcore.frame import Floats
from afmodels.codesign.imaging import PSF_SIDE_PX

PICTURE_PX = 64
"""The side of the pictures that a detector sees."""
BORDER_PX = 4
MARGIN_PX = BORDER_PX + PSF_SIDE_PX // 2
"""How much more of the scene the ISP and the PSF need on each side."""
PATCH_PX = PICTURE_PX + 2 * MARGIN_PX

CENTRE, SIZE, CLASS, STATE, SCENE = slice(0, 2), slice(2, 4), 4, 5, 6
"""An object's columns. x and y are in pixels from the picture's corner."""
ABSENT, IGNORED, COUNTED = 0, 1, 2
"""States. Finding an ignored object is no false alarm, and not finding it is no miss."""

_EDGE_PX = 4  # an object whose centre is nearer to the picture's edge is ignored
_AIMED_SHARE = 0.75
_EXPOSURE_STOPS = 0.5


class Scene(NamedTuple):
    """A sharp picture and its labels."""

    light: Floats
    """Linear RGB (rows, columns, 3), at least `PATCH_PX` each way. float16 halves the memory."""
    objects: Floats
    """A row for each: centre, size, class and state."""


def draw_patches(
    scenes: Sequence[Scene], which: Sequence[int], rng: np.random.Generator
) -> tuple[Tensor, list[Floats]]:
    """A patch (3, side, side) of each scene in `which`, and the objects in its picture."""
    patches, objects = zip(*(_patch(scenes[number], rng) for number in which), strict=True)
    exposures = 2 ** rng.uniform(-_EXPOSURE_STOPS, _EXPOSURE_STOPS, (len(which), 1, 1, 1))
    light = torch.from_numpy(np.stack(patches)).float() * torch.from_numpy(exposures).float()
    return light.permute(0, 3, 1, 2).contiguous(), list(objects)


def object_table(objects: Sequence[Floats], which: Sequence[int]) -> Tensor:
    """Objects (patch, row, column), filled up with absent ones. Each row names its scene."""
    table = np.zeros((len(objects), max(1, *map(len, objects)), SCENE + 1), np.float32)
    table[..., SCENE] = np.reshape(which, (-1, 1))
    for rows, given in zip(table, objects, strict=True):
        rows[: len(given), :SCENE] = given
    return torch.from_numpy(table)


def _patch(scene: Scene, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Most patches are aimed at an object, as a large picture may have very few."""
    most = np.subtract(scene.light.shape[1::-1], PATCH_PX)
    corner = rng.integers(most + 1)
    if len(scene.objects) and rng.random() < _AIMED_SHARE:
        aim = scene.objects[rng.integers(len(scene.objects)), CENTRE]
        place = rng.uniform(_EDGE_PX + 1, PICTURE_PX - _EDGE_PX - 1, 2)
        corner = np.clip(aim - place - MARGIN_PX, 0, most).astype(int)
    objects = scene.objects.copy()
    objects[:, CENTRE] -= corner + MARGIN_PX
    outside_px = np.abs(objects[:, CENTRE] - PICTURE_PX / 2) - PICTURE_PX / 2
    objects[outside_px.max(axis=1) > -_EDGE_PX, STATE] = IGNORED
    seen = (outside_px < objects[:, SIZE] / 2 + _EDGE_PX).all(axis=1)
    left, top = corner
    return scene.light[top : top + PATCH_PX, left : left + PATCH_PX], objects[seen]
