"""Frames to focus for each pairing of camera path and lens path.

Everything is emulated. Each episode has its own unit, picture, subject and starting position, the
same for every row, and afcore gets only its built-in profile.
"""

import argparse
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from afcore import Autofocus, FocusLoop, Mode
from afcore.control.loop import Step
from afdrivers import open_board, open_picamera2
from afsim import CAMERA_MODULE_3, ModuleSpec, Scene, SimulatedModule
from afsim.emulators.raspberry_pi import RaspberryPi
from afsim.emulators.video_devices import DualPixelSensor, Webcam
from aftools.episodes import Episode, Pictures, Score
from aftools.episodes.runner import play

_SHAPE = (216, 384)
_SUBJECTS = (0.5, 9.5)
_REST_FRAMES = 14
_WEBCAM = replace(CAMERA_MODULE_3, lens_range=(0.0, 10.0), latency_frames=4)

Rig = Callable[[SimulatedModule, float], AbstractContextManager[FocusLoop]]
"""Gives a loop on a module, with the lens at rest at a starting position."""


@dataclass
class _Beside:
    """A program that reads picamera2's frames while focus runs beside it, seen as a loop."""

    picam2: Any
    focus: Any

    def __post_init__(self) -> None:
        self._steps: list[Step] = []
        self.focus.observers.append(self._steps.append)
        self.send = self.focus.send

    def step(self) -> Step:
        self.picam2.capture_request().release()
        return self._steps.pop()


def _rest_at(loop: FocusLoop, start: float) -> FocusLoop:
    loop.send("move_to", start)
    for _ in range(_REST_FRAMES):
        loop.step()
    loop.send("set_mode", "auto")
    return loop


@contextmanager
def _board(
    machine: Callable[[SimulatedModule], Any], module: SimulatedModule, start: float, **options: Any
) -> Iterator[FocusLoop]:
    with open_board(host=machine(module), **options) as board:
        yield _rest_at(board.loop(Autofocus(board.profile)), start)


@contextmanager
def _beside(module: SimulatedModule, start: float, **options: Any) -> Iterator[FocusLoop]:
    host: Any = RaspberryPi(module, bridge=True)
    with open_picamera2(mode="manual", host=host, **options) as (picam2, focus):
        picam2.start(picam2.create_preview_configuration(main={"size": _SHAPE[::-1]}))
        yield _rest_at(cast(FocusLoop, _Beside(picam2, focus)), start)


_pi = partial(_board, RaspberryPi)

ROWS: dict[str, Rig] = {
    "sensor, phase grid, v4l2": partial(_pi, camera="sensor", lens="v4l2"),
    "sensor, phase grid, i2c": partial(_pi, camera="sensor", lens="i2c"),
    "open_picamera2, phase grid and ISP, bridge": partial(_beside, lens="bridge"),
    "open_picamera2, phase and ISP, i2c": partial(_beside, lens="i2c"),
    "open_picamera2, phase and ISP, lens-position": partial(_beside, lens="lens-position"),
    "open_picamera2, ISP alone, v4l2": partial(_beside, lens="v4l2"),
    "open_picamera2, ISP alone, lens-position": partial(_beside, lens="lens-position", phase=False),
    "picamera2, phase and luma, i2c": partial(_pi, camera="picamera2", lens="i2c"),
    "picamera2, phase and luma, lens-position": partial(
        _pi, camera="picamera2", lens="lens-position"
    ),
    "picamera2, luma alone, v4l2": partial(_pi, camera="picamera2", lens="v4l2"),
    "video, dual-pixel views, v4l2": partial(
        _board,
        partial(DualPixelSensor, layout="side-by-side"),
        layout="side-by-side",
        profile=CAMERA_MODULE_3,
        measure_latency=False,
    ),
    "video, webcam, v4l2": partial(_board, Webcam, measure_latency=False),
}


def run_episode(row: str, seed: int, pictures: Pictures) -> Episode:
    """One triggered search."""
    rng = np.random.default_rng(seed)
    profile = _WEBCAM if "webcam" in row else CAMERA_MODULE_3
    spec = ModuleSpec(profile=profile, shape=_SHAPE).random_unit(rng)
    module = SimulatedModule(Scene.flat(pictures.draw(rng), rng.uniform(*_SUBJECTS)), spec, seed)
    with ROWS[row](module, rng.uniform(*_SUBJECTS)) as loop:
        return play(loop, module, Mode.AUTO, seed)


def main() -> None:
    """Print each row as it finishes."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=20, help="for each row (default 20)")
    parser.add_argument("--seed", type=int, default=200_000, help="the first (default 200000)")
    parser.add_argument("--rows", default="", metavar="TEXT", help="only those with this text")
    options = parser.parse_args()
    pictures, seeds = Pictures.held_out(), range(options.seed, options.seed + options.episodes)
    print(f"Emulated: {options.episodes} episodes a row, on {pictures}.")
    print(f"{'camera path, evidence, lens path':46} median   p90  success  false locks")
    for row in (row for row in ROWS if options.rows in row):
        score = Score.of_searches([run_episode(row, seed, pictures) for seed in seeds])
        metrics = f"{score.median_frames:6g} {score.p90_frames:5g} {score.success:8.0%}"
        print(f"{row:46} {metrics} {score.false_locks:12.0%}", flush=True)


if __name__ == "__main__":
    main()
