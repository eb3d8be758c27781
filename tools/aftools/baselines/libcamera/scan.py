"""libcamera's contrast scan: coarse steps until contrast falls, then three fine ones."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from aftools.baselines.libcamera.statistics import Statistics
from aftools.baselines.libcamera.tuning import CONF_THRESH, LibcameraTuning

_FINE_SAMPLES = 3
_SHORTCUT_REACH = (-2.5, 3.0)


class _Pass(Enum):
    OUTWARD = auto()  # from wherever the lens was, so the peak may lie behind
    COARSE = auto()
    FINE = auto()
    SETTLE = auto()


class _Sample(NamedTuple):
    position: float
    contrast: float
    defocus: float
    confidence: float


class Scan:
    """One scan. `target` is where it wants the lens."""

    def __init__(
        self, tuning: LibcameraTuning, limits: tuple[float, float], command: float, continuous: bool
    ) -> None:
        self._tuning, self._limits, self._continuous = tuning, limits, continuous
        far, near = limits
        step = tuning.step_coarse
        if not continuous or command <= far + 2 * step:
            self._pass, self.target, self._step = _Pass.COARSE, far, step
        elif command >= near - 2 * step:
            self._pass, self.target, self._step = _Pass.COARSE, near, -step
        else:
            self._pass, self.target, self._step = _Pass.OUTWARD, command, -step
        self._wait = tuning.step_frames
        self._samples: list[_Sample] = []
        self._lowest = np.inf

    @property
    def best_contrast(self) -> float:
        """The highest of this pass."""
        return max((sample.contrast for sample in self._samples), default=0.0)

    def advance(self, seen: Statistics, command: float) -> bool | None:
        """Take in a frame. Returns whether focus was found, once the scan is over."""
        if command != self.target:
            return None
        if self._wait:
            self._wait -= 1
        elif self._pass is _Pass.SETTLE:
            enough = self._tuning.contrast_ratio * self.best_contrast
            return bool(self._lowest <= enough <= seen.contrast)
        elif (shortcut := self._by_phase(seen)) is not None:
            self._pass = _Pass.SETTLE
            self._aim(shortcut)
            self._wait = 0 if self._continuous else self._tuning.step_frames
        else:
            self._sample(seen)
            self._wait = 0 if self.target == command else self._tuning.step_frames
        return None

    def _by_phase(self, seen: Statistics) -> float | None:
        """Where phase crosses zero, if this frame and the last sample agree on it."""
        if not self._samples or min(seen.confidence, self._samples[-1].confidence) < CONF_THRESH:
            return None
        last = self._samples[-1]
        back = last.position - self.target
        if (seen.defocus - last.defocus) * back <= 0:
            return None
        share = seen.defocus / (seen.defocus - last.defocus)
        least, most = _SHORTCUT_REACH
        if share > most or (share < least and not self._continuous):
            return None
        return self.target + max(share, least) * back

    def _sample(self, seen: Statistics) -> None:
        tuning, samples = self._tuning, self._samples
        samples.append(_Sample(self.target, seen.contrast, seen.defocus, seen.confidence))
        self._lowest = min(self._lowest, seen.contrast)
        enough = tuning.contrast_ratio * self.best_contrast
        at_limit = self.target == self._limits[self._step > 0]
        fine_done = self._pass is _Pass.FINE and len(samples) >= _FINE_SAMPLES
        if not (at_limit or fine_done or seen.contrast < enough):
            self._aim(self.target + self._step)
        elif self._pass is _Pass.OUTWARD and samples[0].contrast >= enough:
            self._pass, self._step, self._samples = _Pass.COARSE, -self._step, []
        elif self._pass is _Pass.FINE or not tuning.step_fine:
            self._pass = _Pass.SETTLE
            self._aim(self._peak())
        else:
            onward = tuning.step_fine if self._step > 0 else -tuning.step_fine
            self._aim(self._peak() + onward)
            self._pass, self._step, self._samples = _Pass.FINE, -onward, []

    def _peak(self) -> float:
        """The vertex of a parabola through the best sample and its neighbours."""
        positions, contrasts = np.array(self._samples)[:, :2].T
        best = int(contrasts.argmax())
        if len(positions) >= 3:
            first = min(max(best - 1, 0), len(positions) - 3)
            x, y = positions[first : first + 3], contrasts[first : first + 3]
            slopes = np.diff(y) / np.diff(x)
            bend = (slopes[1] - slopes[0]) / (x[2] - x[0])
            if bend < -1e-6 * y.max():
                vertex = (x[0] + x[1]) / 2 - slopes[0] / (2 * bend)
                return float(np.clip(vertex, x.min(), x.max()))
        return float(positions[best])

    def _aim(self, position: float) -> None:
        self.target = min(max(position, self._limits[0]), self._limits[1])
