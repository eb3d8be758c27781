"""The demo's own scene: a printed card held up before a hedge with lights in it."""

import math

import cv2
import numpy as np

from afcore.frame import Floats
from afcore.window import Window
from afsim import Layer, Scene, textures
from aftools.episodes import SCENARIOS, Pictures, Scenario
from aftools.episodes.scenes import Reach

_FRAME = (320, 480)
_GROUND = (400, 560)
_CARD = (170, 290)
_FINE = 4  # the card is drawn this much larger, then shrunk
_PAPER, _INK = 3.0, 0.15
_PRINT = ("afcore", "dual-pixel phase,", "contrast and hybrid", "autofocus")


def _printed_card() -> Floats:
    rows, columns = (n * _FINE for n in _CARD)
    ink = np.zeros((rows, columns), np.uint8)
    for line, text in enumerate(_PRINT):
        size, baseline = (1.05, 70) if line == 0 else (0.4, 78 + 17 * line)
        origin = (142 * _FINE, baseline * _FINE)
        cv2.putText(ink, text, origin, cv2.FONT_HERSHEY_SIMPLEX, size * _FINE, 255, round(9 * size))
    y, x = np.ogrid[:rows, :columns]
    place = (x - 72 * _FINE) + 1j * (y - rows / 2)
    ink[(np.abs(place) < 58 * _FINE) & (np.sin(18 * np.angle(place)) > 0)] = 255
    cover = cv2.resize(ink, _CARD[::-1], interpolation=cv2.INTER_AREA) / np.float32(255)
    return np.asarray(_PAPER + (_INK - _PAPER) * cover)


def _card_scene(rng: np.random.Generator, pictures: Pictures, reach: Reach) -> Scene:
    hedge = 0.5 * textures.dead_leaves(rng, _GROUND, 4) ** 2 * textures.clouds(rng, _GROUND, 0.7)
    for row, column in (rng.random((45, 2)) * _GROUND).astype(int).tolist():
        cv2.circle(hedge, (column, row), 2, math.exp(rng.uniform(3, 5)), cv2.FILLED)
    card = Layer(_printed_card(), rng.uniform(4.5, 8), np.ones(_CARD, np.float32))
    return Scene((Layer(hedge, rng.uniform(0.7, 1.5)), card))


CARD = Scenario(
    "card",
    "a card before a hedge",
    SCENARIOS["bright"].target,
    _card_scene,
    shape=_FRAME,
    window=Window(0.21, 0.27, 0.58, 0.46),
    start=1.0,
)
