"""Layered scenes through the simulator's optics and sensor, with their disparity and sharp view."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from afcore.frame import DISPLAY_GAMMA, Floats
from afcore.imaging.planes import shrunk
from afcore.optics import BlurLayer, render_layers
from afcore.optics.pupil import kernel_radius
from afmodels.defocus.training.simulated import (
    UnevenPupil,
    developed,
    draw_cover,
    draw_light,
    draw_sensor,
)
from afmodels.pair.inference import CELL_PX, normalised
from afmodels.training.pictures import draw_picture, log_uniform
from afsim.sensor import Sensor

SIDE_PX = 160
BLUR_NODES = 6

_MARGIN_PX = 28
_DRAWN = (SIDE_PX + 2 * _MARGIN_PX, SIDE_PX + 2 * _MARGIN_PX)
_MOST_BLUR_PX = 52.0
_FILLED_SHARE = 0.8  # of the nominal blur, which leaves room to centre and soften a kernel
_SCENES_PER_PICTURE = 10


class Example(NamedTuple):
    """One exposure. `pixels`, `cells` and `unit` are the network's `Inputs`."""

    pixels: Floats
    cells: Floats
    unit: Floats
    views: Floats
    sharp: Floats
    disparity: Floats
    """For each cell."""
    nodes: Floats
    """Evenly spaced disparities that span the scene's."""
    kernels: list[Floats]
    """The left and right kernels at each node."""


