"""Procedural pictures: linear float32 with a mean of 1, the same for the same seed."""

import math

import cv2
import numpy as np

from afcore.frame import Floats
from afsim.scene import unit_mean

SHAPE = (240, 304)
"""Enough for the default frame and its widest blur."""

Seed = int | np.random.Generator


def clouds(seed: Seed = 0, shape: tuple[int, int] = SHAPE, contrast: float = 0.4) -> Floats:
    """Noise with the 1/f spectrum of natural scenes, and no edges."""
    noise = np.random.default_rng(seed).standard_normal(shape)
    frequency = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1]))
    field = np.fft.irfft2(np.fft.rfft2(noise) / np.maximum(frequency, 1 / max(shape)), shape)
    return unit_mean(np.exp(contrast * field / field.std()))


def dead_leaves(seed: Seed = 0, shape: tuple[int, int] = SHAPE, smallest_px: float = 3.0) -> Floats:
    """Overlapping discs of all sizes: natural statistics, with edges in every direction."""
    rng = np.random.default_rng(seed)
    count = math.ceil(shape[0] * shape[1] / (8 * smallest_px**2))
    radii = (1 / rng.uniform((20 * smallest_px) ** -2, smallest_px**-2, count)) ** 0.5
    discs = np.column_stack([rng.uniform(0, 1, (count, 2)) * shape[::-1], radii])
    fine = np.full((2 * shape[0], 2 * shape[1]), 0.55, np.float32)
    greys = rng.uniform(0.1, 1, count).tolist()
    for (x, y, radius), grey in zip(np.rint(2 * discs).astype(int).tolist(), greys, strict=True):
        cv2.circle(fine, (x, y), radius, grey, cv2.FILLED)
    return unit_mean(cv2.resize(fine, shape[::-1], interpolation=cv2.INTER_AREA))


def still_life(seed: Seed = 0, shape: tuple[int, int] = SHAPE) -> Floats:
    """Like a crop of a photograph: a few shaded, faintly grained objects, busy or sparse."""
    rng = np.random.default_rng(seed)
    objects = dead_leaves(rng, shape, smallest_px=math.exp(rng.uniform(1, 3.2)))
    picture = objects ** rng.uniform(0.3, 1.3) * clouds(rng, shape, rng.uniform(0.03, 0.2))
    return unit_mean(cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.3, 0.8)))


def stripes(
    period_px: float, shape: tuple[int, int] = SHAPE, phase: float = 0.0, contrast: float = 0.6
) -> Floats:
    """Upright bars of one period, like a fence. `phase` is in periods."""
    x = (np.arange(8 * shape[1]) + 0.5) / 8
    bars = np.sign(np.sin(math.tau * (x / period_px + phase))).reshape(-1, 8).mean(axis=1)
    return unit_mean(np.tile(1 + contrast * bars, (shape[0], 1)))


def bands(seed: Seed = 0, shape: tuple[int, int] = SHAPE) -> Floats:
    """Level bands of random height, like shelves: no phase for a horizontal split."""
    rng = np.random.default_rng(seed)
    rows = np.repeat(rng.uniform(0.2, 1, shape[0]), rng.geometric(1 / 12, shape[0]))[: shape[0]]
    return unit_mean(np.tile(rows[:, None], (1, shape[1])))


def lamps(seed: Seed = 0, shape: tuple[int, int] = SHAPE, count: int = 6) -> Floats:
    """Small lights on black, each with a peak of up to 1. Scale them up and add them to a scene."""
    rng = np.random.default_rng(seed)
    y, x = np.ogrid[: shape[0], : shape[1]]
    picture = np.zeros(shape, np.float32)
    for _ in range(count):
        row, column = rng.uniform(0.2, 0.8, 2) * shape
        inside = rng.uniform(1.5, 4) - np.hypot(y - row, x - column)
        picture += rng.uniform(0.3, 1) * np.clip(inside + 0.5, 0, 1)
    return picture


def blob(seed: Seed = 0, shape: tuple[int, int] = SHAPE, radius_px: float = 50.0) -> Floats:
    """An alpha mask: one rounded, irregular object in the middle."""
    rng = np.random.default_rng(seed)
    y, x = np.ogrid[: shape[0], : shape[1]]
    place = (x - shape[1] / 2) + 1j * (y - shape[0] / 2)
    lobes = sum(0.2 / n * np.cos(n * np.angle(place) + rng.uniform(0, math.tau)) for n in (2, 3, 5))
    alpha: Floats = np.clip(radius_px * (1 + lobes) - np.abs(place) + 0.5, 0, 1).astype(np.float32)
    return alpha
