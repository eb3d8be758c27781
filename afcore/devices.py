"""What the loop needs of hardware. The simulator and focal stacks offer the same."""

from typing import Protocol, Self

from afcore.frame import Frame


class Device(Protocol):
    """Open once built. Inherit from a device protocol to get the context manager."""

    def close(self) -> None:
        """Leave the hardware safe and let go of it. Harmless when repeated."""
        ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


class Camera(Device, Protocol):
    """A source of frames."""

    def read(self, timeout_s: float = 1.0) -> Frame:
        """The newest frame not yet read; older ones are dropped, so no queue builds up.

        Its arrays are valid until the next `read`. Raises `FrameTimeoutError` if none comes,
        `EndOfFramesError` when a finite source runs out, and `DeviceError` if the camera is gone.
        """
        ...

    def clock_ns(self) -> int:
        """The time now, on the clock that stamps the frames."""
        ...


class Lens(Device, Protocol):
    """A focus actuator. Closing parks it, unless it was opened to hold.

    A subclass gives `limits` and `position` as properties, or declares them as class attributes.
    """

    @property
    def limits(self) -> tuple[float, float]:
        """The far and near ends of its travel, in dioptres."""
        ...

    @property
    def position(self) -> float:
        """Where it was last told to be, in dioptres."""
        ...

    def move(self, dioptres: float) -> None:
        """Start a move and return without waiting. Never goes past `limits`."""
        ...


class Stage(Device, Protocol):
    """Carries a target along the optical axis. Closing stops it."""

    @property
    def limits_mm(self) -> tuple[float, float]:
        """The ends of its travel."""
        ...

    def move_to(self, position_mm: float) -> None:
        """Move, and return on arrival. Refuses a position outside `limits_mm`."""
        ...

    def stop(self) -> None:
        """Halt at once."""
        ...
