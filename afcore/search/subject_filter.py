"""Estimating the subject's position and speed, and this unit's true gain, from phase.

A reading is `gain * (subject - lens)`. For a fixed gain that is linear, so there is one Kalman
filter for each gain on a ladder and each of two motions, still and moving, weighted by how well it
has predicted. Every reading is paired with its own lens position: the lens never has to wait.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from afcore.frame import Floats
from afcore.profile import CameraProfile
from afcore.search.groups import Group
from afcore.search.lens_model import LensModel

_STEPS = np.geomspace(0.1, 4.0, 75)
GAINS = np.concatenate([-_STEPS[::-1], _STEPS])
"""True gain over the profile's."""

_STILL, _MOVING = 0, 1
_WRONG_PROFILE_CHANCE = 0.003
_UNREACHABLE_CHANCE = 0.01
_SIGN_DOUBT = 0.01
_MOVING_CHANCE = 0.03
_STARTS_PER_S, _STOPS_PER_S = 0.05, 1.0
_SPEED_TIME_S = 0.3  # acceleration times this is the speed to expect of a subject that moves
_GAIN_REVIVAL_PER_S = 4e-6
_SURPRISE_CHANCE = 0.05
_ACCELERATION_TIME_S = 0.06  # how long a random acceleration lasts


class Belief(NamedTuple):
    """The subject at some moment, in dioptres and seconds."""

    position: float
    sigma: float
    speed: float
    moving: bool


def _gain_prior(profile: CameraProfile) -> Floats:
    size = np.log(np.abs(GAINS))
    unknown = np.exp(-0.5 * ((size + 0.1) / 0.7) ** 2)
    prior: Floats = unknown / unknown.sum()
    if profile.disparity_per_dioptre is not None:
        known = (GAINS > 0) * np.exp(-0.5 * (size / max(profile.gain_uncertainty, 0.04)) ** 2)
        prior = known / known.sum() + _WRONG_PROFILE_CHANCE * prior
    prior /= prior.sum()
    return prior


