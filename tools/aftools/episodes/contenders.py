"""The controllers that are compared, each set up for a scenario."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import afcore
from afcore.loop import Controller
from afcore.profile import CameraProfile
from afcore.window import WHOLE_FRAME
from aftools.baselines.libcamera import SPEEDS, LibcameraAf
from aftools.episodes.scenarios import Scenario

Contender = Callable[[CameraProfile, Scenario], Controller]

_BEST_LOOP_GAINS: dict[str, dict[str, float]] = {"normal": {}, "fast": {}}
"""By speed and scenario, from tools/benchmarks/libcamera_gain.py."""


@dataclass(frozen=True)
class Ours:
    """`Autofocus` as it comes: the same settings in every scenario."""

    strategy: str = "hybrid"

    def __call__(self, profile: CameraProfile, scenario: Scenario) -> Controller:
        return afcore.Autofocus(profile, self.strategy, scenario.mode, WHOLE_FRAME)


@dataclass(frozen=True)
class Libcamera:
    """The baseline, by default at the loop gain that suits the scenario best."""

    speed: str = "normal"
    loop_gain: float | None = None

    def __call__(self, profile: CameraProfile, scenario: Scenario) -> Controller:
        tuning = SPEEDS[self.speed]
        # A scan that sampled before the lens had moved would be no fair rival.
        tuning = replace(tuning, step_frames=max(tuning.step_frames, profile.latency_frames))
        loop_gain = self.loop_gain or _BEST_LOOP_GAINS[self.speed].get(scenario.name)
        return LibcameraAf(profile, tuning, scenario.mode, WHOLE_FRAME, loop_gain=loop_gain)


CONTENDERS: dict[str, Contender] = {
    "afcore": Ours(),
    "libcamera": Libcamera("normal"),
    "libcamera fast": Libcamera("fast"),
}
