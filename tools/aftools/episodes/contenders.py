"""The controllers that are compared, each set up for a scenario."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import afcore
from afcore.control.loop import Controller
from afsim import SimulatedModule
from aftools.baselines.libcamera import SPEEDS, LibcameraAf
from aftools.common.estimators import ANCC, make_estimator
from aftools.episodes.scenarios import Scenario

Contender = Callable[[SimulatedModule, Scenario], Controller]
"""Makes the controller for one episode."""

# From tools/benchmarks/libcamera_gain.py. At latency 2 both speeds do best from 0.265 to 0.28.
_BEST_LOOP_GAIN = 0.275
_BEST_LOOP_GAIN_BY_ROW = {
    "slow": {"normal": 0.085, "fast": 0.1},
    "swinging": {"normal": 0.8, "fast": 0.8},
}
_IN_DIOPTRES = ("step_coarse", "step_fine", "pdaf_squelch", "max_slew")


@dataclass(frozen=True)
class Ours:
    """`Autofocus` as it comes: the same settings in every scenario, and the nominal profile."""

    strategy: str = "hybrid"
    estimator: str | None = ANCC
    """As `--estimator`."""

    def __call__(self, module: SimulatedModule, scenario: Scenario) -> Controller:
        profile = module.profile
        estimator = make_estimator(self.estimator, profile, live=False)
        return afcore.Autofocus(profile, self.strategy, scenario.mode, scenario.window, estimator)


@dataclass(frozen=True)
class Libcamera:
    """The baseline, by default at the loop gain that suits the camera and mode best."""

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
        steps = {name: getattr(tuning, name) * scenario.stretch for name in _IN_DIOPTRES}
        tuning = replace(tuning, **steps)
        best = _BEST_LOOP_GAIN_BY_ROW.get(scenario.name, {}).get(self.speed, _BEST_LOOP_GAIN)
        loop_gain = self.loop_gain or best
        return LibcameraAf(profile, tuning, scenario.mode, scenario.window, loop_gain=loop_gain)


CONTENDERS: dict[str, Contender] = {
    "afcore": Ours(),
    "libcamera": Libcamera("normal"),
    "libcamera fast": Libcamera("fast"),
}
