"""The VCM or stepper: where the lens really is while a frame is exposed."""

import cmath
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from afsim.spec import CoilSpec

_GRAVITY_MM_PER_S2 = 9810.0
_PATH_SAMPLES = 40
_ARRIVED_DIOPTRES = 1e-3


class Exposed(NamedTuple):
    """The focus over one exposure, in true dioptres."""

    mean: float
    wobble: float
    """The standard deviation."""
    path: tuple[float, ...] = ()
    """The focus at even steps through the exposure, if the lens travelled during it."""


class _Command(NamedTuple):
    arrives_ns: int
    dioptres: float
    mid_exposure: bool


class Coil:
    """Commands arrive at given times; the lens steps, rings, and creeps the last of the way.

    A slow lens, one with a time constant or a top speed, glides to each command instead.
    """

    def __init__(
        self, spec: CoilSpec, focal_length_mm: float, stops: tuple[float, float], start: float
    ) -> None:
        self.spec = spec
        self._focal_length_mm = focal_length_mm
        self._stops = stops
        self._in_flight: deque[_Command] = deque()
        self._held = self._reached = self._stepped(start)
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

    def command(self, dioptres: float, arrives_ns: int, *, mid_exposure: bool = False) -> None:
        """Queue a command. Commands arrive in the order sent.

        An exposure that is under way at `arrives_ns` sees the move only with `mid_exposure`.
        """
        self._in_flight.append(_Command(arrives_ns, self._stepped(dioptres), mid_exposure))

    def take_commands(self, before_ns: int) -> None:
        """Act on every command that arrives before that time."""
        while self._in_flight and self._in_flight[0].arrives_ns < before_ns:
            self._take_command()

    def expose(self, start_ns: int, exposure_us: float, frames: int = 1) -> Exposed:
        """The focus during an exposure that starts `frames` frames after the last."""
        self.take_commands(start_ns)
        self._run_until(start_ns)
        self._creep(frames)
        end_ns = start_ns + round(1000 * exposure_us)
        gliding = self.spec.is_slow and abs(self._held - self._reached) > _ARRIVED_DIOPTRES
        if gliding or self._interrupts(end_ns):
            return self._sampled(start_ns, end_ns)
        if self.spec.is_slow:
            self._run_until(end_ns)
        turn = self._pole * exposure_us / 1e6
        mean = (self._ringing * _mean_of_exp(turn)).real
        square = abs(self._ringing) ** 2 * _mean_of_exp(2 * turn.real)
        square += self._ringing**2 * _mean_of_exp(2 * turn)
        wobble = math.sqrt(max(square.real / 2 - mean**2, 0))
        return Exposed(self.focus_for(self._reached) + mean, wobble)

    def _sampled(self, start_ns: int, end_ns: int) -> Exposed:
        path = []
        for sample in range(_PATH_SAMPLES):
            time_ns = start_ns + round((end_ns - start_ns) * (sample + 0.5) / _PATH_SAMPLES)
            while self._interrupts(time_ns):
                self._take_command()
                self._creep(1)
            self._run_until(time_ns)
            path.append(self.focus_for(self._reached) + self._ringing.real)
        return Exposed(float(np.mean(path)), float(np.std(path)), tuple(path))

    def _interrupts(self, before_ns: int) -> bool:
        if not self._in_flight:
            return False
        return self._in_flight[0].mid_exposure and self._in_flight[0].arrives_ns < before_ns

    def _take_command(self) -> None:
        arrives_ns, target, _ = self._in_flight.popleft()
        self._run_until(arrives_ns)
        play = self.spec.backlash_dioptres / 2
        held = min(max(self._held, target - play), target + play)
        if not self.spec.is_slow:
            step = self.focus_for(held) - self.focus_for(self._held)
            # The phase makes the lens start from rest.
            self._ringing -= self.spec.ringing * step * (1 + 1j * self._pole.real / self._pole.imag)
        self._held = held

    def _creep(self, frames: int) -> None:
        if not self.spec.is_slow:
            left = self.spec.first_frame_shortfall**frames
            self._reached = self._held + (self._reached - self._held) * left

    @property
    def _pole(self) -> complex:
        damping = self.spec.damping
        return math.tau * self.spec.resonance_hz * complex(-damping, math.sqrt(1 - damping**2))

    def _run_until(self, time_ns: int) -> None:
        if time_ns <= self._time_ns:
            return
        seconds, self._time_ns = (time_ns - self._time_ns) / 1e9, time_ns
        self._ringing *= cmath.exp(self._pole * seconds)
        if self.spec.is_slow:
            gap = self._reached - self._held
            self._reached = self._held + math.copysign(self._left_after(abs(gap), seconds), gap)

    def _left_after(self, distance: float, seconds: float) -> float:
        """What a slow lens has still to go: it runs at top speed until its lag limits it more."""
        lag_s, speed = self.spec.time_constant_ms / 1000, self.spec.top_speed_dioptres_per_s
        if speed:
            slewing_s = min(max(distance / speed - lag_s, 0), seconds)
            distance, seconds = distance - speed * slewing_s, seconds - slewing_s
        return distance * math.exp(-seconds / lag_s) if lag_s else distance

    def _stepped(self, dioptres: float) -> float:
        return round(dioptres * self.spec.codes_per_dioptre) / self.spec.codes_per_dioptre


def _mean_of_exp(end: complex) -> complex:
    """The mean of exp(z) as z runs from 0 to `end`."""
    return (cmath.exp(end) - 1) / end
