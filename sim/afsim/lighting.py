"""Light that changes: mains flicker, a lamp that is switched, and an auto-exposure that settles."""

import math
from dataclasses import dataclass

import numpy as np

from afcore.checks import check_number
from afcore.frame import Floats


@dataclass(frozen=True, kw_only=True)
class LightSpec:
    """Flicker and the lamp are not reported in frames, and the auto-exposure ignores them."""

    flicker: float = 0.0
    """The amplitude that is left after an exposure has averaged it, as a share of the light.

    A rolling shutter (`ModuleSpec.readout_us`) turns it into bands.
    """
    flicker_hz: float = 100.0
    flicker_phase: float = 0.0
    """In cycles."""
    switch_s: float = 0.0
    """When a lamp is switched."""
    before_switch: float = 1.0
    """The share of the module's `light` until then."""
    after_switch: float = 1.0
    exposure_start: float = 1.0
    """Exposure times gain on the first frame, over its settled value."""
    exposure_settling_s: float = 0.12
    """The time constant with which that error, in stops, dies away."""

    def __post_init__(self) -> None:
        check_number("flicker", self.flicker, 0, 1)
        for name in ("flicker_hz", "switch_s", "before_switch", "after_switch"):
            check_number(name, getattr(self, name), 0)
        check_number("flicker_phase", self.flicker_phase)
        check_number("exposure_start", self.exposure_start, 1e-3, 1e3)
        check_number("exposure_settling_s", self.exposure_settling_s, 1e-3)

    def exposure_error(self, elapsed_s: float) -> float:
        """Exposure times gain over its settled value, that long after the first frame."""
        return float(self.exposure_start ** math.exp(-elapsed_s / self.exposure_settling_s))

    def on_rows(
        self, start_s: float, exposure_s: float, readout_s: float, rows: int
    ) -> float | Floats:
        """The share of the light that each row collects, shape (rows, 1) unless it is steady."""
        if not self.flicker and self.before_switch == self.after_switch:
            return self.after_switch
        starts_s = start_s + readout_s * ((np.arange(rows)[:, None] + 0.5) / rows - 0.5)
        before = np.clip((self.switch_s - starts_s) / exposure_s, 0, 1)
        lamp = before * self.before_switch + (1 - before) * self.after_switch
        cycles = self.flicker_hz * (starts_s + exposure_s / 2) + self.flicker_phase
        return np.asarray(lamp * (1 + self.flicker * np.sin(math.tau * cycles)), np.float32)
