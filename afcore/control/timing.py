"""Where the lens is during each frame, under every hypothesis about its timing.

Positions are where the lens arrives, in dioptres, which hysteresis sets apart from the command.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from afcore.checks import check_number
from afcore.errors import InputError
from afcore.frame import Floats, Frame
from afcore.jit import exact_kernel
from afcore.profile import CameraProfile


class _Timing(NamedTuple):
    """One hypothesis."""

    odds: float
    delay: int = 0
    """Whole frames of latency beyond the profile's."""
    fraction: float = 0.0
    """The share of an exposure that is over before a move."""
    lag: float = 0.0
    """The share of a move that a slow VCM leaves for each later frame. Negative overshoots."""
    speed: float = 1.0
    """A stepper's, in travels a frame."""
    doubt: float = 0.012
    """The sigma of the position after a move, as a share of the move."""
    wobble: float = 0.0
    """The defocus that blurs as much as the coil's ringing does, as a share of the move."""


_NEARBY = (-1, 0, 1)
TIMINGS = np.array(
    [_Timing(0)]
    # Ringing displaces a short exposure, and blurs one that lasts a few of its periods.
    + [_Timing(odds, doubt=doubt) for odds, doubt in ((4, 0.06), (2, 0.16))]
    + [_Timing(4, doubt=0.05, wobble=wobble) for wobble in (0.13, 0.25)]
    + [_Timing(1.5, delay, doubt=0.05, wobble=0.2) for delay in (-1, 1)]
    + [_Timing(1, 0, fraction, doubt=0.05, wobble=0.3) for fraction in (0.25, 0.65)]
    + [_Timing(odds, delay) for delay, odds in ((-2, 1), (-1, 6), (1, 8), (2, 3), (3, 1), (4, 1))]
    + [_Timing(2.5 - abs(delay) / 2, delay, cut) for delay in _NEARBY for cut in (0.2, 0.5, 0.8)]
    + [
        _Timing(2 / 3 ** abs(delay), delay, lag=lag)
        for delay in _NEARBY
        for lag in (0.15, 0.29, 0.43)
    ]
    + [
        _Timing(0.6 / 2 ** abs(delay), delay, fraction, lag)
        for delay in _NEARBY
        for fraction, lag in ((0.2, 0.33), (0.45, 0.17), (0.5, 0.36), (0.72, 0.17), (0.75, 0.36))
    ]
    + [_Timing(0.7, delay, lag=lag) for delay in (-1, 0) for lag in (-0.12, -0.27)]
    + [_Timing(0.3, 0, 0.25, speed=speed) for speed in 0.2 * 0.82 ** np.arange(13)]
)
"""One hypothesis a row, the first being the profile's."""
_ODDS, DELAY, FRACTION, _LAG, _SPEED, _OWN_DOUBT, _WOBBLE = np.ascontiguousarray(TIMINGS.T)
STEPPERS = _SPEED < 1
_GLIDE = FRACTION * ((_LAG > 0) | STEPPERS)
BLEND = FRACTION - _GLIDE
"""The share of an exposure that shows the last position. A slow lens shows one between the two."""
# The truth lies between the hypotheses.
_DOUBT = np.sqrt(_OWN_DOUBT**2 + (0.15 * _LAG) ** 2 + 0.07**2 * (_GLIDE > 0))
RINGING = _WOBBLE / _DOUBT
"""Times the sigma of a position, this gives the wobble, since both die away after a move."""

_PAST_FRAMES = 16
_FUTURE_FRAMES = int(DELAY.max()) + 1
_LAST_TOLD = _PAST_FRAMES - 1 - DELAY.astype(int)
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
    return np.where(_LAG != 0, _LAG, profile.first_frame_shortfall)


def _dynamics(profile: CameraProfile) -> Floats:
    far, near = profile.lens_range
    return np.array([DELAY, lags(profile), _SPEED * (near - far), _GLIDE, _DOUBT])


@dataclass
class LensModel:
    """The commands sent, and the path that they give the lens."""

    told: list[float] = field(default_factory=list)
    """The command in force by the profile's latency, for recent and coming frames."""
    path: Floats = field(default_factory=lambda: np.zeros((3, 2, len(TIMINGS))))
    """[position, its sigma or where the move ends, frame, timing]. The frames are the last, this
    one, and those to come."""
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
            self.path[::2] = told
        frames = min(self._advance_clock(frame), _PAST_FRAMES + latency)
        self.told = (self.told + self.told[-1:] * (frames + latency))[frames:]
        del self.told[_PAST_FRAMES + latency + 1 :]
        # The frame's own word overrules ours, since the loop knows of commands that went out late.
        play, self.asked = profile.hysteresis_dioptres / 2, self.resting
        self.told[_PAST_FRAMES] = min(max(self.told[_PAST_FRAMES], told - play), told + play)
        steps = np.arange(1 - frames, latency + _FUTURE_FRAMES) + _PAST_FRAMES
        path = _follow(np.array(self.told), steps, self.path, _dynamics(profile))
        self.path = np.ascontiguousarray(path[:, frames - 1 :])

    def exposure(self, profile: CameraProfile) -> Floats:
        """[position, its sigma or its wobble, before this frame's move or after it, timing].

        Where a move ends before the exposure, `before` is where a late command leaves the lens.
        """
        lens = self.path[:, :2].copy()
        lens[2] = RINGING * lens[1]
        last = np.array(self.told)[_LAST_TOLD.clip(max=len(self.told) - 1)]
        lens[0, 0] += (BLEND == 0) * ~STEPPERS * (1 - lags(profile)) * (last - lens[0, 0])
        return lens

    def paths(self, targets: Floats, frames: int, profile: CameraProfile) -> Floats:
        """For each target if it were sent now, `path` up to so many frames after this one."""
        told, steps = np.array(self.told), np.arange(1, frames + 1) + _PAST_FRAMES
        return _follow_each(targets, told, steps, self.path, _dynamics(profile))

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
def _follow(told: Floats, steps: NDArray[np.integer], last: Floats, dynamics: Floats) -> Floats:
    """The path from frame 1 of `last` through the frames `steps`, which index `told`."""
    path = np.empty((3, steps.size + 1, dynamics.shape[1]))
    for timing in range(dynamics.shape[1]):
        delay, lag, speed, glide, doubt = dynamics[:, timing]
        shown, sigma, position = last[:, 1, timing]
        path[0, 0, timing], path[1, 0, timing], path[2, 0, timing] = shown, sigma, position
        for step in range(1, steps.size + 1):
            gap = told[min(max(steps[step - 1] - int(delay), 0), told.size - 1)] - position
            move = math.copysign(min(abs(gap) * (1 - lag), speed), gap)
            position += move
            if abs(move) == speed:  # a stepper's error grows until it stops
                sigma = max(sigma + 0.05 * speed, 0.15 * speed)
            else:
                sigma = max(doubt * abs(gap), sigma / 3)
            path[0, step, timing] = position - glide * move
            path[1, step, timing], path[2, step, timing] = sigma, position
    return path


@exact_kernel
def _follow_each(
    targets: Floats, told: Floats, steps: NDArray[np.integer], last: Floats, dynamics: Floats
) -> Floats:
    paths = np.empty((targets.size, 3, steps.size + 2, dynamics.shape[1]))
    for n, target in enumerate(targets):
        told[-1] = target
        paths[n, :, 0] = last[:, 0]
        paths[n, :, 1:] = _follow(told, steps, last, dynamics)
    return paths
