"""Adding a range from outside to any camera's frames."""

from collections.abc import Callable
from dataclasses import replace

from afcore.devices import Camera
from afcore.frame import Frame, RangeMap


class RangedCamera(Camera):
    """`camera`, with whatever `ranger` returns for each frame: a range, or None between them."""

    def __init__(self, camera: Camera, ranger: Callable[[Frame], RangeMap | None]) -> None:
        self._camera, self._ranger = camera, ranger

    def read(self, timeout_s: float = 1.0) -> Frame:
        """The camera's newest frame, with its range."""
        frame = self._camera.read(timeout_s)
        return replace(frame, range=self._ranger(frame))

    def clock_ns(self) -> int:
        """The camera's time."""
        return self._camera.clock_ns()

    def close(self) -> None:
        """Close the camera."""
        self._camera.close()
