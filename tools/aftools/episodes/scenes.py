"""The scenes of the trials. Each is drawn at random, with its subject inside `reach`."""

import math
from collections.abc import Callable

import numpy as np

from afsim import Layer, Scene, textures
from aftools.episodes.pictures import Pictures

Reach = tuple[float, float]
SceneMaker = Callable[[np.random.Generator, Pictures, Reach], Scene]

_SWING_DIOPTRES = 3.0
_SWING_PERIOD_S = 4.0
_LAMP_BRIGHTNESS = 10_000.0


def plain(rng: np.random.Generator, pictures: Pictures, reach: Reach) -> Scene:
    """A picture at one distance."""
    return Scene.flat(pictures.draw(rng), rng.uniform(*reach))


def level_edges(rng: np.random.Generator, pictures: Pictures, reach: Reach) -> Scene:
    """Only edges that run along the split."""
    return Scene.flat(textures.bands(rng), rng.uniform(*reach))


def stripes(rng: np.random.Generator, pictures: Pictures, reach: Reach) -> Scene:
    """Bars across the split, with a period of 8 to 20 px."""
    return Scene.flat(textures.stripes(rng.uniform(8, 20), phase=rng.random()), rng.uniform(*reach))


def two_depths(rng: np.random.Generator, pictures: Pictures, reach: Reach) -> Scene:
    """An object that fills a third to a half of the frame, 2 to 3.5 dioptres before the rest."""
    gap = rng.uniform(2, 3.5)
    near = rng.uniform(reach[0] + gap, reach[1])
    outline = textures.blob(rng, radius_px=rng.uniform(64, 80))
    front = Layer(pictures.draw(rng), near, outline, shift_px=(rng.uniform(-35, 35), 0))
    return Scene((Layer(pictures.draw(rng), near - gap), front))


def lamps(rng: np.random.Generator, pictures: Pictures, reach: Reach) -> Scene:
    """Lamps so bright that they clip even when blurred, and so grow with defocus."""
    picture = pictures.draw(rng)
    picture += _LAMP_BRIGHTNESS * textures.lamps(rng, count=int(rng.integers(3, 9)))
    return Scene((Layer(picture, rng.uniform(*reach)),))


def blank(rng: np.random.Generator, pictures: Pictures, reach: Reach) -> Scene:
    """A wall with nothing on it, lit from 3% to 100%."""
    wall = np.full(textures.SHAPE, 0.03 ** rng.random(), np.float32)
    return Scene((Layer(wall, rng.uniform(*reach)),))


def swinging(rng: np.random.Generator, pictures: Pictures, reach: Reach) -> Scene:
    """A picture that swings 3 dioptres either way every 4 s."""
    middle = rng.uniform(reach[0] + _SWING_DIOPTRES, reach[1] - _SWING_DIOPTRES)
    phase = rng.random()

    def dioptres(time_s: float) -> float:
        return middle + _SWING_DIOPTRES * math.sin(math.tau * (time_s / _SWING_PERIOD_S + phase))

    return Scene.flat(pictures.draw(rng), dioptres)
