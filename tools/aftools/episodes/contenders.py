"""The controllers that are compared, each set up for a scenario."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import afcore
from afcore.loop import Controller
from afcore.window import WHOLE_FRAME
from afsim import SimulatedModule
from aftools.baselines.libcamera import SPEEDS, LibcameraAf
from aftools.episodes.scenarios import Scenario

Contender = Callable[[SimulatedModule, Scenario], Controller]
"""Makes the controller for one episode."""

_BEST_LOOP_GAINS: dict[str, dict[str, float]] = {"normal": {}, "fast": {}}
"""By speed and scenario, from tools/benchmarks/libcamera_gain.py."""


@dataclass(frozen=True)
class Ours:
    """`Autofocus` as it comes: the same settings in every scenario, and the nominal profile."""

    strategy: str = "hybrid"

    def __call__(self, module: SimulatedModule, scenario: Scenario) -> Controller:
        return afcore.Autofocus(module.profile, self.strategy, scenario.mode, WHOLE_FRAME)


@dataclass(frozen=True)
class Libcamera:
    """The baseline, by default at the loop gain that suits the scenario best."""

    speed: str = "normal"
    loop_gain: float | None = None
    calibrated: bool = True
    """Tell it each unit's true disparity per dioptre, a favour that afcore never gets."""

    def __call__(self, module: SimulatedModule, scenario: Scenario) -> Controller:
        profile, tuning = module.profile, SPEEDS[self.speed]
        if self.calibrated and scenario.gain_known:
            profile = replace(profile, disparity_per_dioptre=module.true_gain)
        # A scan that sampled before the lens had moved would be no fair rival.
        tuning = replace(tuning, step_frames=max(tuning.step_frames, profile.latency_frames))
        loop_gain = self.loop_gain or _BEST_LOOP_GAINS[self.speed].get(scenario.name)
        return LibcameraAf(profile, tuning, scenario.mode, WHOLE_FRAME, loop_gain=loop_gain)


CONTENDERS: dict[str, Contender] = {
    "afcore": Ours(),
    "libcamera": Libcamera("normal"),
    "libcamera fast": Libcamera("fast"),
}
