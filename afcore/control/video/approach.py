"""Going to a new subject by phase: from one side, and eased if that is asked for."""

import math
from dataclasses import dataclass

from afcore.control.depths import Group
from afcore.control.moment import Moment
from afcore.control.video.pull import Pull

_SHORT_SIGMAS = 1.0
_MOST_LEGS = 4
_SETTLE_FRAMES = 2  # how much later than thought a lens may arrive


@dataclass
class Approach:
    """A far reading is wrong by a share of itself, so readings are not averaged: the surest leads.

    Positions are in dioptres.
    """

    subject: float
    sigma: float
    pull: Pull
    target: float | None = None
    legs: int = 0
    arrived: bool = False

    @property
    def lost(self) -> bool:
        """Whether the lens has come to rest too often, and not at the subject."""
        return self.legs > _MOST_LEGS

    def step(self, now: Moment, readings: list[Group]) -> float:
        """Take in a frame's depths, and say where to send the lens."""
        lens, tolerance = now.lens, now.tolerance
        reading = min(readings, key=lambda each: abs(each.value - self.subject) / each.support)
        passing = [lens.recent(n) for n in range(-1, _SETTLE_FRAMES + 1)]
        at_rest = self.target is not None and self.pull.done
        at_rest &= max(abs(each - lens.heading_for) for each in passing) < tolerance / 2
        sigma = math.hypot(reading.sigma, (max(passing) - min(passing)) / 3)
        agrees = abs(reading.value - self.subject) < 3 * self.sigma
        if at_rest or (agrees and sigma < self.sigma):
            self.subject, self.sigma = reading.value, sigma
        gap = self.subject - lens.heading_for
        self.legs += at_rest
        self.arrived = at_rest and abs(gap) < 2 * (tolerance + self.sigma)
        short = min(_SHORT_SIGMAS * self.sigma, abs(gap)) if abs(gap) > 2 * tolerance else 0.0
        self.target = now.reachable(self.subject - math.copysign(short, gap))
        self.arrived |= at_rest and self.target == lens.heading_for  # at a limit
        return self.pull.advance(lens, self.target)
