"""Examples from the simulator's optics and sensor, with a new camera for every exposure."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from afcore.frame import Floats, Pixels
from afcore.optics import BlurLayer, Pupil, kernel_margin, render_layers
from afcore.profile import CameraProfile
from afmodels.defocus.spectra import Box, measure_spectra
from afmodels.defocus.training.examples import Examples
from afmodels.defocus.training.traced import through_traced_lens
from afmodels.training.pictures import SIDE_PX, draw_picture, log_uniform
from afsim import textures
from afsim.sensor import Sensor
from afsim.spec import SensorSpec

_MOST_BLUR_PX = 78.0
_SHAPES = ((128, 128), (160, 224), (96, 96))
_SHAPE_SHARES = (0.7, 0.2, 0.1)
_EXPOSURES_PER_PICTURE = 30
_BLACK, _WHITE = 256.0, 4095.0


@dataclass(frozen=True, kw_only=True)
class UnevenPupil(Pupil):
    """Off axis a pupil is squashed, and coma makes one rim brighter than the other."""

    tilt: tuple[float, float] = (0.0, 0.0)
    squash: float = 1.0
    squash_angle: float = 0.0

    def kernels(self, blur_px: float, *, in_focus_blur: bool = True) -> Floats:
        kernels = super().kernels(blur_px, in_focus_blur=in_focus_blur)
        side = kernels.shape[-1]
        if self.squash < 1:
            axis = np.array([math.cos(self.squash_angle), math.sin(self.squash_angle)])
            linear = np.eye(2) - (1 - self.squash) * np.outer(axis, axis)
            affine = np.column_stack([linear, side // 2 * (1 - linear.sum(axis=1))])
            kernels = np.stack([cv2.warpAffine(one, affine, (side, side)) for one in kernels])
        ramp = np.linspace(-1, 1, side, dtype=np.float32)
        kernels = kernels * np.exp(self.tilt[0] * ramp + self.tilt[1] * ramp[:, None])
        uneven: Floats = kernels / kernels.sum(axis=(1, 2), keepdims=True)
        return uneven

    def split_near(self, blur_px: float) -> float:
        """Disparity per pixel of blur, from the kernels themselves."""
        blur_px = math.copysign(max(abs(blur_px), 4), blur_px)
        profiles = self.kernels(blur_px).sum(axis=1)
        return float((profiles[1] - profiles[0]) @ np.arange(profiles.shape[1])) / blur_px


def simulate_examples(
    seed: Sequence[int],
    exposures: int,
    photographs: Sequence[Floats] = (),
    lens: CameraProfile | None = None,
) -> Examples:
    """A few tiles from each of so many exposures. The same seed gives the same examples."""
    rng = np.random.default_rng(seed)
    count = math.ceil(exposures / _EXPOSURES_PER_PICTURE)
    pictures = [draw_picture(rng, photographs) for _ in range(count)]
    sensors = {shape: [draw_sensor(rng, shape) for _ in range(8)] for shape in _SHAPES}
    parts = []
    for _ in range(exposures):
        shape = _SHAPES[rng.choice(len(_SHAPES), p=_SHAPE_SHARES)]
        parts.append(_expose(rng, pictures, sensors[shape][rng.integers(8)], shape, lens))
    return Examples.joined(parts)


def draw_sensor(rng: np.random.Generator, shape: tuple[int, int], views: int = 2) -> Sensor:
    spec = SensorSpec(
        read_noise_e=log_uniform(rng, 0.8, 4),
        gain_spread=rng.uniform(0, 0.01),
        hot_pixel_share=rng.choice([0, 1e-4, 5e-4]),
        full_well_e=log_uniform(rng, 4000, 20000),
    )
    return Sensor(spec, (views, *shape), (_BLACK, _WHITE), rng)


def _expose(
    rng: np.random.Generator,
    pictures: list[Floats],
    sensor: Sensor,
    shape: tuple[int, int],
    lens: CameraProfile | None,
) -> Examples:
    # Processed pictures mostly come shrunk from large cameras: less blur, and a weaker split.
    processed = rng.random() < 0.22
    shrunk = processed and rng.random() < 0.6
    scale = 0.3 if shrunk else 1.0
    blur = other = scale * _draw_blur(rng)
    two_depths = rng.random() < (0.5 if shrunk else 0.25)
    if two_depths:
        other = min(blur + scale * log_uniform(rng, 1.5, 30), _MOST_BLUR_PX)
    slant = 0 if two_depths or rng.random() > 0.15 else rng.uniform(0, 0.7 + 0.1 * abs(blur))
    margin = kernel_margin(max(abs(blur), abs(other)) + slant)
    padded = (shape[0] + 2 * margin, shape[1] + 2 * margin)
    ground = np.full(padded, blur, np.float32)
    if slant:
        axis = rng.integers(2)
        ground += np.expand_dims(np.linspace(-slant, slant, padded[axis]), 1 - axis)
    layers = [BlurLayer(draw_light(rng, pictures, padded), ground if slant else blur)]
    cover = np.zeros(padded, np.float32)
    if two_depths:
        cover = draw_cover(rng, padded)
        layers.append(BlurLayer(draw_light(rng, pictures, padded), other, cover))
    leak = rng.uniform(0, 0.37) if rng.random() < (0.7 if shrunk else 0.12) else 0.0
    if lens:
        views, size, split = through_traced_lens(rng, layers, shape, lens)
    else:
        views, size, split = _through_lens(rng, layers, shape, leak)
    # Which view is called left, and so which sign is near, differs between cameras.
    sign = rng.choice([-1, 1])
    raw, black, clip = _through_sensor(rng, views[::sign], sensor, processed)

    tiles, seen = _draw_tiles(rng, shape), np.s_[margin:, margin:]
    truth = [
        (
            sign / size * ground[seen][t].mean(),
            sign / size * other,
            cover[seen][t].mean(),
            split * size,
        )
        for t in tiles
    ]
    return Examples(*measure_spectra(list(raw), tiles, black, clip), np.array(truth))


def _draw_blur(rng: np.random.Generator) -> float:
    """The blur for a random lens and subject, weighted toward focus, where a search ends."""
    kind = rng.random()
    if kind < 0.25:
        return float(np.clip(rng.laplace(0, 2.5), -20, 20))
    reach = 60 if kind < 0.85 else _MOST_BLUR_PX
    return rng.triangular(-reach, 0, reach) if kind < 0.7 else rng.uniform(-reach, reach)


def _crop(rng: np.random.Generator, picture: Floats, shape: tuple[int, int]) -> Floats:
    picture = (picture.T if rng.random() < 0.4 else picture)[:, :: rng.choice([-1, 1])]
    top, left = (rng.integers(SIDE_PX - side + 1) for side in shape)
    return picture[top : top + shape[0], left : left + shape[1]]


@lru_cache(maxsize=16)
def _lamps(seed: int) -> Floats:
    return textures.lamps(seed, (SIDE_PX, SIDE_PX), count=3 + seed)


def draw_light(rng: np.random.Generator, pictures: list[Floats], shape: tuple[int, int]) -> Floats:
    first, second = (_crop(rng, pictures[n], shape) for n in rng.integers(len(pictures), size=2))
    light = (
        first * (second + np.float32(log_uniform(rng, 0.3, 30))) if rng.random() < 0.3 else first
    )
    light = light / light.mean()
    kind = rng.random()
    if kind < 0.025:
        return np.ones(shape, np.float32)
    if kind < 0.25:
        contrast = np.float32(log_uniform(rng, 0.05, 1))
        light = 1 - contrast + contrast * light
    if rng.random() < 0.07:
        lamps = _crop(rng, _lamps(int(rng.integers(16))), shape)
        light = light + np.float32(log_uniform(rng, 5, 10_000)) * lamps
    return np.asarray(light)


def draw_cover(rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
    """The mask of a foreground object."""
    knots = rng.standard_normal(rng.integers(2, 6, 2), np.float32)
    field = cv2.resize(knots, shape[::-1], interpolation=cv2.INTER_CUBIC)
    return np.asarray(np.clip(field * 60 + 0.5, 0, 1), np.float32)


def _through_lens(
    rng: np.random.Generator, layers: list[BlurLayer], shape: tuple[int, int], leak: float
) -> tuple[Floats, float, float]:
    """The views, their blur over what the lens's data sheet says, and their disparity per blur."""
    off_axis = rng.uniform(0.3, 1) if rng.random() < 0.65 else 0.0
    squash = 1 - off_axis * rng.uniform(0, 0.3)
    size = math.exp(rng.normal(0, 0.02 + 0.14 * off_axis)) / math.sqrt(squash)
    x, y, tilt_x, tilt_y, drift = (off_axis * rng.uniform(-1, 1, 5)).tolist()
    softness = log_uniform(rng, 0.45, 1.4) if rng.random() < 0.7 else log_uniform(rng, 0.03, 4)
    pupil = UnevenPupil(
        softness=softness,
        dip=rng.uniform(-0.8, 0.9) if rng.random() < 0.6 else 0.0,
        split_at=min(max(1.5 * drift, -1), 1) * min(0.35 + 1.3 * softness, 1.9),
        clipped_by=(0.3 * x, 0.3 * y),
        tilt=(0.6 * tilt_x, 1.2 * tilt_y),
        squash=squash,
        squash_angle=rng.uniform(0, math.pi),
    )
    views = render_layers(layers, pupil, shape, in_focus_blur=rng.random() < 0.85)
    if rng.random() < 0.55:
        # Aberrations soften the picture in focus, and the rim of a large blur.
        least = min(abs(float(np.mean(layer.blur_px))) for layer in layers)
        sigma = math.hypot(log_uniform(rng, 0.3, 1.4), max(rng.uniform(-0.03, 0.09), 0) * least)
        views = np.stack([cv2.GaussianBlur(view, (0, 0), sigma) for view in views])
    views += np.float32(leak) * (views[::-1] - views)

    across, along = (np.arange(side, dtype=np.float32) / 100 - side / 200 for side in shape)
    fall_x, fall_y, ratio, ratio_x, ratio_y = rng.normal(
        0, [0.04, 0.04, 0.08, 0.02, 0.006]
    ).tolist()
    for view, side in zip(views, (1, -1), strict=True):
        view *= np.exp(side * ratio + (fall_x + side * ratio_x) * along)
        view *= np.exp((fall_y + side * ratio_y) * across)[:, None]
    return views, size, pupil.split_near(float(np.mean(layers[0].blur_px))) * (1 - 2 * leak)


