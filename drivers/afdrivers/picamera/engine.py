"""What `Focus` and the camera need of whatever runs the controller."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from afcore.control.loop import FocusLoop
from afcore.profile import CameraProfile
from afcore.window import WeightedWindow
from afdrivers.af_controls import AfControls
from afdrivers.faults import FaultLog


class Engine(Protocol):
    """Hold `changed` around `apply`, `send`, `aim` and any use of `controls`."""

    picam2: Any
    lens_path: str
    faults: FaultLog
    profile: CameraProfile
    controls: AfControls
    changed: threading.Condition
    """Held while a frame is answered, and notified after."""

    @property
    def loop(self) -> FocusLoop | None: ...

    @property
    def error(self) -> str | None:
        """Why focus has stopped, if it has."""
        ...

    def apply(self, controls: Mapping[str, Any]) -> None:
        """Act on libcamera's focus controls."""
        ...

    def send(self, name: str, *args: Any) -> None:
        """Queue a call on the controller."""
        ...

    def aim(self, windows: Sequence[WeightedWindow], frame_index: int | None = None) -> None:
        """Focus there, in shares of the picture, unless `AfMetering` asks for other windows."""
        ...

    def before_start(self) -> None:
        """The camera is configured, and about to start."""
        ...

    def after_start(self) -> None:
        """The camera has started."""
        ...

    def take(self, request: Any) -> None:
        """See a completed request, in picamera2's thread. Must not raise."""
        ...
