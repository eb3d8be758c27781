"""Procedural surfaces and dot patterns to train on."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from afcore.frame import Floats, Pixels
from afmodels.training.pictures import SIDE_PX, draw_picture, log_uniform

_SHAPE = (SIDE_PX, SIDE_PX)
_SURFACES_PER_PICTURE = 4
_SOWINGS = 3


def draw_surfaces(rng: np.random.Generator, count: int) -> list[Floats]:
    """Cluttered scenes, each (2, side, side): reflectance, and nearness from 0 to 1."""
    pictures = [draw_picture(rng) for _ in range(math.ceil(count / _SURFACES_PER_PICTURE))]
    return [_surface(rng, pictures) for _ in range(count)]


def scattered_dots(rng: np.random.Generator, shape: tuple[int, int], spacing: float) -> Floats:
    """Ones among zeros, at random but never within `spacing` samples of each other."""
    offsets = np.arange(-int(spacing), int(spacing) + 1)
    disc = (np.hypot(offsets[:, None], offsets) <= spacing).astype(np.uint8)
    dots = np.zeros(shape, np.float32)
    for _ in range(_SOWINGS):
        lots = rng.random(shape, np.float32) * (cv2.dilate(dots, disc) == 0)
        dots += (lots > 0) & (lots == cv2.dilate(lots, disc))
    return dots


def _surface(rng: np.random.Generator, pictures: Sequence[Floats]) -> Floats:
    reflectance, nearness = np.zeros(_SHAPE, np.float32), np.full(_SHAPE, -np.inf, np.float32)
    count = int(log_uniform(rng, 6, 70))
    for index, level in enumerate(np.sort(rng.uniform(0, 1, count))):
        cover = _outline(rng) if index else np.full(_SHAPE, 255, np.uint8)
        x, y, width, height = cv2.boundingRect(cover)
        if not width:
            continue
        box = np.s_[y : y + height, x : x + width]
        own = level + _relief(rng, height, width)
        alpha = cover[box] * (own > nearness[box]) / np.float32(255)
        picture = np.rot90(pictures[int(rng.integers(len(pictures)))], int(rng.integers(4)))
        paint = log_uniform(rng, 0.015, 0.7) * picture[:height, :width] ** (1.6 * rng.random())
        reflectance[box] += alpha * (np.minimum(paint, 1) - reflectance[box])
        nearness[box] = np.where(alpha > 0.5, own, nearness[box])
    shade = cv2.resize(rng.normal(0, 0.7, (8, 8)), _SHAPE, interpolation=cv2.INTER_CUBIC)
    reflectance *= np.exp(np.minimum(shade, 0))
    return np.stack([reflectance, (nearness - nearness.min()) / max(np.ptp(nearness), 1)])


def _relief(rng: np.random.Generator, rows: int, columns: int) -> Floats:
    """A tilted and gently bent sheet."""
    y, x = np.ogrid[-rows / 2 : rows / 2, -columns / 2 : columns / 2]
    tilt = rng.normal(0, (0.0025, 0.0015)) * rng.random()
    knots = rng.normal(0, 0.03 * rng.random() ** 2, (2 + rows // 50, 2 + columns // 50))
    bends = cv2.resize(knots, (columns, rows), interpolation=cv2.INTER_CUBIC)
    return np.asarray(tilt[0] * y + tilt[1] * x + bends, np.float32)


def _outline(rng: np.random.Generator) -> Pixels:
    """How much of each pixel a round, a polygon, a box, a rod or a grille covers, up to 255."""
    cover = np.zeros(_SHAPE, np.uint8)
    centre, size, kind = rng.uniform(0, SIDE_PX, 2), log_uniform(rng, 20, 260), rng.random()
    angle = rng.uniform(0, 180) if rng.random() < 0.5 else rng.normal(90 * rng.integers(2), 6)
    if kind < 0.25:
        oval = (centre.tolist(), (size, size * rng.uniform(0.3, 1)), angle)
        cv2.ellipse(cover, oval, 255, cv2.FILLED if kind < 0.21 else 6, cv2.LINE_AA)
    elif kind < 0.5:
        turns = np.sort(rng.uniform(0, math.tau, rng.integers(4, 14)))
        spokes = size * rng.uniform(0.2, 0.6, len(turns)) * [np.cos(turns), np.sin(turns)]
        cv2.fillPoly(cover, [(centre + spokes.T).astype(np.int32)], 255, cv2.LINE_AA)
    else:
        width = size * rng.uniform(0.3, 1) if kind < 0.75 else log_uniform(rng, 2, 18)
        across = np.array([-math.sin(math.radians(angle)), math.cos(math.radians(angle))])
        pitch = (width + rng.uniform(6, 30)) * across
        for bar in range(rng.integers(2, 6) if kind > 0.93 else 1):
            corners = cv2.boxPoints(((centre + bar * pitch).tolist(), (size, width), angle))
            cv2.fillConvexPoly(cover, corners.astype(np.int32), 255, cv2.LINE_AA)
    return cover
