"""Simulated clips with shake, moving layers and a moving lens, as the network is given them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from afcore.frame import Floats
from afcore.imaging.deblurring.noise import Noise
from afcore.imaging.video.history import Mean
from afcore.imaging.video.shot import Shot
from afcore.optics import BlurLayer, render_layers
from afmodels.pair.inference import CELL_PX, as_cells, normalised
from afmodels.pair.training.scenes import draw_layers, draw_lens
from afmodels.training.pictures import draw_picture, log_uniform
from afmodels.video.inference import history_cells

SIDE_PX = 128
FRAMES = 8

_MOST_BLUR_PX = 36.0
_READ_NOISE_E = 2.5
_CLIPS_PER_PICTURE = 3


class Clip(NamedTuple):
    """Each array has a first axis of frames."""

    features: Floats
    history: Floats
    unit: Floats
    plain: Floats
    """The mean of the accumulated views."""
    sharp: Floats
    flow: Floats
    """(2, rows, columns) of cells: the way back to the frame before, as x and y in pixels."""


def simulate_clips(seed: int, count: int) -> Iterator[Clip]:
    """A new scene and camera for each. The same seed gives the same clips."""
    rng = np.random.default_rng(seed)
    pictures = [draw_picture(rng) for _ in range(count // _CLIPS_PER_PICTURE + 1)]
    for _ in range(count):
        shot, rows = None, []
        for views, sharp in _film(rng, pictures):
            frame, noise = Mean.of(np.dstack(list(views))), Noise.of(views[0], views[1])
            shot = shot.followed_by(frame, noise) if shot else Shot.of(frame, noise)
            rows.append(_seen(shot, sharp))
        yield Clip(*(np.array(column, np.float16) for column in zip(*rows, strict=True)))


def _film(rng: np.random.Generator, pictures: list[Floats]) -> Iterator[tuple[Floats, Floats]]:
    """Each frame's noisy views and its sharp picture, with a mean near 1."""
    lens, layers = draw_lens(rng, leak=0), draw_layers(rng, pictures, _MOST_BLUR_PX)
    electrons, sign = log_uniform(rng, 40, 2000), int(rng.choice([-1, 1]))
    shake_px = rng.choice([0, 1, 2.5])
    lens_px = rng.uniform(-1, 1) * (rng.random() < 0.35)
    speeds = rng.normal(0, 3, (len(layers), 2)) * (rng.random((len(layers), 1)) < 0.4)
    speeds[0], exposure, shape = 0, 0.0, (SIDE_PX, SIDE_PX)
    for number, shake in enumerate(rng.normal(0, shake_px, (FRAMES, 2)), -FRAMES // 2):
        moved = [
            _moved(layer, shake + number * speed, number * lens_px)
            for layer, speed in zip(layers, speeds, strict=True)
        ]
        views = render_layers(moved, lens, shape)[::sign]
        sharp = render_layers([replace(layer, blur_px=0.0) for layer in moved], lens, shape)[0]
        exposure = exposure or 1 / float(views.mean())
        counts = rng.poisson(views * (exposure * electrons))
        noisy = counts + rng.normal(0, _READ_NOISE_E, views.shape)
        yield (noisy / electrons).astype(np.float32), sharp * exposure


def _moved(layer: BlurLayer, shift_px: Floats, blur_px: float) -> BlurLayer:
    def shifted(plane: Floats, how: int) -> Floats:
        matrix = np.column_stack([np.eye(2), shift_px])
        moved = cv2.warpAffine(plane, matrix, plane.shape[::-1], None, how, cv2.BORDER_REFLECT)
        return np.asarray(moved)

    alpha = None if layer.alpha is None else shifted(layer.alpha, cv2.INTER_LINEAR)
    return BlurLayer(shifted(layer.light, cv2.INTER_CUBIC), layer.blur_px + blur_px, alpha)


def _seen(shot: Shot, sharp: Floats) -> Clip:
    mean = shot.mean()
    left, right = mean.views()
    pixels, cells, unit = normalised(left, right, float(mean.light.mean()))
    flow = np.zeros((2, *cells.shape[1:]), np.float32)
    if shot.motion:
        places = shot.motion.reduced(CELL_PX).places.transpose(2, 0, 1)
        flow = (places - np.indices(cells.shape[1:])[::-1]) * CELL_PX
    features = np.concatenate([as_cells(pixels), cells])
    return Clip(
        features, history_cells(mean.frames, shot.kept), unit, (left + right) / 2, sharp, flow
    )
