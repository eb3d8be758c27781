"""Procedural roads at night: distant signs and traffic lights, among things that resemble them."""

from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import ArrayLike

from afcore.frame import Floats
from afmodels.codesign.detection.scenes import COUNTED, MARGIN_PX, Scene

CLASSES = (
    *("limit 30", "limit 50", "limit 80", "no entry", "give way", "crossroads", "bend"),
    *("turn left", "turn right", "red light", "green light"),
)

_WIDTH, _HEIGHT = 160, 128
_OVERSAMPLING, _FRACTION_BITS = 3, 4
_OBJECTS, _DISTRACTORS, _PLACES_TRIED = 16, 6, 200
_SIZES_PX = (12.0, 26.0)
_RED, _BLUE, _WHITE, _BLACK = np.array(
    [(0.6, 0.04, 0.04), (0.03, 0.14, 0.6), (0.8, 0.8, 0.8), (0.03, 0.03, 0.03)]
)
_RED_LAMP, _GREEN_LAMP, _STREET_LAMP = np.array(
    [(1, 0.08, 0.04), (0.05, 0.9, 0.55), (1, 0.7, 0.35)]
)

_ANGLES = np.linspace(0, 2 * np.pi, 20, endpoint=False)
_DISC = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_SQUARE = np.array([(-1.0, -1), (1, -1), (1, 1), (-1, 1)])
_TRIANGLE = np.array([(0, -1.15), (1.1, 0.75), (-1.1, 0.75)])
_STROKES = {
    "0": [*_DISC[::2], _DISC[0]],
    "3": [(-1, -0.8), (0, -1), (0.9, -0.55), (-0.2, 0), (1, 0.5), (0, 1), (-1, 0.8)],
    "5": [(0.9, -1), (-0.8, -1), (-0.9, -0.1), (0.3, -0.2), (1, 0.4), (0.2, 1), (-1, 0.8)],
    "8": [(0, -1), (0.85, -0.55), (-1, 0.5), (0, 1), (1, 0.5), (-0.85, -0.55), (0, -1)],
    "crossroads": [(0, -1), (0, 1), (0, 0), (-1, 0), (1, 0)],
    "bend": [(-0.5, 1), (-0.5, -0.1), (0, -0.7), (0.7, -0.9)],
    "arrow": [(-0.5, 0.9), (-0.5, -0.3), (1, -0.3), (0.4, -0.8), (0.4, 0.2), (1, -0.3)],
}  # fmt: skip
_STROKE_HALF_WIDTH = 0.07  # of a sign's radius

_Layers = list[tuple[Floats, Floats]]


def draw_roads(rng: np.random.Generator, count: int) -> list[Scene]:
    """Scenes whose objects are numbered as in `CLASSES`."""
    return [_Road(rng).scene() for _ in range(count)]


def _symbol(name: str, centre: ArrayLike, half: ArrayLike, colour: Floats) -> _Layers:
    """A thick line, as a quadrilateral for each segment."""
    layers = []
    for start, end in pairwise(np.array(_STROKES[name]) * np.asarray(half) + np.asarray(centre)):
        along = _STROKE_HALF_WIDTH * (end - start) / np.linalg.norm(end - start)
        side, start, end = along[::-1] * (1, -1), start - along / 2, end + along / 2
        layers.append((np.array([start - side, start + side, end + side, end - side]), colour))
    return layers


def _faces() -> dict[str, _Layers]:
    """Signs of the Vienna Convention. Those of one family differ only in their symbol."""
    faces = {
        "no entry": [(_DISC, _RED), (_SQUARE * (0.75, 0.2), _WHITE)],
        "give way": [(-_TRIANGLE, _RED), (-0.68 * _TRIANGLE - (0, 0.04), _WHITE)],
    }
    for digit in "358":
        faces[f"limit {digit}0"] = [(_DISC, _RED), (0.8 * _DISC, _WHITE)]
        for name, x in ((digit, -0.3), ("0", 0.3)):
            faces[f"limit {digit}0"] += _symbol(name, (x, 0), (0.18, 0.36), _BLACK)
    for name in ("crossroads", "bend"):
        faces[name] = [(_TRIANGLE, _RED), (0.68 * _TRIANGLE + (0, 0.04), _WHITE)]
        faces[name] += _symbol(name, (0, 0.17), 0.27, _BLACK)
    for name, way in (("turn left", -1), ("turn right", 1)):
        faces[name] = [(_DISC, _BLUE), *_symbol("arrow", (0, 0), (0.55 * way, 0.6), _WHITE)]
    return faces


