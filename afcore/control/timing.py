"""Where the lens is during each frame, under every hypothesis about its timing.

Positions are where the lens arrives, in dioptres, which hysteresis sets apart from the command.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from afcore.checks import check_number
from afcore.errors import InputError
from afcore.frame import Floats, Frame
from afcore.jit import exact_kernel
from afcore.profile import CameraProfile

TIMINGS = np.array(
    [(0, 0, 0, 1, 0)]
    + [(delay, 0, 0, 1, odds) for delay, odds in ((-2, 1), (-1, 6), (1, 8), (2, 3), (3, 1), (4, 1))]
    + [
        (delay, blend, 0, 1, 2.5 - abs(delay) / 2)
        for delay in (-1, 0, 1)
        for blend in (0.2, 0.5, 0.8)
    ]
    + [
        (delay, 0, lag, 1, 2 / 3 ** abs(delay))
        for delay in (-1, 0, 1)
        for lag in (0.15, 0.29, 0.43)
    ]
    + [(delay, 0.45, 0.2, 1, 1.5) for delay in (-1, 0, 1)]
    + [(0, 0, 0, speed, 0.5) for speed in 0.2 * 0.72 ** np.arange(8)]
)
"""One hypothesis a row, the first being the profile's. The columns are: whole frames of latency
beyond the profile's; the share of an exposure that is over before a move; the share of a move that
a slow VCM leaves for each later frame; a stepper's speed, in travels a frame; and prior odds."""
DELAY, BLEND, _LAG, _SPEED, _ODDS = np.ascontiguousarray(TIMINGS.T)

_PAST_FRAMES = 16
_FUTURE_FRAMES = int(DELAY.max()) + 1
_USUAL_PERIOD_S = 1 / 30
_PLAUSIBLE_PERIOD_S = (2e-4, 30.0)


def timing_prior(profile: CameraProfile) -> Floats:
    """The probability of each of `TIMINGS`, before any frame."""
    odds, fault = (
        _ODDS * (profile.latency_frames + DELAY >= 1),
        profile.tuning.timing_fault_probability,
    )
    fault /= 5 if "latency_frames" in profile.uncertainty else 1  # measured, but at one exposure
    prior: Floats = fault * odds / odds.sum()
    prior[0] = 1 - fault
    return prior


def lags(profile: CameraProfile) -> Floats:
    """For each of `TIMINGS`, the share of a move that is left after a frame."""
    return np.where(_LAG > 0, _LAG, profile.first_frame_shortfall)


@dataclass
class LensModel:
    """The commands sent, and the path that they give the lens."""

    told: list[float] = field(default_factory=list)
    """The command in force by the profile's latency, for recent and coming frames."""
    path: Floats = field(default_factory=lambda: np.zeros((2, 2, len(TIMINGS))))
    """[position or its sigma, frame, timing]: the last frame, this one, and those to come."""
    target: float | None = None
    """Where the last command sent will leave the lens."""
    command: float = 0.0
    asked: float = 0.0
    """The target that was meant for this frame."""
    index: int | None = None
    timestamp_ns: int = 0
    period_s: float = _USUAL_PERIOD_S
    elapsed_s: float = _USUAL_PERIOD_S
    """Since the frame before."""

    @property
    def resting(self) -> float:
        """Where the command in force for this frame leaves the lens, by the profile."""
        return self.told[_PAST_FRAMES]

    @property
    def pending(self) -> list[float]:
        """The targets that coming frames will show, by the profile."""
        return self.told[_PAST_FRAMES + 1 : -1]

    def recent(self, frames_ago: int) -> float:
        """`resting` so many frames ago."""
        return self.told[_PAST_FRAMES - frames_ago]

    @property
    def heading_for(self) -> float:
        """Where the lens ends if it is sent nowhere else."""
        return self.told[-1]

    def note_frame(self, frame: Frame, profile: CameraProfile) -> None:
        """Advance to this frame."""
        far, near = profile.lens_range
        told, latency = float(frame.lens_position), profile.latency_frames
        if not far - (near - far) <= told <= near + (near - far):
            raise InputError(
                f"frame {frame.index} has lens_position {told}, but the lens travels from "
                f"{far:g} to {near:g}"
            )
        if self.index is None:
            self.told, self.command = [told] * (_PAST_FRAMES + 1), told
            self.path[0] = told
        frames = min(self._advance_clock(frame), _PAST_FRAMES + latency)
        self.told = (self.told + self.told[-1:] * (frames + latency))[frames:]
        del self.told[_PAST_FRAMES + latency + 1 :]
        # The frame's own word overrules ours, since the loop knows of commands that went out late.
        play, self.asked = profile.hysteresis_dioptres / 2, self.resting
        self.told[_PAST_FRAMES] = min(max(self.told[_PAST_FRAMES], told - play), told + play)
        steps = np.arange(1 - frames, latency + _FUTURE_FRAMES) + _PAST_FRAMES
        path = _follow(
            np.array(self.told), steps, self.path, DELAY, lags(profile), _SPEED * (near - far)
        )
        self.path = np.ascontiguousarray(path[:, frames - 1 :])

    def _advance_clock(self, frame: Frame) -> int:
        """Frames since the last. A clock or count that jumps back counts as one frame time."""
        index = int(check_number("a frame's index", frame.index))
        timestamp_ns = int(frame.timestamp_ns) if math.isfinite(frame.timestamp_ns) else 0
        frames = 1 if self.index is None else max(index - self.index, 1)
        period_s = (timestamp_ns - self.timestamp_ns) / frames / 1e9
        if self.index is not None and _PLAUSIBLE_PERIOD_S[0] < period_s < _PLAUSIBLE_PERIOD_S[1]:
            self.period_s = period_s
        self.elapsed_s = min(frames * self.period_s, _PLAUSIBLE_PERIOD_S[1])
        restarted = self.index is not None and index < self.index  # which outlasts any move
        self.index, self.timestamp_ns = index, timestamp_ns
        return _PAST_FRAMES if restarted else frames

    def send(self, target: float, profile: CameraProfile, limits: tuple[float, float]) -> float:
        """Note a target for the lens, and return the command that reaches it."""
        far, near = limits
        target, last = min(max(target, far), near), self.heading_for
        if target != last:
            self.command = target + math.copysign(profile.hysteresis_dioptres / 2, target - last)
        self.told[-1] = self.target = target
        self.command = min(max(self.command, far), near)
        return self.command


@exact_kernel
def _follow(
    told: Floats,
    steps: NDArray[np.integer],
    last: Floats,
    delay: Floats,
    lag: Floats,
    speed: Floats,
) -> Floats:
    """The path from frame 1 of `last` through the frames `steps`, which index `told`."""
    path = np.empty((2, steps.size + 1, delay.size))
    path[:, 0] = last[:, 1]
    for timing in range(delay.size):
        position, sigma = last[0, 1, timing], last[1, 1, timing]
        for step in range(steps.size):
            gap = told[min(max(steps[step] - int(delay[timing]), 0), told.size - 1)] - position
            move = min(abs(gap) * (1 - lag[timing]), speed[timing])
            position += math.copysign(move, gap)
            # The truth lies between the hypotheses. A stepper's error grows until it stops.
            if move == speed[timing]:
                sigma = max(sigma + 0.13 * move, 0.35 * move)
            else:
                sigma = max(math.hypot(0.012, 0.17 * lag[timing]) * abs(gap), sigma / 3)
            path[0, step + 1, timing], path[1, step + 1, timing] = position, sigma
    return path
