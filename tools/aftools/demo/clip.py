"""A short film of one simulated shot, focused by afcore and by libcamera side by side."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from afcore.control.decision import Decision
from afcore.control.loop import Step
from afcore.frame import DISPLAY_GAMMA, Pixels
from afcore.io.atomic import atomic_path
from afsim import SimulatedModule
from aftools.episodes import Contender, Libcamera, Ours
from aftools.episodes.video import LEAD_IN_FRAMES, ClipScore, Shot, film

_ZOOM, _CAPTION_PX = 2, 28
_COLOURS = {"focused": (90, 220, 120), "scanning": (250, 200, 70)}
_RED = (240, 90, 90)


class _Moment(NamedTuple):
    """A frame before it is painted, which makes it twelve times as large."""

    grey: Pixels
    decision: Decision
    defocus: float


def save_clip(shot: Shot, seed: int, path: Path) -> dict[str, ClipScore]:
    """Write an animated WebP, and return each side's score."""
    contenders: dict[str, Contender] = {"afcore": Ours(), "libcamera": Libcamera("fast")}
    sides = {name: _side(shot, each, seed) for name, each in contenders.items()}
    pairs = zip(*(moments for moments, _ in sides.values()), strict=True)
    first, *rest = (Image.fromarray(np.hstack([*map(_painted, sides, pair)])) for pair in pairs)
    with atomic_path(path) as temporary:
        first.save(temporary, save_all=True, append_images=rest, duration=33, quality=80, method=0)
    return {name: score for name, (_, score) in sides.items()}


def _side(shot: Shot, contender: Contender, seed: int) -> tuple[list[_Moment], ClipScore]:
    moments: list[_Moment] = []

    def note(step: Step, module: SimulatedModule) -> None:
        light = module.true_picture
        shown = (0.25 * light / light.mean()).clip(0, 1) ** (1 / DISPLAY_GAMMA)
        moments.append(_Moment((255 * shown).astype(np.uint8), step.decision, module.defocus()))

    clip = film(shot, contender, seed, observers=[note])
    return moments[LEAD_IN_FRAMES:], ClipScore.of([clip])


def _painted(name: str, moment: _Moment) -> Pixels:
    grey, decision, defocus = moment
    picture = cv2.cvtColor(cv2.resize(grey, None, fx=_ZOOM, fy=_ZOOM), cv2.COLOR_GRAY2RGB)
    colour = _COLOURS.get(decision.state, _RED)
    if decision.tracking and decision.window:
        rows, columns = decision.window.slices(picture.shape)
        cv2.rectangle(picture, (columns.start, rows.start), (columns.stop, rows.stop), colour, 2)
    picture = np.pad(picture, ((0, _CAPTION_PX), (2, 2), (0, 0)))
    caption = f"{name}: {decision.state}, {abs(defocus):.1f} dioptres off"
    cv2.putText(picture, caption, (8, len(picture) - 9), cv2.FONT_HERSHEY_SIMPLEX, 0.55, colour)
    return picture