_FACES = _faces()


class _Road:
    """Paints one scene from back to front. Shapes span -1 to 1, with y downwards."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.vanishing = rng.uniform((0.2, 0.55), (0.8, 0.75)) * (_WIDTH, _HEIGHT)
        self.ambient = self._between(0.04, 0.16) * self._tint(0.15)
        foliage = sum(self._noise(cell_px) for cell_px in (40, 12, 4))
        backdrop = (self.ambient * np.exp(0.3 * foliage)[..., None]).astype(np.float32)
        self.canvas = cv2.resize(backdrop, None, fx=_OVERSAMPLING, fy=_OVERSAMPLING)

    def scene(self) -> Scene:
        for _ in range(self.rng.integers(2, 7)):
            self._building()
        self._carriageway()
        places, objects = self._places(), []
        for x, y, size in places:
            pole = (max(size / 24, 0.3), 1.2 * size)
            self._paint(_SQUARE, (x, y + 1.2 * size), pole, self.ambient * self._between(0.3, 3))
        for x, y, size in places:
            if self.rng.random() < _DISTRACTORS / (_OBJECTS + _DISTRACTORS):
                self._distractor(np.array([x, y]), size / 2)
                continue
            kind = int(self.rng.integers(len(CLASSES)))
            draw = self._traffic_light if CLASSES[kind].endswith("light") else self._sign
            width = draw(CLASSES[kind], np.array([x, y]), size / 2)
            objects.append((x, y, width, size, kind, COUNTED))
        light = cv2.resize(self.canvas, (_WIDTH, _HEIGHT), interpolation=cv2.INTER_AREA)
        return Scene(light.astype(np.float16), np.array(objects, np.float32).reshape(-1, 6))

    def _places(self) -> Floats:
        """x, y and size of things that do not overlap."""
        corner = (_WIDTH - MARGIN_PX, _HEIGHT - MARGIN_PX)
        centres = self.rng.uniform(MARGIN_PX, corner, (_PLACES_TRIED, 2))
        least, most = np.log(_SIZES_PX)
        sizes = np.exp(self.rng.uniform(least, most, _PLACES_TRIED))
        apart = np.abs(centres[:, None] - centres).max(axis=2) > (sizes[:, None] + sizes) / 2 + 2
        chosen: list[int] = []
        for number in range(_PLACES_TRIED):
            if len(chosen) < _OBJECTS + _DISTRACTORS and apart[number, chosen].all():
                chosen.append(number)
        return np.column_stack([centres, sizes])[chosen]

    def _building(self) -> None:
        half = self.rng.uniform((8, 10), (25, 40))
        centre = np.array([self.rng.uniform(0, _WIDTH), self.vanishing[1] - half[1]])
        self._paint(_SQUARE, centre, half, self.ambient * self._between(0.3, 2) * self._tint(0.2))
        for place in self.rng.integers(-3, 4, (self.rng.integers(7), 2)):
            glow = self._between(0.1, 0.6) * _STREET_LAMP**0.5 * self._tint(0.2)
            self._paint(_SQUARE, centre + place * half / 4, half / 12, glow)

    def _carriageway(self) -> None:
        def strip(left: float, right: float, near: float = 1, far: float = 0) -> Floats:
            across = np.array([left, right, right, left]) * _WIDTH
            depth = np.array([far, far, near, near])[:, None]
            below = np.full(4, _HEIGHT - self.vanishing[1])
            return np.asarray(depth * np.column_stack([across, below]))

        self._paint(strip(-0.9, 0.9), self.vanishing, 1, self.ambient * self._between(0.4, 1.2))
        marking = _WHITE * self._between(0.15, 0.6)
        for side in (-0.8, 0.8):
            self._paint(strip(side - 0.02, side + 0.02), self.vanishing, 1, marking)
        lane = self.rng.uniform(-0.3, 0.3)
        for near in self.rng.uniform(0.7, 1) * 0.55 ** np.arange(5):
            dash = strip(lane - 0.015, lane + 0.015, near, 0.75 * near)
            self._paint(dash, self.vanishing, 1, marking)

    def _sign(self, name: str, centre: Floats, radius: float) -> float:
        lit = self._between(0.4, 1.2) * self._tint(0.1)  # signs reflect the headlamps
        tilt, facing = self.rng.normal(0, 0.06), self.rng.uniform(0.8, 1)
        turn = np.array([[np.cos(tilt), np.sin(tilt)], [-np.sin(tilt), np.cos(tilt)]])
        for shape, colour in _FACES[name]:
            self._paint(shape @ turn, centre, (facing * radius, radius), colour * lit)
        return 2 * facing * radius

    def _traffic_light(self, name: str, centre: Floats, radius: float) -> float:
        """One lamp of three in a dark housing, on a plate with a pale rim."""
        self._paint(_SQUARE, centre, (0.5 * radius, radius), _WHITE * self._between(0.15, 0.6))
        self._paint(_SQUARE, centre, (0.36 * radius, 0.86 * radius), _BLACK * 0.3)
        height, lamp = (-0.54, _RED_LAMP) if name == "red light" else (0.54, _GREEN_LAMP)
        place = centre + np.array([0, height * radius])
        self._paint(_DISC, place, 0.25 * radius, lamp * self._between(0.8, 3))
        return radius

    def _distractor(self, centre: Floats, radius: float) -> None:
        kind, lamp_px = self.rng.integers(3), radius * self.rng.uniform(0.15, 0.3)
        if kind == 0:  # a car from behind or in front
            body = self.ambient * self._between(0.2, 2) * self._tint(0.4)
            self._paint(_SQUARE, centre, (radius, 0.7 * radius), body)
            glow = (_RED_LAMP if self.rng.random() < 0.7 else _WHITE) * self._between(0.6, 3)
            for side in (-0.7, 0.7):
                self._paint(_DISC, centre + np.array([side * radius, 0]), lamp_px, glow)
        elif kind == 1:
            lamp = (_STREET_LAMP, _WHITE, _RED_LAMP, _GREEN_LAMP)[self.rng.integers(4)]
            self._paint(_DISC, centre, lamp_px, lamp * self._between(0.8, 4))
        else:  # an advertisement, in the colours of signs
            lit = self._between(0.4, 1.2) * self._tint(0.25)
            ground, text = self.rng.permutation([_RED, _BLUE, _WHITE, _WHITE])[:2]
            half = radius * self.rng.uniform(0.6, 1, 2)
            self._paint(_SQUARE, centre, half, ground * lit)
            for place in self.rng.uniform(-0.55, 0.55, (3, 2)):
                size = half * self.rng.uniform(0.1, 0.4, 2)
                self._paint(_SQUARE, centre + place * half, size, text * lit)

    def _paint(self, shape: Floats, centre: ArrayLike, half: ArrayLike, colour: Floats) -> None:
        corners = (shape * np.asarray(half) + np.asarray(centre)) * _OVERSAMPLING - 0.5
        fixed_point = np.rint(corners * 2**_FRACTION_BITS).astype(np.int32)
        cv2.fillConvexPoly(self.canvas, fixed_point, colour.tolist(), shift=_FRACTION_BITS)

    def _noise(self, cell_px: int) -> Floats:
        coarse = self.rng.standard_normal((_HEIGHT // cell_px + 1, _WIDTH // cell_px + 1))
        return np.asarray(cv2.resize(coarse, (_WIDTH, _HEIGHT), interpolation=cv2.INTER_CUBIC))

    def _between(self, least: float, most: float) -> float:
        return float(least * (most / least) ** self.rng.random())

    def _tint(self, spread: float) -> Floats:
        return np.exp(self.rng.normal(0, spread, 3))
