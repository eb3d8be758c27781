"""The posterior after a verdict, when it has one mode: the subject's position and speed.

It is an interacting multiple model filter (Blom and Bar-Shalom, 1988) with two Kalman filters,
for a subject that is still and for one that moves.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from afcore.frame import Floats

_STARTS_PER_S, _STOPS_PER_S = 0.05, 1.0
_START_TIME_S = 0.15  # acceleration times this is the speed of a subject that has just started
_ACCELERATION_TIME_S = 0.06  # how long a random acceleration lasts


@dataclass
class Track:
    """In dioptres and seconds. The last axis is still, moving."""

    state: Floats
    """Position, speed, and the position, cross and speed terms of their covariance."""
    weights: Floats

    @classmethod
    def at(
        cls, position: float, sigma: float, speed: float = 0.0, speed_sigma: float = 0.0
    ) -> Self:
        """A subject that is still, unless a speed is given."""
        state = np.array(
            [[position, position], [0, speed], [sigma**2] * 2, [0, 0], [0, speed_sigma**2]]
        )
        return cls(state, np.array([0.01, 0.99] if speed else [0.999, 0.001]))

    @property
    def moving(self) -> bool:
        """Whether the subject more likely moves than not."""
        return bool(self.weights[1] > 0.5)

    def position(self, seconds_ahead: float = 0.0) -> float:
        """Under the likelier motion."""
        position, speed = self.state[:2, int(self.moving)]
        return float(position + seconds_ahead * speed)

    @property
    def sigma(self) -> float:
        """Of `position` now."""
        return math.sqrt(self.state[2, int(self.moving)])

    def advance(self, seconds: float, acceleration: float, drift: float) -> None:
        """Let time pass. A still subject strays by `drift` in a second."""
        switched = -np.expm1(-seconds * np.array([_STARTS_PER_S, _STOPS_PER_S])) * self.weights
        self.weights = self.weights - switched + switched[::-1] + 1e-12
        # Each filter takes in the share of the other that has switched to it.
        share, other = switched[::-1] / self.weights, self.state[:, ::-1].copy()
        other[4, 1] = (acceleration * _START_TIME_S) ** 2
        gap = other - self.state
        self.state += share * gap
        self.state[2:] += share * (1 - share) * gap[[0, 0, 1]] * gap[[0, 1, 1]]
        self.state[(1, 3, 4), 0] = 0

        position, speed, variance, cross, speed_variance = self.state
        position += speed * seconds
        variance += seconds * (2 * cross + seconds * speed_variance)
        cross += seconds * speed_variance
        kick = acceleration**2 * seconds * _ACCELERATION_TIME_S
        self.state[2:, 1] += kick * seconds**2 / 3, kick * seconds / 2, kick
        variance[0] += drift**2 * seconds

    def densities(self, position: float, sigma: float) -> Floats:
        """Of a reading under each motion, times its weight: Student's t of 6 degrees."""
        variance = self.state[2] + sigma**2
        tail = (1 + (position - self.state[0]) ** 2 / (6 * variance)) ** -3.5
        densities: Floats = 0.383 * self.weights * tail / np.sqrt(variance)
        return densities

    def update(self, position: float, sigma: float) -> None:
        """Take in a reading of the subject's position."""
        densities = self.densities(position, sigma)
        self.weights = densities / densities.sum()
        gains = self.state[2:4] / (self.state[2] + sigma**2)
        self.state[:2] += gains * (position - self.state[0])
        self.state[4] -= gains[1] * self.state[3]
        self.state[2:4] *= 1 - gains[0]
