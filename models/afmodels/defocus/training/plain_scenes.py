"""Simulated plain frames: each scene is seen at several blurs, through one camera."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from afcore.frame import Floats, Pixels
from afcore.optics import kernel_margin
from afmodels.defocus.plain import signature
from afmodels.defocus.training.simulated import (
    UnevenPupil,
    developed,
    draw_cover,
    draw_light,
    draw_sensor,
)
from afmodels.defocus.two_frames import MOST_BLUR_PX, MOST_LOG_BLUR, blur_of
from afmodels.training.pictures import SIDE_PX, draw_picture, log_uniform
from afsim.isp import Isp, IspSpec
from afsim.sensor import Sensor

FRAMES = 6

_SHAPES = ((128, 128), (160, 224), (80, 96), (120, 160))
_SHAPE_SHARES = (0.45, 0.25, 0.2, 0.1)
_SCENES_PER_PICTURE = 12
_SAME_DEPTH_PX, _LEAST_COVER = 1.5, 0.1


class PlainScenes(NamedTuple):
    """Each is [scene, ...]."""

    signatures: Floats
    """[scene, frame, number]."""
    blur_px: Floats
    """[scene, frame], as the profile and the lens's position would give it."""
    one_depth: Floats


def simulate_scenes(
    seed: Sequence[int], count: int, photographs: Sequence[Floats] = ()
) -> PlainScenes:
    """The same seed gives the same scenes."""
    rng = np.random.default_rng(seed)
    pictures = [draw_picture(rng, photographs) for _ in range(count // _SCENES_PER_PICTURE + 1)]
    sensors = {shape: [draw_sensor(rng, shape, 1) for _ in range(8)] for shape in _SHAPES}
    scenes: list[tuple[Floats, Floats, bool]] = []
    while len(scenes) < count:
        shape = _SHAPES[rng.choice(len(_SHAPES), p=_SHAPE_SHARES)]
        blurs = blur_of(rng.uniform(0, MOST_LOG_BLUR, FRAMES)) * rng.choice([-1, 1], FRAMES)
        lights, one_depth = _through_lens(rng, pictures, shape, blurs)
        frames, black, clip = _through_sensor(rng, lights, sensors[shape][rng.integers(8)])
        box = slice(0, shape[0]), slice(0, shape[1])
        found = [signature(frame, box, black, clip) for frame in frames]
        if all(each is not None for each in found):
            scenes.append((np.array(found), blurs, one_depth))
    return PlainScenes(*(np.array(part, np.float32) for part in zip(*scenes, strict=True)))


def _through_lens(
    rng: np.random.Generator, pictures: list[Floats], shape: tuple[int, int], blurs: Floats
) -> tuple[list[Floats], bool]:
    """The light of each frame, and whether the scene is all at about one depth."""
    padded = (SIDE_PX, SIDE_PX)
    layers = [draw_light(rng, pictures, padded)]
    middle = tuple(slice((SIDE_PX - side) // 2, (SIDE_PX + side) // 2) for side in shape)
    gap = share = 0.0
    if rng.random() < 0.2:
        cover = draw_cover(rng, padded)
        gap, share = log_uniform(rng, 0.7, 25), float(cover[middle].mean())
        layers += [draw_light(rng, pictures, padded) * cover, cover]
    one_depth = gap < _SAME_DEPTH_PX or min(share, 1 - share) < _LEAST_COVER
    behind = gap * (share if gap < _SAME_DEPTH_PX else round(share))

    off_axis = rng.uniform(0.2, 1) if rng.random() < 0.5 else 0.0
    x, y, tilt_x, tilt_y = (off_axis * rng.uniform(-1, 1, 4)).tolist()
    squash = 1 - off_axis * rng.uniform(0, 0.2)
    pupil = UnevenPupil(
        dip=rng.uniform(-0.8, 0.9) if rng.random() < 0.6 else 0.0,
        softness=100,
        clipped_by=(0.2 * x, 0.2 * y),
        tilt=(0.6 * tilt_x, 0.6 * tilt_y),
        squash=squash,
        squash_angle=rng.uniform(0, math.pi),
    )
    # The blur is not quite what the profile says, nor the lens quite where it was sent.
    size = math.exp(rng.normal(0, 0.03 + 0.1 * off_axis)) / math.sqrt(squash)
    blurs = size * (blurs + rng.normal(0, log_uniform(rng, 0.03, 0.3), FRAMES))
    softness = log_uniform(rng, 0.3, 2.5) if rng.random() < 0.6 else 0.0
    rim, in_focus_blur = max(rng.uniform(-0.06, 0.07), 0), rng.random() < 0.85
    breathing = rng.uniform(-1, 1) * log_uniform(rng, 1e-4, 2.5e-3)
    shake_px = log_uniform(rng, 0.2, 6) * (rng.random() < 0.4)
    smear = rng.uniform(0, 0.5)

    def blurred(layer: Floats, blur_px: float, zoom: float, shift: Floats, trail: Floats) -> Floats:
        blur_px = min(max(blur_px, -MOST_BLUR_PX - 8), MOST_BLUR_PX + 8)
        kernel = pupil.kernels(blur_px, in_focus_blur=in_focus_blur).mean(axis=0)
        margin = kernel_margin(blur_px)
        seen = (shape[1] + 2 * margin, shape[0] + 2 * margin)
        start = SIDE_PX / 2 + shift - np.divide(seen, 2 * zoom)
        light = cv2.warpAffine(
            layer,
            np.column_stack([np.eye(2) / zoom, start]),
            seen,
            flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REFLECT,
        )
        light = cv2.filter2D(light, -1, kernel)[margin:-margin, margin:-margin]
        for axis, smear_px in enumerate(trail.tolist()):
            if (sigma := math.hypot(softness, rim * blur_px, 0.29 * smear_px)) > 0.25:
                light = cv2.GaussianBlur(light, (axis, 1 - axis), sigma, sigmaY=sigma)
        return np.maximum(light, 0)

    lights = []
    for blur in blurs.tolist():
        shift, speed = rng.normal(0, shake_px, (2, 2))
        pose = 1 + breathing * blur, shift, smear * speed
        light = blurred(layers[0], blur - behind, *pose)
        if gap:
            front, hidden = (blurred(layer, blur - behind + gap, *pose) for layer in layers[1:])
            light = light * np.maximum(1 - hidden, 0) + front
        lights.append(light)
    return lights, one_depth


def _through_sensor(
    rng: np.random.Generator, lights: list[Floats], sensor: Sensor
) -> tuple[list[Pixels], float, float]:
    """Raw frames or an ISP's, with their black and saturation levels."""
    electrons = log_uniform(rng, 3, 60) if rng.random() < 0.3 else log_uniform(rng, 60, 6000)
    gain = sensor.gain_for(electrons) * log_uniform(rng, 0.5, 2)
    unsteady = log_uniform(rng, 0.02, 0.5) * (rng.random() < 0.25)
    exposures = electrons * np.exp(rng.normal(0, unsteady, FRAMES))
    raws = [
        sensor.read(light * np.float32(exposure), 16_000, gain)
        for light, exposure in zip(lights, exposures, strict=True)
    ]
    kind = rng.random()
    if kind < 0.45:
        coarse = 2 * rng.integers(2)
        return (
            [raw >> coarse << coarse for raw in raws],
            sensor.black_level,
            sensor.white_level - 60,
        )
    if kind < 0.6:
        seed = rng.integers(2**32)
        return [developed(raw, np.random.default_rng(seed)) for raw in raws], 0, 251
    spec = IspSpec(
        gamma=rng.uniform(1.6, 2.6),
        denoise_levels=max(rng.uniform(-4, 16), 0),
        temporal_share=max(rng.uniform(-0.3, 0.7), 0),
        motion_levels=log_uniform(rng, 4, 20),
        sharpening=max(rng.uniform(-0.3, 1.4), 0),
        jpeg_quality=int(rng.integers(70, 98)) if rng.random() < 0.6 else None,
    )
    isp = Isp(spec, sensor.black_level, sensor.white_level)
    return [isp.luma(raw) for raw in raws], 0, 251