@dataclass
class SubjectFilter:
    """Arrays are [motion, gain]."""

    learned_gains: Floats
    """The chance of each gain, as earlier searches left it."""
    weights: Floats
    state: Floats = field(default_factory=lambda: np.zeros((5, 2, GAINS.size)))
    """Position, speed, and the position, cross and speed terms of their covariance."""
    started: bool = False

    @classmethod
    def for_profile(cls, profile: CameraProfile) -> Self:
        """A filter that knows only what the profile says."""
        prior = _gain_prior(profile)
        return cls(prior, np.outer((1.0, 0.0), prior))

    def forget_subject(self) -> None:
        """Drop the subject, and whatever was concluded about gain since `keep_gain`."""
        self.started = False
        self.weights = np.outer((1.0, 0.0), self.learned_gains)

    def keep_gain(self, profile: CameraProfile) -> None:
        """Carry the present view of gain over to later searches, loosely: scenes bend it."""
        blurred = np.convolve(self.weights.sum(axis=0), (0.25, 0.5, 0.25), mode="same")
        self.learned_gains = 0.97 * blurred / blurred.sum() + 0.03 * _gain_prior(profile)

    @property
    def sign(self) -> int:
        """The sign of the true gain over the profile's, or 0 while it is in doubt."""
        positive = self.weights[:, _STEPS.size :].sum()
        return 1 if positive > 0.9 else -1 if positive < 0.1 else 0

    @property
    def gain(self) -> float:
        """The likeliest true gain over the profile's."""
        return float(GAINS[self.weights.sum(axis=0).argmax()])

    def start(self, reading: Group, lens: LensModel, profile: CameraProfile, sign: int = 0) -> None:
        """Begin with a first reading. Gains that would put the subject out of reach lose weight.

        `sign` is that of the gain, if another object has just shown it.
        """
        gains = self.learned_gains
        if sign and (doubt := gains[GAINS * sign < 0].sum()) > _SIGN_DOUBT:
            gains = np.where(GAINS * sign < 0, _SIGN_DOUBT / doubt, 1 / (1 - doubt + 1e-9)) * gains
        self.state[:] = 0
        self.state[0] = position = lens.position + reading.value / GAINS
        self.state[2] = variance = (reading.sigma / GAINS) ** 2 + lens.sigma**2
        self.state[4, _MOVING] = (_acceleration(profile) * _SPEED_TIME_S) ** 2
        far, near = profile.lens_range
        outside = np.maximum(np.maximum(far - position, position - near), 0)
        reachable = np.exp(-0.5 * outside**2 / (variance + profile.focus_tolerance**2))
        weights = gains * (reachable + _UNREACHABLE_CHANCE) / np.abs(GAINS)
        self.weights = np.outer((1 - _MOVING_CHANCE, _MOVING_CHANCE), weights / weights.sum())
        self.started = True

    def advance(self, seconds: float, profile: CameraProfile) -> None:
        """Let time pass, during which the subject may start or stop."""
        if not self.started:
            return
        acceleration = _acceleration(profile)
        starts, stops = (-math.expm1(-rate * seconds) for rate in (_STARTS_PER_S, _STOPS_PER_S))
        stayed = self.weights * ((1 - starts,), (1 - stops,))
        switched = (self.weights * ((starts,), (stops,)))[::-1]
        weights = stayed + switched + 1e-300
        share = switched / weights
        # No gain is ever ruled out for good.
        revived = _GAIN_REVIVAL_PER_S * seconds * weights.sum(axis=1, keepdims=True)
        self.weights = weights + revived * self.learned_gains

        # Each filter takes in the share of the other motion that has switched to it.
        other = self.state[:, ::-1].copy()
        other[4, _MOVING] = (acceleration * _SPEED_TIME_S / 2) ** 2
        gap = other - self.state
        self.state += share * gap
        position, speed, variance, cross, speed_variance = self.state
        spread = share * (1 - share)
        variance += spread * gap[0] ** 2
        cross += spread * gap[0] * gap[1]
        speed_variance += spread * gap[1] ** 2
        self.state[(1, 3, 4), _STILL] = 0

        position += speed * seconds
        variance += seconds * (2 * cross + seconds * speed_variance)
        cross += seconds * speed_variance
        kick = acceleration**2 * seconds * _ACCELERATION_TIME_S
        variance[_MOVING] += kick * seconds**2 / 3
        cross[_MOVING] += kick * seconds / 2
        speed_variance[_MOVING] += kick
        variance[_STILL] += (0.05 * profile.focus_tolerance) ** 2 * seconds

    def _innovation(self, reading: Group, lens: LensModel) -> tuple[Floats, Floats, Floats]:
        """Each filter's error in dioptres, its variance, and the weight that it would leave."""
        error = lens.position + reading.value / GAINS - self.state[0]
        variance = self.state[2] + (reading.sigma / GAINS) ** 2 + lens.sigma**2
        return error, variance, self.weights * _density(error, variance) / np.abs(GAINS)

    def plausibility(self, reading: Group, lens: LensModel, profile: CameraProfile) -> float:
        """The odds that a reading is of our subject, rather than of something else altogether."""
        far, near = profile.lens_range
        likelihood = float(self._innovation(reading, lens)[2].sum())
        return likelihood * (near - far) * abs(self.gain) / _SURPRISE_CHANCE

    def update(self, reading: Group, lens: LensModel) -> None:
        """Take in a reading of the subject."""
        self._correct(*self._innovation(reading, lens))

    def locate(self, position: float, sigma: float, profile: CameraProfile) -> None:
        """Take in a position that owes nothing to the gain, unless it is of something else."""
        error, variance = position - self.state[0], self.state[2] + sigma**2
        weights = self.weights * _density(error, variance)
        if weights.sum() * (profile.lens_range[1] - profile.lens_range[0]) > 1:
            self._correct(error, variance, weights)

    def _correct(self, error: Floats, error_variance: Floats, weights: Floats) -> None:
        self.weights = weights / weights.sum()
        position, speed, variance, cross, speed_variance = self.state
        position_gain, speed_gain = variance / error_variance, cross / error_variance
        position += position_gain * error
        speed += speed_gain * error
        speed_variance -= speed_gain * cross
        cross *= 1 - position_gain
        variance *= 1 - position_gain

    def belief(self, seconds_ahead: float = 0.0) -> Belief:
        """The subject under the likelier motion and the likelier sign of gain, never a blend."""
        motion = int(self.weights[_MOVING].sum() > 0.5)
        weights = self.weights[motion]
        positions = self.state[0, motion] + seconds_ahead * self.state[1, motion]
        positive = weights[_STEPS.size :].sum() >= weights[: _STEPS.size].sum()
        side = slice(_STEPS.size, None) if positive else slice(_STEPS.size)
        share = weights[side] / weights[side].sum()
        position = float(share @ positions[side])
        variance = weights @ (self.state[2, motion] + (positions - position) ** 2) / weights.sum()
        speed = float(share @ self.state[1, motion, side])
        return Belief(position, math.sqrt(variance), speed, bool(motion))


def _density(error: Floats, variance: Floats) -> Floats:
    """Student's t with 6 degrees of freedom: sigmas are estimates too."""
    density: Floats = 0.383 * (1 + error**2 / (6 * variance)) ** -3.5 / np.sqrt(variance)
    return density


def _acceleration(profile: CameraProfile) -> float:
    return profile.tuning.subject_acceleration_px / profile.blur_px_per_dioptre
