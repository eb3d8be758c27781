"""Procedural surfaces and dot patterns to train on."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from afcore.frame import Floats, Pixels
from afcore.imaging.planes import smoothed
from afmodels.training.pictures import SIDE_PX, draw_picture, log_uniform

_SHAPE = (SIDE_PX, SIDE_PX)
_SURFACES_PER_PICTURE = 4
_SOWINGS = 3
_BLACK_BACKDROP_SHARE, _BLACK_THING_SHARE = 0.25, 0.08
_ROUNDED_SHARE, _PLANT_SHARE = 0.4, 0.08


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
    count = int(log_uniform(rng, 6, 90))
    levels = np.sort(rng.uniform(0, 1, count))
    levels[0] -= rng.random() ** 3
    for index, level in enumerate(levels):
        cover = _outline(rng) if index else np.full(_SHAPE, 255, np.uint8)
        x, y, width, height = cv2.boundingRect(cover)
        if not width:
            continue
        box = np.s_[y : y + height, x : x + width]
        own = level + _relief(rng, height, width)
        picture = np.rot90(pictures[int(rng.integers(len(pictures)))], int(rng.integers(4)))
        top, left = (int(rng.integers(SIDE_PX - side + 1)) for side in (height, width))
        texture = picture[top : top + height, left : left + width] ** (1.6 * rng.random())
        is_black = rng.random() < (_BLACK_THING_SHARE if index else _BLACK_BACKDROP_SHARE)
        paint = log_uniform(rng, *((0.002, 0.02) if is_black else (0.02, 0.8))) * texture
        if index and rng.random() < _ROUNDED_SHARE:
            inside = cv2.distanceTransform(np.pad(cover[box], 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
            bulge = np.sqrt(1 - (1 - inside / max(inside.max(), 1)) ** 2)
            own += 0.003 * rng.random() * inside.max() * bulge
            paint *= 1 - rng.random() * (1 - bulge)
        alpha = cover[box] * (own > nearness[box]) / np.float32(255)
        reflectance[box] += alpha * (np.minimum(paint, 1) - reflectance[box])
        nearness[box] = np.where(alpha > 0.5, own, nearness[box])
    shade = cv2.resize(rng.normal(0, 0.7, (8, 8)), _SHAPE, interpolation=cv2.INTER_CUBIC)
    # Less light reaches what lies behind its surroundings.
    recess = smoothed(nearness, log_uniform(rng, 6, 40)) - nearness
    reflectance *= np.exp(np.minimum(shade, 0) - 8 * rng.random() ** 2 * recess.clip(0, 0.4))
    return np.stack([reflectance, (nearness - nearness.min()) / max(np.ptp(nearness), 1)])


def _relief(rng: np.random.Generator, rows: int, columns: int) -> Floats:
    """A tilted and gently bent sheet."""
    y, x = np.ogrid[-rows / 2 : rows / 2, -columns / 2 : columns / 2]
    tilt = rng.normal(0, (0.0025, 0.0015)) * rng.random()
    knots = rng.normal(0, 0.03 * rng.random() ** 2, (2 + rows // 50, 2 + columns // 50))
    bends = cv2.resize(knots, (columns, rows), interpolation=cv2.INTER_CUBIC)
    return np.asarray(tilt[0] * y + tilt[1] * x + bends, np.float32)


def _outline(rng: np.random.Generator) -> Pixels:
    """How much of each pixel a round, a polygon, a box, a rod, a grille or a plant covers."""
    cover = np.zeros(_SHAPE, np.uint8)
    centre, size, kind = rng.uniform(0, SIDE_PX, 2), log_uniform(rng, 20, 260), rng.random()
    angle = rng.uniform(0, 180) if rng.random() < 0.5 else rng.normal(90 * rng.integers(2), 6)
    if rng.random() < _PLANT_SHARE:
        _draw_plant(rng, cover, centre, size)
    elif kind < 0.25:
        oval = (centre.tolist(), (size, size * rng.uniform(0.3, 1)), angle)
        cv2.ellipse(
            cover, oval, 255, cv2.FILLED if kind < 0.2 else int(rng.integers(2, 12)), cv2.LINE_AA
        )
    elif kind < 0.5:
        turns = np.sort(rng.uniform(0, math.tau, rng.integers(4, 14)))
        spokes = size * rng.uniform(0.2, 0.6, len(turns)) * [np.cos(turns), np.sin(turns)]
        cv2.fillPoly(cover, [(centre + spokes.T).astype(np.int32)], 255, cv2.LINE_AA)
    else:
        width = size * rng.uniform(0.3, 1) if kind < 0.75 else log_uniform(rng, 2, 18)
        across = np.array([-math.sin(math.radians(angle)), math.cos(math.radians(angle))])
        pitch = (width + rng.uniform(6, 30)) * across
        for bar in range(rng.integers(2, 7) if kind > 0.9 else 1):
            corners = cv2.boxPoints(((centre + bar * pitch).tolist(), (size, width), angle))
            cv2.fillConvexPoly(cover, corners.astype(np.int32), 255, cv2.LINE_AA)
    return cover


def _draw_plant(rng: np.random.Generator, cover: Pixels, root: Floats, size: float) -> None:
    """Twigs that branch from each other, and leaves at their ends."""
    joints, leaf_px = [root], log_uniform(rng, 4, 24)
    for _ in range(rng.integers(4, 30)):
        start = joints[int(rng.integers(len(joints)))]
        joints.append(end := start + rng.normal(0, size / 6, 2))
        ends = [point.astype(int).tolist() for point in (start, end)]
        cv2.line(cover, ends[0], ends[1], 255, int(rng.integers(1, 6)), cv2.LINE_AA)
        leaf = (end.tolist(), (leaf_px, leaf_px * rng.uniform(0.3, 1)), rng.uniform(0, 180))
        cv2.ellipse(cover, leaf, 255, cv2.FILLED, cv2.LINE_AA)
