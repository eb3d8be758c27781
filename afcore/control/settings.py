"""The choices that a user can change while autofocus runs."""

from dataclasses import dataclass
from enum import StrEnum

from afcore.checks import check_choice, check_range
from afcore.control.decision import Mode, Strategy
from afcore.window import Window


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

    def __post_init__(self) -> None:
        checked = {
            "strategy": check_choice("strategy", self.strategy, Strategy),
            "mode": check_choice("mode", self.mode, Mode),
            "window": None if self.window is None else Window.checked(self.window),
            "limits": None if self.limits is None else check_range("limits", self.limits),
            "prefer": check_choice("prefer", self.prefer, Prefer),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
