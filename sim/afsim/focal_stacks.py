"""Focal stacks with a known all-in-focus picture, as a camera would save them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from afcore.frame import DISPLAY_GAMMA, Floats
from afcore.optics import BlurLayer, Pupil, render_layers
from afsim import textures
from afsim.scene import Layer, Scene


@dataclass(frozen=True, eq=False)
class Surface:
    """Linear grey or RGB light, where 1 clips, at a nearness from 0 to 1."""

    light: Floats
    nearness: float | Floats
    alpha: Floats | None = None


@dataclass(frozen=True, eq=False)
class RenderedStack:
    """Frames from far to near, in 8 bits with a display's gamma."""

    frames: list[NDArray[np.uint8]]
    to_scene: list[NDArray[np.float64]]
    """For each frame, the 2x3 matrix from its pixels to those of the scene."""
    sharp: Floats
    """The scene with no blur or noise, from 0 to 255."""
    nearness: Floats

    def truth(self, frame: int) -> Floats:
        """The all-in-focus picture, as that frame would see it."""
        return _seen(self.sharp, self.to_scene[frame], self.frames[0].shape)

    def edge_band(self, frame: int, reach_px: int = 6, step: float = 0.1) -> NDArray[np.bool_]:
        """The pixels of that frame that lie near a jump in nearness of more than `step`."""
        nearness = _seen(
            self.nearness, self.to_scene[frame], self.frames[0].shape, cv2.INTER_NEAREST
        )
        jumps = cv2.morphologyEx(nearness, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > step
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach_px + 1,) * 2)
        return np.asarray(cv2.dilate(jumps.astype(np.uint8), disc) > 0)


def render_stack(
    surfaces: Sequence[Surface],
    count: int,
    blur_px: float,
    *,
    breathing: float = 0.0,
    shake_px: float = 0.0,
    noise: float = 0.0,
    seed: int = 0,
) -> RenderedStack:
    """`count` frames of surfaces listed from far to near, which hide each other as in a lens.

    `blur_px` is the blur diameter across the whole range of nearness, and `breathing` the growth
    in magnification. Each frame is shifted, and turned at its corners, by about `shake_px`.
    `noise` is in grey levels. Frames are smaller than the scene if they move.
    """
    rng = np.random.default_rng(seed)
    rows, columns = surfaces[0].light.shape[:2]
    margin = math.ceil(5 * shake_px)
    shape = (rows - 2 * margin, columns - 2 * margin)
    frames, to_scene = [], []
    for focus in np.linspace(0, 1, count).tolist():
        zoom = 1 + breathing * focus - min(breathing, 0)
        x, y, turn = rng.normal(0, shake_px, 3).clip(-2 * shake_px, 2 * shake_px)
        centre = ((shape[1] - 1) / 2, (shape[0] - 1) / 2)
        matrix = cv2.getRotationMatrix2D(centre, math.degrees(turn / math.hypot(*centre)), 1 / zoom)
        matrix[:, 2] += (margin + x, margin + y)
        clean = _seen(_encoded(surfaces, focus, blur_px), matrix, shape)
        noisy = clean + noise * rng.standard_normal(clean.shape, np.float32)
        frames.append(np.rint(noisy).clip(0, 255).astype(np.uint8))
        to_scene.append(np.asarray(matrix, np.float64))

    nearness = np.zeros((rows, columns), np.float32)
    for surface in surfaces:
        covered = True if surface.alpha is None else surface.alpha > 0.5
        np.copyto(nearness, surface.nearness, where=covered)
    return RenderedStack(frames, to_scene, _encoded(surfaces, 0, 0), nearness)


def photo_surfaces(photo: NDArray[np.uint8], nearness: Floats, layers: int = 14) -> list[Surface]:
    """An 8-bit photograph cut into layers by its nearness, in any unit; NaN is unknown."""
    far, near = np.nanpercentile(nearness, (1, 99))
    nearness = ((nearness - far) / (near - far)).clip(0, 1).astype(np.float32)
    channels = np.moveaxis(np.atleast_3d(photo / np.float32(255)) ** DISPLAY_GAMMA, 2, 0)
    scenes = [Scene.from_depth(channel, nearness, layers=layers) for channel in channels]

    def joined(parts: tuple[Layer, ...]) -> Surface:
        light = np.dstack([part.picture for part in parts]) * channels.mean(axis=(1, 2))
        return Surface(light.reshape(photo.shape), parts[0].dioptres_at(0), parts[0].alpha)

    return [joined(parts) for parts in zip(*(scene.layers for scene in scenes), strict=True)]


