"""Another package's camera, with what the board commands need of one."""

from typing import Any

import numpy as np

from afcore.devices import Camera
from afcore.errors import DeviceError
from afcore.frame import DISPLAY_GAMMA, Frame, Pixels

CAMERA_NEEDS = ("read", "clock_ns", "close")


class OutsideCamera(Camera):
    """Passes everything on to `device`, and makes pictures from its frames if it has none."""

    def __init__(self, device: Any) -> None:
        self.device = device
        self.levels: tuple[float, float | None] = (0.0, None)
        """Black and white, for `picture`."""
        self._frame: Frame | None = None
        for name in ("hold_exposure", "use_full_size", "use_preview_size"):
            if hasattr(device, name):
                setattr(self, name, getattr(device, name))

    def read(self, timeout_s: float = 1.0) -> Frame:
        try:
            frame = self.device.read(timeout_s)
        except OSError as error:
            raise DeviceError(f"cannot read the camera: {error}") from error
        if not isinstance(frame, Frame):
            raise DeviceError(f"the camera's read gave a {type(frame).__name__}, not a Frame")
        self._frame = frame
        return frame

    def picture(self) -> Pixels:
        """The last frame read, to look at. 8-bit pixels are taken to have a gamma already."""
        if hasattr(self.device, "picture"):
            return np.asarray(self.device.picture())
        frame = self._frame
        views = (
            [v for v in (frame.image, frame.left, frame.right) if v is not None] if frame else []
        )
        if not views:
            raise DeviceError("the camera has given no pixels yet")
        if views[0].dtype == np.uint8:
            return np.asarray(np.rint(np.mean(views, axis=0)), np.uint8)
        linear, (black, white) = np.mean(views, axis=0, dtype=np.float32), self.levels
        shares = np.clip((linear - black) / max((white or linear.max()) - black, 1e-9), 0, 1)
        return np.asarray(np.rint(255 * shares ** (1 / DISPLAY_GAMMA)), np.uint8)

    def clock_ns(self) -> int:
        return int(self.device.clock_ns())

    def close(self) -> None:
        self.device.close()
