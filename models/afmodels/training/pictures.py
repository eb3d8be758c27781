"""Sharp pictures to train on: procedural ones, and pieces of the user's photographs."""

import math
import string
from collections.abc import Sequence

import cv2
import numpy as np

from afcore.frame import Floats
from afsim import textures
from afsim.scene import unit_mean

SIDE_PX = 320
_SHAPE = (SIDE_PX, SIDE_PX)
_PHOTOGRAPH_SHARE = 0.3


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """A random number whose logarithm is uniform."""
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def draw_picture(rng: np.random.Generator, photographs: Sequence[Floats] = ()) -> Floats:
    """A square of linear light with a mean of 1."""
    if photographs and rng.random() < _PHOTOGRAPH_SHARE:
        return _piece(rng, photographs[int(rng.integers(len(photographs)))])
    kind = rng.random()
    if kind < 0.55:
        return _clutter(rng)
    if kind < 0.75:
        return textures.still_life(rng, _SHAPE)
    if kind < 0.85:
        return textures.dead_leaves(rng, _SHAPE, log_uniform(rng, 2, 8))
    if kind < 0.93:
        return textures.clouds(rng, _SHAPE, rng.uniform(0.1, 0.7))
    if kind < 0.96:
        return textures.bands(rng, _SHAPE)
    return textures.stripes(log_uniform(rng, 5, 40), _SHAPE, contrast=rng.uniform(0.2, 0.9))


def _piece(rng: np.random.Generator, photograph: Floats) -> Floats:
    scale = log_uniform(rng, 0.35, 1.2)
    small = cv2.resize(photograph, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    centre = rng.uniform(0.2, 0.8, 2) * small.shape[::-1]
    turn = cv2.getRotationMatrix2D(centre.tolist(), rng.uniform(0, 360) * rng.integers(2), 1)
    turn[:, 2] += SIDE_PX / 2 - centre
    piece = cv2.warpAffine(
        small, turn, _SHAPE, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
    )
    return unit_mean(np.maximum(piece, 1e-3 * photograph.max() + 1e-9))


def _clutter(rng: np.random.Generator) -> Floats:
    """Man-made shapes: boxes, rods, discs, print and grilles, mostly at right angles."""
    fine = np.full((2 * SIDE_PX, 2 * SIDE_PX), 128, np.uint8)
    upright, disorder = rng.normal(0, 12), rng.choice([0.1, 0.4, 1.0])
    count = int(log_uniform(rng, 6, 250))
    for size in np.sort(np.exp(rng.uniform(math.log(14), math.log(600), count)))[::-1].tolist():
        x, y = rng.integers(0, 2 * SIDE_PX, 2).tolist()
        grey, kind = int(rng.integers(20, 256)), rng.random()
        angle = rng.uniform(0, 180) if rng.random() < disorder else upright + 90 * rng.integers(2)
        if kind < 0.2:
            cv2.ellipse(fine, ((x, y), (size, size * rng.uniform(0.3, 1)), angle), grey, cv2.FILLED)
        elif kind < 0.3:
            words = "".join(rng.choice(list(string.ascii_letters), 12))
            scale = min(size / 60, 4)
            cv2.putText(fine, words, (x, y), cv2.FONT_HERSHEY_SIMPLEX, scale, grey, int(1 + scale))
        else:
            thickness = max(size * log_uniform(rng, 0.015, 1), 1)
            bars = int(rng.integers(3, 14)) if kind < 0.4 and thickness < 25 else 1
            pitch = thickness * rng.uniform(1.5, 4) * 1j * np.exp(1j * math.radians(angle))
            for bar in range(bars):
                middle = (x + bar * pitch.real, y + bar * pitch.imag)
                corners = cv2.boxPoints((middle, (size, thickness), angle))
                cv2.fillConvexPoly(fine, corners.astype(np.int32), grey)
    light = np.square(fine, dtype=np.float32)
    things = cv2.resize(light, _SHAPE, interpolation=cv2.INTER_AREA)
    shade = cv2.resize(rng.normal(0, 0.25, (5, 5)), _SHAPE, interpolation=cv2.INTER_CUBIC)
    return unit_mean(
        things * np.exp(shade) * textures.clouds(rng, _SHAPE, log_uniform(rng, 0.01, 0.2))
    )