def random_surfaces(seed: int, shape: tuple[int, int] = (256, 320)) -> list[Surface]:
    """Plain and patterned objects, rods and glints in front of a ground, in grey."""
    rng = np.random.default_rng(seed)
    depths = [0.0, *sorted(rng.uniform(0.1, 1, rng.integers(2, 7))), 1.0]
    softness = rng.uniform(0.3, 0.9)
    surfaces = []
    for behind, depth in pairwise([0.0, *depths]):
        nearness: float | Floats = float(depth)
        if rng.random() < 0.4:  # it leans back, as far as the surface behind
            lean = np.linspace(behind if depth else -0.1, depth, shape[0], dtype=np.float32)
            nearness = np.tile(lean[:, None], (1, shape[1]))
        planes = [_paint(rng, shape), *([_outline(rng, shape)] if depth else [])]
        light, *alpha = (
            np.asarray(cv2.GaussianBlur(p, (0, 0), softness), np.float32) for p in planes
        )
        surfaces.append(Surface(light, nearness, *alpha))
    return surfaces


def _paint(rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
    pattern = textures.still_life(rng, shape) ** rng.choice([0.05, 0.3, 1.0, 1.5])
    if rng.random() < 0.35:  # print: marks much darker or lighter than their ground
        marks = np.maximum.reduce([_outline(rng, shape, rods=True) for _ in range(4)])
        pattern *= 1 + marks * rng.choice([-0.95, -0.8, 3.0])
    patchy = np.clip(textures.clouds(rng, shape, 1.0), 0, 1.5) ** 2
    grain = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), rng.uniform(0.5, 1.5))
    light = pattern * np.exp(grain * patchy * rng.choice([0.01, 0.08, 0.3]))
    light = np.minimum(light * rng.uniform(0.12, 0.85) ** DISPLAY_GAMMA, 1)
    if rng.random() < 0.1:
        light += textures.lamps(rng, shape, int(rng.integers(1, 7))) * 10 ** rng.uniform(0, 1.5)
    return np.asarray(light, np.float32)


def _outline(rng: np.random.Generator, shape: tuple[int, int], rods: bool = False) -> Floats:
    fine = np.zeros((3 * shape[0], 3 * shape[1]), np.uint8)
    size = np.array(fine.shape[::-1])
    if rods or rng.random() < 0.3:
        for start, end in (rng.uniform(-0.1, 1.1, (rng.integers(1, 5), 2, 2)) * size).astype(int):
            cv2.line(fine, start.tolist(), end.tolist(), 255, int(rng.integers(5, 50)))
    else:
        angles = np.sort(rng.uniform(0, math.tau, rng.integers(4, 14)))
        radii = rng.uniform(0.15, 0.5) * rng.uniform(0.6, 1.2, len(angles))
        corners = rng.uniform(0.1, 0.9, 2) + (radii * [np.cos(angles), np.sin(angles)]).T
        cv2.fillPoly(fine, [(corners * size).astype(np.int32)], 255)
    alpha = cv2.resize(fine, shape[::-1], interpolation=cv2.INTER_AREA)
    return np.asarray(alpha / np.float32(255), np.float32)


def _encoded(surfaces: Sequence[Surface], focus: float, blur_px: float) -> Floats:
    layers = [BlurLayer(s.light, (s.nearness - focus) * blur_px, s.alpha) for s in surfaces]
    light = render_layers(layers, Pupil(), in_focus_blur=False).mean(axis=0)
    return np.asarray(255 * np.minimum(light, 1) ** (1 / DISPLAY_GAMMA), np.float32)


def _seen(
    plane: Floats, to_scene: NDArray[Any], shape: tuple[int, ...], how: int = cv2.INTER_LANCZOS4
) -> Floats:
    flags = how | cv2.WARP_INVERSE_MAP
    seen = cv2.warpAffine(plane, to_scene, shape[1::-1], None, flags, cv2.BORDER_REFLECT_101)
    return np.asarray(seen)
