"""Photographs blurred by measured or simulated kernels, and ZNCC's error on them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from scipy.optimize import brentq
from scipy.signal import fftconvolve

from afcore.frame import Floats, Frame, Pixels
from afcore.optics import Pupil
from afcore.profile import CameraProfile
from afsim import CAMERA_MODULE_3, SensorSpec
from afsim.scene import unit_mean
from afsim.sensor import Sensor
from aftools.baselines.zncc import zncc_phase
from aftools.episodes.pictures import Pictures
from aftools.evaluation.phase_solver import weighted_median
from trials.fidelity.pixel4 import read_kernels

PATCH_PX = 128

_PIXEL_4_BLUR_PX = 22.0
_CALIBRATED_UNCERTAINTY = 0.03
_EXPOSURE_US = 16_000
_RAMP_SPLIT = 0.27
_BLUR_PX_PER_DIOPTRE = CAMERA_MODULE_3.blur_px_per_dioptre

Kernels = Callable[[float, np.random.Generator], Floats]


def simulated_lens() -> tuple[CameraProfile, Kernels]:
    """The simulator's own Camera Module 3, calibrated."""
    profile = CAMERA_MODULE_3
    split = (profile.disparity_per_dioptre or 0) / profile.blur_px_per_dioptre
    pupil = Pupil().with_disparity_per_blur(split)
    return replace(profile, gain_uncertainty=_CALIBRATED_UNCERTAINTY), lambda px, _: pupil.kernels(
        px
    )


def uncalibrated_lens() -> tuple[CameraProfile, Kernels]:
    """The same, but each patch is from another unit, whose gain is off by up to 30%."""
    profile = CAMERA_MODULE_3
    split = (profile.disparity_per_dioptre or 0) / profile.blur_px_per_dioptre
    pupils = [Pupil().with_disparity_per_blur(split * f) for f in np.linspace(0.7, 1.3, 13)]
    return profile, lambda blur_px, rng: pupils[rng.integers(len(pupils))].kernels(blur_px)


def butterworth_lens() -> tuple[CameraProfile, Kernels]:
    """Kernels of another family than training's, after Abuolaim et al. 2021: a disc with a
    Butterworth dip and a soft rim, times a ramp. Each unit's gain is off by up to 30%."""
    profile = replace(CAMERA_MODULE_3, disparity_per_dioptre=_RAMP_SPLIT * _BLUR_PX_PER_DIOPTRE)
    across, along = np.mgrid[-1:1:97j, -1:1:97j]
    radius = np.hypot(across, along)

    def kernels(blur_px: float, rng: np.random.Generator) -> Floats:
        cutoff, order, floor = rng.uniform(0.3, 0.7), rng.integers(1, 4), rng.uniform(0.3, 0.9)
        rise = 1 - 1 / (1 + (radius / cutoff) ** (2 * order))
        disc, split = (floor + (1 - floor) * rise) * (radius <= 1), rng.uniform(0.7, 1.3)
        slope = brentq(
            lambda slope: (
                np.average(along * np.clip(slope * along, -1, 1), weights=disc)
                - split * _RAMP_SPLIT
            ),
            0,
            50,
        )
        ramp = np.clip(slope * along, -1, 1)
        reach = int(abs(blur_px) / 2) + 4
        apart = np.arange(-reach, reach + 1)[:, None] - along[0] * blur_px / 2
        spread = np.exp(-0.5 * (apart / np.hypot(0.6, 0.02 * blur_px)) ** 2)
        pair = spread @ np.stack([disc * (1 - ramp), disc * (1 + ramp)]) @ spread.T
        return np.asarray(pair / pair.sum(axis=(1, 2), keepdims=True))

    return profile, kernels


def pixel_4_lens(data: Path) -> tuple[CameraProfile, Kernels]:
    """That camera with the Pixel 4's kernels, from anywhere in its field, scaled to any blur.

    The profile has their mean phase gain, with the uncertainty that `calibrate` gives, and no map
    over the field.
    """
    measured = np.maximum(read_kernels(data), 0)
    measured /= measured.sum(axis=(2, 3), keepdims=True)
    places = np.arange(measured.shape[-1]) - measured.shape[-1] // 2
    left, right = measured.sum(axis=2).mean(axis=0) @ places
    gain = (right - left) / _PIXEL_4_BLUR_PX * CAMERA_MODULE_3.blur_px_per_dioptre

    def kernels(blur_px: float, rng: np.random.Generator) -> Floats:
        scale = blur_px / _PIXEL_4_BLUR_PX
        reach = min(int(abs(scale) * places[-1]) + 2, 44)
        apart = np.arange(-reach, reach + 1)[:, None] - scale * places
        spread = np.maximum(1 - np.abs(apart) / max(abs(scale), 1), 0)
        pair = spread @ measured[rng.integers(len(measured))] @ spread.T
        return np.asarray(pair / pair.sum(axis=(1, 2), keepdims=True))

    profile = replace(CAMERA_MODULE_3, disparity_per_dioptre=float(gain))
    return replace(profile, gain_uncertainty=_CALIBRATED_UNCERTAINTY), kernels


def patches(
    pictures: Pictures, kernels: Kernels, electrons: float, count: int, seed: int = 0
) -> Iterator[tuple[Frame, float]]:
    """Flat patches and their defocus, with lens and subject each anywhere in the lens's range."""
    profile, rng = CAMERA_MODULE_3, np.random.default_rng(seed)
    levels = profile.black_level, profile.white_level or 0
    sensor = Sensor(SensorSpec(), (2, PATCH_PX, PATCH_PX), levels, np.random.default_rng(seed))
    for number in range(count):
        lens, subject = rng.uniform(*profile.lens_range, 2)
        pair = kernels((subject - lens) * profile.blur_px_per_dioptre, rng).astype(np.float32)
        side = PATCH_PX + pair.shape[-1] - 1
        light = pictures.draw(rng)[:side, :side]
        views = np.stack([fftconvolve(light, kernel, "valid") for kernel in pair])
        views = unit_mean(np.maximum(views, 0).reshape(-1, PATCH_PX)).reshape(views.shape)
        left, right = sensor.read(views * electrons, _EXPOSURE_US, sensor.gain_for(electrons))
        yield Frame(number, 0, lens, left, right), subject - lens


def zncc_errors(frames: list[Frame], truth: Floats, smoothing_px: float = 0) -> Floats:
    """With the straight line and the search range that do best on these very patches."""
    views: list[list[Pixels]] = [
        [np.asarray(view, np.float32) for view in (f.left, f.right)] for f in frames
    ]
    if smoothing_px:
        views = [[cv2.GaussianBlur(view, (0, 0), smoothing_px) for view in pair] for pair in views]
    found = (
        np.array([zncc_phase(*pair, (1, 1), reach).disparity[0, 0] for pair in views])  # type: ignore
        for reach in (12, 16, 20)
    )
    return min((errors_after_line(disparity, truth) for disparity in found), key=np.sum)


def errors_after_line(values: Floats, truth: Floats) -> Floats:
    """Absolute errors after the gain and offset that make their sum least."""
    centred, offset = values - np.median(values), np.median(truth)
    for _ in range(20):
        ratios = np.divide(truth - offset, centred, out=np.zeros(truth.shape), where=centred != 0)
        gain = weighted_median(ratios, np.abs(centred))
        offset = np.median(truth - gain * centred)
    return np.asarray(np.abs(gain * centred + offset - truth))
