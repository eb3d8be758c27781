"""What happened in an episode, and what many of them come to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from afcore.control.decision import State
from afcore.frame import Floats

SHARP_DIOPTRES = 0.2
FALSE_LOCK_DIOPTRES = 0.4
MOST_FALSE_LOCKS = 0.01
ACQUIRE_FRAMES = 60
"""Continuous mode gets this long to find the subject before sharpness and travel are counted."""

VERDICTS = (State.FOCUSED, State.FAILED)


@dataclass(frozen=True, eq=False)
class Episode:
    """One run, frame by frame. Positions are in dioptres."""

    seed: int
    states: tuple[State, ...]
    commands: Floats
    """The answer to each frame."""
    focus: Floats
    """Where the lens truly focused."""
    subject: Floats
    """Where the subject truly was."""
    frame_rate: float
    sharp_dioptres: float = SHARP_DIOPTRES
    exposed_errors: Floats | None = None
    """The mean size of the defocus over each exposure, in which the lens may have travelled."""

    @property
    def errors(self) -> Floats:
        """How far out of focus each frame was."""
        if self.exposed_errors is not None:
            return self.exposed_errors
        return np.abs(self.subject - self.focus)

    @property
    def verdict_frame(self) -> int:
        """The index of the first frame answered `focused` or `failed`; the length if none was."""
        verdicts = (index for index, state in enumerate(self.states) if state in VERDICTS)
        return next(verdicts, len(self.states))

    @property
    def false_locks(self) -> Floats:
        """1 for each frame that was called focused while well out of focus."""
        focused = np.array([state is State.FOCUSED for state in self.states])
        return np.where(focused & (self.errors > FALSE_LOCK_DIOPTRES), 1.0, 0.0)

    def succeeded(self, wanted: State = State.FOCUSED) -> bool:
        """Whether the verdict was `wanted` and stayed so; if `focused`, on sharp frames only."""
        first = self.verdict_frame
        if set(self.states[first:]) != {wanted}:
            return False
        return wanted is State.FAILED or bool(self.errors[first:].max() <= self.sharp_dioptres)


@dataclass(frozen=True, kw_only=True)
class Score:
    """Shares run from 0 to 1."""

    episodes: int
    success: float
    """The share of episodes that succeeded or, in continuous mode, of frames that were sharp."""
    false_locks: float
    """The share of episodes with a false lock or, in continuous mode, of frames."""
    median_frames: float | None = None
    """The index of the frame that got the verdict, over all episodes."""
    p90_frames: float | None = None
    mean_frames: float | None = None
    travel: float | None = None
    """Commanded dioptres a second, in continuous mode."""
    worst_seeds: tuple[int, ...] = ()
    """Some episodes that fell short, to look into."""

    @classmethod
    def of_searches(cls, episodes: Sequence[Episode], wanted: State = State.FOCUSED) -> Self:
        """Score episodes of auto mode."""
        missed = [episode.seed for episode in episodes if not episode.succeeded(wanted)]
        frames = [episode.verdict_frame for episode in episodes]
        return cls(
            episodes=len(episodes),
            success=(len(episodes) - len(missed)) / len(episodes),
            false_locks=float(np.mean([episode.false_locks.max() for episode in episodes])),
            median_frames=float(np.median(frames)),
            p90_frames=float(np.percentile(frames, 90, method="higher")),
            mean_frames=float(np.mean(frames)),
            worst_seeds=tuple(missed[:10]),
        )

    @classmethod
    def of_tracks(cls, episodes: Sequence[Episode]) -> Self:
        """Score episodes of continuous mode."""
        sharp = [np.mean(e.errors[ACQUIRE_FRAMES:] <= e.sharp_dioptres) for e in episodes]
        moves = [
            np.abs(np.diff(e.commands[ACQUIRE_FRAMES:])).mean() * e.frame_rate for e in episodes
        ]
        return cls(
            episodes=len(episodes),
            success=float(np.mean(sharp)),
            false_locks=float(np.mean([episode.false_locks.mean() for episode in episodes])),
            travel=float(np.mean(moves)),
            worst_seeds=tuple(episodes[n].seed for n in np.argsort(sharp)[:10] if sharp[n] < 1),
        )


@dataclass(frozen=True)
class Target:
    """What afcore is to reach in one scenario, with false locks under 1% in all."""

    success: float = 0.0
    frames: int | None = None
    travel: float | None = None

    def misses(self, score: Score) -> list[str]:
        """The names of the scores that fall short."""
        short = {
            "success": score.success < self.success,
            "frames": self.frames is not None and (score.median_frames or 0) > self.frames,
            "travel": self.travel is not None and (score.travel or 0) >= self.travel,
            "false locks": score.false_locks >= MOST_FALSE_LOCKS,
        }
        return [name for name, missed in short.items() if missed]