@dataclass(frozen=True, kw_only=True)
class _Lens(UnevenPupil):
    """Kernels softened by aberrations and crosstalk. They are centred, as a common shift cannot be
    seen in a picture.
    """

    rim_share: float = 0.0
    leak: float = 0.0

    def kernels(self, blur_px: float, *, in_focus_blur: bool = True) -> Floats:
        kernels = super().kernels(_FILLED_SHARE * blur_px)
        spare = kernel_radius(blur_px) - kernels.shape[-1] // 2
        kernels = np.pad(kernels, [(0, 0), (spare, spare), (spare, spare)])
        side, total = kernels.shape[-1], kernels.sum(axis=0) / 2
        x, y = (side // 2 - total.sum(axis=axis) @ np.arange(side) for axis in (0, 1))
        moved = cv2.warpAffine(
            np.dstack(list(kernels)), np.array([[1, 0, x], [0, 1, y]]), total.shape
        )
        sigma = 0.1 + self.rim_share * abs(blur_px)
        kernels = np.asarray(cv2.GaussianBlur(moved, (0, 0), sigma), np.float32).transpose(2, 0, 1)
        kernels = kernels / kernels.sum(axis=(1, 2), keepdims=True)
        return np.asarray(kernels + np.float32(self.leak) * (kernels[::-1] - kernels))


def simulate_pairs(seed: int, count: int) -> Iterator[Example]:
    """A new scene and camera for each. The same seed gives the same examples."""
    rng = np.random.default_rng(seed)
    pictures = [draw_picture(rng) for _ in range(math.ceil(count / _SCENES_PER_PICTURE))]
    sensors = [draw_sensor(rng, (SIDE_PX, SIDE_PX)) for _ in range(16)]
    for _ in range(count):
        yield _expose(rng, pictures, sensors[rng.integers(len(sensors))])


def _expose(rng: np.random.Generator, pictures: list[Floats], sensor: Sensor) -> Example:
    processed = rng.random() < 0.25
    lens = draw_lens(rng, leak=rng.uniform(0, 0.35) if rng.random() < 0.1 + processed / 2 else 0)
    layers = draw_layers(rng, pictures, _MOST_BLUR_PX * (0.35 if processed else 1))
    views = render_layers(layers, lens, (SIDE_PX, SIDE_PX))
    in_focus = [BlurLayer(layer.light, 0.0, layer.alpha) for layer in layers]
    sharp = render_layers(in_focus, lens, (SIDE_PX, SIDE_PX))[0]
    drawn = np.zeros(_DRAWN, np.float32)
    for layer in layers:
        np.copyto(drawn, layer.blur_px, where=True if layer.alpha is None else layer.alpha > 0.5)
    blur = drawn[_MARGIN_PX:-_MARGIN_PX, _MARGIN_PX:-_MARGIN_PX]

    seen, sharp = _captured(rng, views, sharp, sensor, processed)
    sign = int(rng.choice([-1, 1]))  # which side is near differs between cameras
    seen = seen[::sign]
    share = sign * lens.split_near(20.0)
    blurs = np.linspace(blur.min() - 2, blur.max() + 2, BLUR_NODES)
    inputs = normalised(seen[0], seen[1], float(seen.mean()))
    pixels, cells, unit, seen, sharp = (p.astype(np.float16) for p in (*inputs, seen, sharp))
    return Example(
        *(pixels, cells, unit, seen, sharp),
        shrunk(blur, CELL_PX) * np.float32(share),
        (blurs * share).astype(np.float32),
        [lens.kernels(node)[::sign].copy() for node in blurs.tolist()],
    )


def _captured(
    rng: np.random.Generator, views: Floats, sharp: Floats, sensor: Sensor, processed: bool
) -> tuple[Floats, Floats]:
    """The views as a pair would linearise them, and the sharp picture in the same tones."""
    usual_e = log_uniform(rng, 60, 5000) * (5 if processed else 1)
    electrons = usual_e / float(np.median(views))
    gain = sensor.spec.full_well_e / usual_e * log_uniform(rng, 0.04, 0.4)
    if rng.random() < 0.4:  # the halves of a pixel share a microlens, and so part of their pattern
        views = views * (1 + rng.uniform(0, 0.012) * rng.standard_normal(sharp.shape, np.float32))
    raw = sensor.read(views * np.float32(electrons), 16_000, gain)
    sharp = sharp * (electrons * sensor.dn_per_electron(gain)) + sensor.black_level
    planes = [*raw, np.minimum(sharp, sensor.white_level)]
    if processed:
        isp = rng.integers(2**32)
        toned = np.stack([developed(plane, np.random.default_rng(isp)) for plane in planes])
        light = (toned / np.float32(255)) ** DISPLAY_GAMMA
    else:
        light = np.stack(planes).astype(np.float32) - np.float32(sensor.black_level)
    light /= light.mean() + 1e-6
    return light[:2], light[2]


def draw_lens(rng: np.random.Generator, leak: float) -> _Lens:
    """Any lens, anywhere in its field. `leak` is the crosstalk between the views."""
    off_axis = rng.uniform(0, 1)
    x, y, tilt_x, tilt_y, drift = (off_axis * rng.uniform(-1, 1, 5)).tolist()
    softness = log_uniform(rng, 0.45, 1.3) if rng.random() < 0.8 else log_uniform(rng, 0.1, 3)
    return _Lens(
        softness=softness,
        dip=rng.uniform(-0.3, 0.8),
        split_at=drift * min(0.35 + softness, 1.9),
        clipped_by=(0.3 * x, 0.3 * y),
        tilt=(0.6 * tilt_x, 1.2 * tilt_y),
        squash=1 - off_axis * rng.uniform(0, 0.25),
        squash_angle=rng.uniform(0, math.pi),
        rim_share=rng.uniform(0, 0.05),
        leak=leak,
    )


def draw_layers(rng: np.random.Generator, pictures: list[Floats], most: float) -> list[BlurLayer]:
    """One to three, from far to near, with blurs of up to `most` pixels."""
    count = int(rng.choice([1, 2, 3], p=[0.25, 0.5, 0.25]))
    blurs = np.sort(rng.uniform(-most, most, count) * rng.choice([0.25, 0.7, 1.0, 1.0, 1.0]))
    if rng.random() < 0.4:  # depths that are close together
        blurs = blurs[0] + (blurs - blurs[0]) * rng.uniform(0.1, 0.5)
    layers: list[BlurLayer] = []
    aberration_px = log_uniform(rng, 0.2, 0.9)
    for blur in blurs.tolist():
        light = draw_light(rng, pictures, _DRAWN) * np.float32(log_uniform(rng, 0.4, 2))
        light = np.asarray(cv2.GaussianBlur(light, (0, 0), aberration_px))
        slant: float | Floats = 0.0
        if rng.random() < 0.3:
            across, along = rng.normal(0, 0.7 + 0.06 * abs(blur), 2).astype(np.float32)
            ramp = np.linspace(-1, 1, _DRAWN[0], dtype=np.float32)
            slant = across * ramp[:, None] + along * ramp
        layers.append(BlurLayer(light, blur + slant, draw_cover(rng, _DRAWN) if layers else None))
    return layers
