"""The voice coil: where the lens really is while a frame is exposed."""

import cmath
import math
from collections import deque
from typing import NamedTuple

from afsim.spec import CoilSpec

_GRAVITY_MM_PER_S2 = 9810.0


class Exposed(NamedTuple):
    """The focus over one exposure, in true dioptres."""

    mean: float
    wobble: float
    """The standard deviation, from ringing."""


class Coil:
    """Commands arrive at given times; the lens steps, rings, and creeps the last of the way."""

    def __init__(
        self, spec: CoilSpec, focal_length_mm: float, stops: tuple[float, float], start: float
    ) -> None:
        self.spec = spec
        self._focal_length_mm = focal_length_mm
        self._stops = stops
        self._in_flight: deque[tuple[int, float]] = deque()
        self._held = self._crept = self._stepped(start)
        self._ringing = 0j  # the real part is the lens's excursion at `_time_ns`
        self._time_ns = 0

    @property
    def offset(self) -> float:
        """True focus at a command of 0, with gravity's sag."""
        sag_mm = _GRAVITY_MM_PER_S2 / (math.tau * self.spec.resonance_hz) ** 2
        mm_per_dioptre = self._focal_length_mm**2 / 1000
        downward = math.sin(math.radians(self.spec.pitch_degrees))
        return self.spec.offset_dioptres + downward * sag_mm / mm_per_dioptre

    def focus_for(self, command: float) -> float:
        """The true focus at which a command comes to rest, backlash aside."""
        return min(max(self.spec.slope * command + self.offset, self._stops[0]), self._stops[1])

    def command(self, dioptres: float, arrives_ns: int) -> None:
        """Queue a command. Commands arrive in the order sent."""
        self._in_flight.append((arrives_ns, self._stepped(dioptres)))

    def take_commands(self, before_ns: int) -> None:
        """Act on every command that arrives before that time."""
        play = self.spec.backlash_dioptres / 2
        while self._in_flight and self._in_flight[0][0] < before_ns:
            arrives_ns, target = self._in_flight.popleft()
            self._ring_until(arrives_ns)
            held = min(max(self._held, target - play), target + play)
            step = self.focus_for(held) - self.focus_for(self._held)
            # The phase makes the lens start from rest.
            self._ringing -= self.spec.ringing * step * (1 + 1j * self._pole.real / self._pole.imag)
            self._held = held

    def expose(self, start_ns: int, exposure_us: float, frames: int = 1) -> Exposed:
        """The focus during an exposure that starts `frames` frames after the last."""
        self.take_commands(start_ns)
        self._ring_until(start_ns)
        self._crept = (
            self._held + (self._crept - self._held) * self.spec.first_frame_shortfall**frames
        )
        turn = self._pole * exposure_us / 1e6
        mean = (self._ringing * _mean_of_exp(turn)).real
        square = abs(self._ringing) ** 2 * _mean_of_exp(2 * turn.real)
        square += self._ringing**2 * _mean_of_exp(2 * turn)
        wobble = math.sqrt(max(square.real / 2 - mean**2, 0))
        return Exposed(self.focus_for(self._crept) + mean, wobble)

    @property
    def _pole(self) -> complex:
        damping = self.spec.damping
        return math.tau * self.spec.resonance_hz * complex(-damping, math.sqrt(1 - damping**2))

    def _ring_until(self, time_ns: int) -> None:
        if time_ns > self._time_ns:
            self._ringing *= cmath.exp(self._pole * (time_ns - self._time_ns) / 1e9)
            self._time_ns = time_ns

    def _stepped(self, dioptres: float) -> float:
        return round(dioptres * self.spec.codes_per_dioptre) / self.spec.codes_per_dioptre


def _mean_of_exp(end: complex) -> complex:
    """The mean of exp(z) as z runs from 0 to `end`."""
    return (cmath.exp(end) - 1) / end
