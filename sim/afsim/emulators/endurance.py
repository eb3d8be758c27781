"""For long runs: a module that is quick to expose, and faults that strike at random."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from afcore.frame import Frame
from afsim.emulators.raspberry_pi import RaspberryPi
from afsim.module import SimulatedModule

_STEP_DIOPTRES, _STEP_STOPS = 0.1, 0.25


class RepeatingModule(SimulatedModule):
    """Renders each defocus and exposure once, noise and all. It suits flat scenes only."""

    _rendered: dict[tuple[int, ...], Frame] | None = None

    def forget(self) -> None:
        """Free the rendered frames, so that they do not count as a leak."""
        self._rendered = None

    def _render(self, index: int, exposure_us: float, gain: float) -> Frame:
        self._rendered = self._rendered or {}
        stops = round(math.log2(exposure_us * (self.gain or 1)) / _STEP_STOPS)
        # A lens that travels or rings blurs the frame, which must not stand for one at rest.
        defocus = (self.defocus(), self._focus.wobble)
        key = (*(round(part / _STEP_DIOPTRES) for part in defocus), stops)
        if key not in self._rendered:
            self._rendered[key] = super()._render(index, exposure_us, gain)
        return replace(self._rendered[key], index=index, timestamp_ns=self._frame_ns)


class Saboteur:
    """Call once a frame. About one call in `every` sets off a fault to be survived."""

    def __init__(self, pi: RaspberryPi, every: int = 50, seed: int = 0) -> None:
        self.struck: Counter[str] = Counter()
        self._pi, self._every, self._rng = pi, every, np.random.default_rng(seed)
        self._shutter = pi.shutter if pi.image_node.streaming else pi.pipeline.shutter
        self._faults: dict[str, Callable[[], None]] = {
            "NACK": partial(setattr, pi.chip, "nacks_due", 1),
            "NACKs": partial(setattr, pi.chip, "nacks_due", 3),
            "power cycle": pi.chip.power_cycle,
            "stall": partial(setattr, self._shutter, "stalls_due", 1),
            "hang": partial(setattr, self._shutter, "hung", True),
            "slow reader": partial(pi.clock.sleep, 0.2),
        }
        if pi.image_node.streaming:
            for name, node in (("image", pi.image_node), ("phase line", pi.embedded_node)):
                for fault in ("lost", "flagged", "short", "garbled"):
                    self._faults[f"{fault} {name}"] = partial(node.faults_due.update, [fault])

    def __call__(self) -> None:
        if self._rng.integers(self._every) == 0:
            name = list(self._faults)[self._rng.integers(len(self._faults))]
            self.struck[name] += 1
            self._faults[name]()
