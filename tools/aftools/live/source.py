"""What the live view runs on."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from afcore.control.autofocus import Autofocus
from afcore.control.loop import FocusLoop, Step
from afcore.devices import Camera, Lens
from afcore.errors import AfcoreError
from afcore.frame import Frame, Pixels
from afcore.profile import CameraProfile
from afdrivers.faults import FaultLog
from aftools.boards.protocols import AnyBoard, PictureCamera

if TYPE_CHECKING:
    from aftools.live.card_scene import CardScene
    from aftools.live.playback import Player


class UnavailableError(AfcoreError):
    """A valid request that this source cannot meet, or not just now."""


class Pacer:
    """An observer that paces a virtual camera by the wall clock.

    `fall_behind` is told how many seconds late the loop is, so that the camera can drop frames as a
    real one would. Without it, the camera just slows down.
    """

    def __init__(self, fall_behind: Callable[[float], None] | None = None) -> None:
        self._fall_behind = fall_behind
        self._start_s: float | None = None

    def __call__(self, step: Step) -> None:
        frame_s = step.frame.timestamp_ns / 1e9
        if self._start_s is None:
            self._start_s = time.monotonic() - frame_s
        late_s = time.monotonic() - self._start_s - frame_s
        if late_s < 0:
            time.sleep(-late_s)
        elif self._fall_behind:
            self._fall_behind(late_s)
        else:
            self._start_s += late_s


@dataclass
class Source:
    """Devices, and the loop that runs `Autofocus` on them."""

    kind: Literal["camera", "emulator", "simulator", "stack", "recording"]
    name: str
    board: AnyBoard
    loop: FocusLoop
    pacer: Pacer | None = None
    describe: Callable[[], dict[str, Any]] = dict
    """What this kind of source adds to the status, or puts right in it."""
    scene: "CardScene | None" = None
    player: "Player | None" = None
    full_size: bool = True
    """Whether pictures are the sensor's largest, where that takes a change of mode."""
    bracket_step: float | None = None
    """In place of the depth of field, so that a stack gives every slice."""

    @property
    def controller(self) -> Autofocus:
        """The loop's present one."""
        assert isinstance(self.loop.controller, Autofocus)
        return self.loop.controller

    def need_lens(self) -> None:
        """Refuse to go on unless the frames follow the lens."""
        if self.kind == "recording":
            raise UnavailableError("a recording only plays: its lens cannot be moved")


@dataclass
class VirtualBoard:
    """The simulator or a file, in the shape of a board."""

    camera: PictureCamera
    lens: Lens
    profile: CameraProfile
    camera_path: str = "virtual"
    lens_path: str = "virtual"
    faults: FaultLog = field(default_factory=FaultLog)


class Developed(Camera):
    """Gives a camera a `picture`, which `develop` makes of its last frame."""

    def __init__(self, camera: Camera, develop: Callable[[Frame], Pixels]) -> None:
        self._camera, self._develop = camera, develop

    def read(self, timeout_s: float = 1.0) -> Frame:
        self._frame = self._camera.read(timeout_s)
        return self._frame

    def picture(self) -> Pixels:
        """The last frame read, to look at."""
        return self._develop(self._frame)

    def clock_ns(self) -> int:
        return self._camera.clock_ns()

    def close(self) -> None:
        self._camera.close()
