"""The light, frame rate and scene of each row, and one search in them."""

import math
import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from buffers import CONTRAST_GRIDS
from pipeline import CROPPED, WHOLE_FIELD, Camera, Pipeline, SensorMode

from afcore.control.decision import State
from afsim import ModuleSpec, SimulatedModule
from afsim.timing import Timeline
from aftools.episodes.pictures import Pictures
from aftools.episodes.scenarios import Scenario
from aftools.episodes.scores import VERDICTS, Episode, Target

MANUAL, AUTO, CONTINUOUS = range(3)
STATES = (State.IDLE, State.SCANNING, State.FOCUSED, State.FAILED)

_SETTLING_RUNS = 14  # for auto-exposure, and for the frames that the stock algorithm skips at first
_MOST_RUNS = 200
_HOLD_RUNS = 5


class Condition(NamedTuple):
    """A camera's settings, and its light."""

    frame_rate: int
    mode: SensorMode
    duration_limits_us: tuple[int, int]
    light: float
    """Electrons per half pixel in 16 ms."""

    @property
    def frames_per_run(self) -> int:
        """The IPA runs its algorithms at most 30 times a second."""
        return math.ceil(self.frame_rate / 30)

    def scenario(self, isp: str, timeline: Timeline | None = None) -> Scenario:
        """Each seed gives a random unit, picture, subject and start."""

        def fitted(spec: ModuleSpec, _: np.random.Generator) -> ModuleSpec:
            sensor = replace(spec.sensor, contrast_grid=CONTRAST_GRIDS[isp])
            return replace(spec, sensor=sensor, timeline=timeline or Timeline())

        name = f"{isp} at {self.frame_rate} fps"
        return Scenario(name, name, Target(), light=self.light, trouble=fitted)

    def module(self, isp: str, seed: int, pictures: Pictures | None = None) -> SimulatedModule:
        """One of `scenario`'s."""
        return self.scenario(isp).module(seed, pictures)

    def start(self, camera: Camera, **controls: Any) -> dict[str, float]:
        """Start with the lens where the episode has it, and the whole field as the window."""
        usual = {"FrameDurationLimits": self.duration_limits_us, "AfWindows": self.mode.field}
        usual |= {"AfMetering": 1, "LensPosition": camera.module.lens.position}
        return camera.start(self.mode, **usual | controls)


CONDITIONS = {
    120: Condition(120, CROPPED, (100, 83_333), light=8000),  # a plain `Picamera2().start()`
    30: Condition(30, WHOLE_FIELD, (33_333, 33_333), light=500),  # video indoors
    20: Condition(20, CROPPED, (100, 50_000), light=40),
}


def search(camera: Camera, condition: Condition, seed: int, **controls: Any) -> Episode:
    """One triggered search, as a program sees it: by the sensor's frames and their `AfState`."""
    module, per_run = camera.module, condition.frames_per_run
    condition.start(camera, AfMode=MANUAL)
    camera.frame(AfMode=AUTO, **controls)
    for _ in range(_SETTLING_RUNS * per_run):
        camera.frame()
    states: list[State] = []
    rows: list[tuple[float, ...]] = []
    length = _MOST_RUNS * per_run
    while len(rows) < length:
        metadata = camera.frame() if rows else camera.frame(AfTrigger=0)
        states.append(STATES[int(metadata["AfState"])])
        truth = (module.true_focus, module.true_subject, module.mean_focus_error())
        rows.append((module.lens.position, *truth))
        if states[-1] in VERDICTS:
            length = min(length, len(rows) + _HOLD_RUNS * per_run)
    commands, focus, subject, errors = np.array(rows).T
    return Episode(
        seed, tuple(states), commands, focus, subject, module.frame_rate, exposed_errors=errors
    )


def await_afcore(pipeline: Pipeline) -> None:
    """Frames here come as fast as they can be made, so wait until afcore has loaded its kernels."""
    condition = CONDITIONS[30]
    camera = Camera(pipeline, condition.module(pipeline.isp, seed=0))
    condition.start(camera, AfMode=CONTINUOUS)
    while STATES[int(camera.frame()["AfState"])] is State.SCANNING:
        time.sleep(0.03)
    camera.close()
