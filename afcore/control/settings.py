"""The choices that a user can change while autofocus runs."""

from dataclasses import dataclass
from enum import StrEnum

from afcore.checks import check_choice, check_number, check_range
from afcore.control.decision import Mode, Strategy
from afcore.control.video.pull import LONGEST_PULL_S
from afcore.errors import InputError
from afcore.window import WeightedWindow, Window, check_windows


class Prefer(StrEnum):
    """Which object to take when the window holds several depths."""

    NEAR = "near"
    FAR = "far"
    LARGEST = "largest"


@dataclass(frozen=True)
class Settings:
    """See `Autofocus`. Plain strings and sequences are accepted, and checked."""

    strategy: Strategy = Strategy.HYBRID
    mode: Mode = Mode.AUTO
    window: Window | None = None
    limits: tuple[float, float] | None = None
    prefer: Prefer = Prefer.NEAR
    windows: tuple[WeightedWindow, ...] = ()
    """Two or more, in place of `window`."""
    pull_s: float = 0.0
    track: bool = False

    def __post_init__(self) -> None:
        if self.track not in (True, False):
            raise InputError(f"track must be True or False, not {self.track!r}")
        windows = check_windows(self.windows)
        if windows and self.window is not None:
            raise InputError("give either window or windows, not both")
        if len(windows) == 1:
            object.__setattr__(self, "window", windows[0].window)
        checked = {
            "strategy": check_choice("strategy", self.strategy, Strategy),
            "mode": check_choice("mode", self.mode, Mode),
            "window": None if self.window is None else Window.checked(self.window),
            "limits": None if self.limits is None else check_range("limits", self.limits),
            "prefer": check_choice("prefer", self.prefer, Prefer),
            "windows": windows if len(windows) > 1 else (),
            "pull_s": check_number("pull_s", self.pull_s, 0, LONGEST_PULL_S),
            "track": bool(self.track),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @property
    def main_window(self) -> Window | None:
        """The only window, or the first of the heaviest."""
        return max(self.windows, key=lambda w: w.weight).window if self.windows else self.window

    @property
    def weighted(self) -> bool:
        """Whether some windows count for more than others."""
        return len({each.weight for each in self.windows}) > 1
