"""Made-up reflections for scoring `dereflect`, since we have no real ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from afcore.frame import DISPLAY_GAMMA, Floats
from afcore.imaging.pair import DualPixelPair
from afcore.io.pictures import read_picture
from afsim.sensor import Sensor
from afsim.spec import SensorSpec

_SHAPE = (512, 640)
_BLACK, _WHITE = 1024, 16383
_SENSOR = SensorSpec(
    read_noise_e=0, dark_e_per_s=0, gain_spread=0, offset_spread_e=0, hot_pixel_share=0
)


@dataclass(frozen=True, eq=False)
class Mixture:
    """A pair seen through glass, and the light that it would hold without the reflection."""

    name: str
    pair: DualPixelPair
    background: Floats


def mixed_views(background: Floats, reflected: Floats, kernels: Floats) -> Floats:
    """The sharp background plus a scene under (rows, columns, 2, n, n) kernels, blended."""
    views = np.stack([background, background])
    for cell in np.ndindex(kernels.shape[:2]):
        chosen = np.zeros(kernels.shape[:2], np.float32)
        chosen[cell] = 1
        weight = cv2.resize(chosen, background.shape[1::-1])[(...,) + (None,) * (views.ndim - 3)]
        for view, kernel in zip(views, kernels[cell], strict=True):
            view += weight * cv2.filter2D(reflected, -1, kernel[::-1, ::-1].copy())
    return views


def exposed(views: Floats, seed: int) -> DualPixelPair:
    """Raw views with shot noise. Light of 1 fills the well."""
    sensor = Sensor(_SENSOR, views.shape, (_BLACK, _WHITE), np.random.default_rng(seed))
    left, right = sensor.read(views * _SENSOR.full_well_e, exposure_us=0, gain=1)
    return DualPixelPair(left, right, black_level=_BLACK, white_level=_WHITE)


def pixel4_mixtures(data: Path, offset: int = 1) -> Iterator[Mixture]:
    """Each Middlebury photograph, reflecting the one `offset` after it through measured kernels.

    The reflection's share of the light goes round 0.2, 0.3 and 0.4. Every other mixture has one
    central pair of kernels, and the rest have kernels that change over the field.
    """
    paths = sorted(data.glob("middlebury/*/im0.png"))
    folder = data / "pixel4" / "calibration"
    sides = [np.load(folder / f"blur_kernels_{side}.npy") for side in ("left", "right")]
    measured = np.stack(sides, axis=1).reshape(6, 8, 2, *sides[0].shape[1:])
    for number, path in enumerate(paths):
        other, share = paths[(number + offset) % len(paths)], (0.2, 0.3, 0.4)[number % 3]
        kernels = measured[1::3, 1::3] if number % 2 else measured[2:3, 3:4]
        background = (1 - share) * _light(path)
        pair = exposed(mixed_views(background, share * _light(other), kernels), number)
        yield Mixture(f"{path.parent.name} + {share} {other.parent.name}", pair, background)


def _light(path: Path) -> Floats:
    light = (read_picture(path, grey=True) / np.float32(255)) ** np.float32(DISPLAY_GAMMA)
    return np.asarray(cv2.resize(light, _SHAPE[::-1], interpolation=cv2.INTER_AREA))
