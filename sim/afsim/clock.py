"""Time that passes only when told to."""


class VirtualClock:
    """Starts at 0. Its methods stand in for those of the `time` module."""

    def __init__(self) -> None:
        self.now_ns = 0

    def monotonic(self) -> float:
        """The time in seconds."""
        return self.now_ns / 1e9

    def sleep(self, seconds: float) -> None:
        """Let time pass, at once."""
        self.now_ns += max(0, round(seconds * 1e9))