def _through_sensor(
    rng: np.random.Generator, views: Floats, sensor: Sensor, processed: bool
) -> tuple[Pixels, float, float]:
    """Pixels as a camera would deliver them, with their black and saturation levels."""
    dim = not processed and rng.random() < 0.4
    electrons = (
        log_uniform(rng, 1.2, 20) if dim else log_uniform(rng, 20, 5000) * (1 + 9 * processed)
    )
    if rng.random() < 0.2:
        # The two halves of a pixel share a microlens and a filter, and so part of their pattern.
        views = views * (1 + rng.uniform(0, 0.04) * (rng.random(views.shape[1:], np.float32) - 0.5))
    gain = sensor.gain_for(electrons) * (log_uniform(rng, 1, 6) if rng.random() < 0.12 else 1)
    if processed:
        gain = sensor.spec.full_well_e / electrons * log_uniform(rng, 0.03, 0.5)
    raw = sensor.read(views * np.float32(electrons), 16_000, gain)
    if processed:
        isp = rng.integers(2**32)
        return np.stack([developed(view, np.random.default_rng(isp)) for view in raw]), 0, 251
    if rng.random() < 0.5:
        raw = raw >> 2 << 2
    return raw, _BLACK * (rng.random() < 0.95), _WHITE - 60


def developed(raw: Pixels, rng: np.random.Generator) -> Pixels:
    """Through an ISP: denoising, a tone curve, sharpening, 8 bits and perhaps JPEG."""
    light = np.maximum(raw.astype(np.float32) - np.float32(_BLACK), 0) / np.float32(_WHITE - _BLACK)
    light = cv2.GaussianBlur(light, (0, 0), log_uniform(rng, 0.2, 1))
    toned = light ** np.float32(rng.uniform(0.4, 0.8))
    toned += np.float32(rng.uniform(0, 0.7)) * (toned * toned * (3 - 2 * toned) - toned)
    sharpening = np.float32(rng.uniform(0, 1.2) * rng.integers(2))
    toned += sharpening * (toned - cv2.GaussianBlur(toned, (0, 0), rng.uniform(0.7, 1.5)))
    picture: Pixels = np.clip(255 * toned + 0.5, 0, 255).astype(np.uint8)
    if rng.random() < 0.2:
        _, data = cv2.imencode(
            ".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(80, 99))]
        )
        picture = np.asarray(cv2.imdecode(data, cv2.IMREAD_GRAYSCALE))
    return picture


def _draw_tiles(rng: np.random.Generator, shape: tuple[int, int]) -> list[Box]:
    """The whole frame, and smaller tiles such as a search asks for."""
    tiles = [(slice(0, shape[0]), slice(0, shape[1]))]
    sizes = [(24, 48) if rng.random() < 0.6 else (32, 96)]
    sizes += [(128, 128), (128, 160), (28, 64)] * (shape[1] > 128)
    for low, high in sizes:
        height, width = (int(rng.integers(low, high + 1)) for _ in range(2))
        top, left = (
            int(rng.integers(spare + 1)) for spare in (shape[0] - height, shape[1] - width)
        )
        tiles.append((slice(top, top + height), slice(left, left + width)))
    return tiles
