"""Tuning and scoring with the real tracer and the real processing, and no proxy."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize, minimize_scalar

from afcore.frame import Floats
from afmodels.codesign.imaging import Camera, Optics, refocused
from afmodels.codesign.task import Scenes, Shots, Stage, Task

_LEAST_PATCHES = 48
_FOCUS_RANGE_PX = 5.0  # of blur, either way
_FOCUS_TRIALS = 9
_RESAMPLINGS = 1000


@dataclass(frozen=True)
class Judge:
    """Scores every lens on the same patches, with the same noise."""

    task: Task
    camera: Camera
    tuning_scenes: Scenes
    unseen_scenes: Scenes
    effort: float
    seed: int

    def tuned(self, optics: Optics, shares: Floats) -> Floats:
        """The best settings that a search without gradients finds, starting from `shares`."""
        shots = self.tuning_shots(optics, self.task.search_share)
        first = self.task.objective(shots, shares)
        trials = round((self.task.trials_per_setting * min(self.effort, 1) + 2) * len(shares))
        found = minimize(
            lambda tried: self.task.gain(self.task.objective(shots, tried), first),
            shares,
            method="COBYQA",
            bounds=[(0, 1)] * len(shares),
            options={"maxfev": trials + 2, "initial_tr_radius": 0.15, "final_tr_radius": 0.005},
        )
        return np.asarray(found.x) if found.fun < 0 else shares

    def best_focus_um(self, optics: Optics, shares: Floats) -> float:
        """The shift of the sensor that does best for the task."""
        most_um = _FOCUS_RANGE_PX * self.camera.pixel_um * self.camera.f_number

        def objective(shift_um: float) -> float:
            return self.tuning_objective(shifted(optics, shift_um), shares)

        found = minimize_scalar(
            objective,
            bounds=(-most_um, most_um),
            options={"maxiter": _FOCUS_TRIALS, "xatol": most_um / 50},
        )
        return float(found.x) if found.fun < objective(0.0) else 0.0

    def tuning_error(self, optics: Optics, shares: Floats) -> float:
        """The mean error on the tuning scenes."""
        shots = self.tuning_shots(optics)
        return float(self.task.errors(shots, shares, shots).mean())

    def tuning_objective(self, optics: Optics, shares: Floats) -> float:
        """What `tuned` minimises, on all the tuning patches."""
        return self.task.objective(self.tuning_shots(optics), shares)

    def errors(self, optics: Optics, shares: Floats) -> Floats:
        """The error of each patch of the unseen scenes."""
        return self.task.errors(self.unseen_shots(optics), shares, self.tuning_shots(optics))

    def unseen_shots(self, optics: Optics, count: int | None = None) -> Shots:
        """Patches of scenes that nothing was chosen on. By default, those that are scored."""
        count = count or self._scaled(self.task.patches_to_judge)
        return self._shots(optics, self.unseen_scenes, count)

    def gain(self, before: Floats, after: Floats) -> tuple[float, float, float]:
        """The improvement from one lens's errors to another's, and its 95% interval."""
        picks = np.random.default_rng(0).integers(len(before), size=(_RESAMPLINGS, len(before)))
        gains = [self.task.gain(before[pick].mean(), after[pick].mean()) for pick in picks]
        low, high = np.quantile(gains, [0.025, 0.975]).tolist()
        return float(self.task.gain(before.mean(), after.mean())), low, high

    def tuning_shots(self, optics: Optics, share: float = 1.0) -> Shots:
        """That share of the patches that choices are made on."""
        count = self._scaled(share * self.task.patches_to_tune)
        return self._shots(optics, self.tuning_scenes, count)

    def _scaled(self, patches: float) -> int:
        return max(round(patches * min(self.effort, 1)), _LEAST_PATCHES)

    @torch.no_grad()
    def _shots(self, optics: Optics, scenes: Scenes, count: int) -> Shots:
        rng = np.random.default_rng([self.seed, count])
        return self.task.shoot(Stage(self.camera, optics, scenes), rng, count)


def shifted(optics: Optics, shift_um: float) -> Optics:
    """A lens with its sensor moved back."""
    return lambda fields: refocused(optics(fields), shift_um)
