"""A motor's move at constant speed."""

from typing import NamedTuple, Self


class Motion(NamedTuple):
    """From `start` at `start_s` to `goal` at `end_s`."""

    start: float
    goal: float
    start_s: float
    end_s: float

    @classmethod
    def resting(cls, position: float) -> Self:
        """No move at all."""
        return cls(position, position, -1.0, -1.0)

    @classmethod
    def at_speed(cls, start: float, goal: float, start_s: float, per_second: float) -> Self:
        """A move that takes as long as its speed needs."""
        return cls(start, goal, start_s, start_s + abs(goal - start) / per_second)

    def position(self, time_s: float) -> float:
        """Where it is then."""
        if time_s >= self.end_s:
            return self.goal
        if time_s <= self.start_s:
            return self.start
        share = (time_s - self.start_s) / (self.end_s - self.start_s)
        return self.start + share * (self.goal - self.start)
