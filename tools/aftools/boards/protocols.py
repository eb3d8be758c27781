"""What showing and shooting need of a board. Unlike the drivers, these load on any system."""

from typing import Protocol, runtime_checkable

from afcore.devices import Camera, Lens
from afcore.frame import Pixels
from afcore.profile import CameraProfile
from afdrivers.faults import FaultLog


class PictureCamera(Camera, Protocol):
    """A camera whose frames can also be looked at."""

    def picture(self) -> Pixels:
        """The last frame read, in 8-bit RGB or grey."""
        ...


@runtime_checkable
class HoldsExposure(Protocol):
    """A camera whose auto-exposure can be stopped."""

    def hold_exposure(self, held: bool = True) -> None: ...


@runtime_checkable
class TakesStills(Protocol):
    """A camera with a slow mode for its largest pictures."""

    def use_full_size(self) -> None: ...

    def use_preview_size(self) -> None: ...


class AnyBoard(Protocol):
    """An `afdrivers.Board`, or the simulator or a file in its place."""

    profile: CameraProfile
    camera_path: str
    lens_path: str
    faults: FaultLog

    @property
    def camera(self) -> PictureCamera: ...

    @property
    def lens(self) -> Lens: ...
