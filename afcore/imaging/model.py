"""What depth and deblurring ask of a learned model. `afmodels` supplies one."""

from typing import Protocol

from afcore.imaging.planes import Plane


class PairModel(Protocol):
    """Both methods take one channel of a `DualPixelPair`'s light, and keep its shape."""

    def disparity(self, left: Plane, right: Plane) -> tuple[Plane, Plane]:
        """Disparity in pixels, and confidence from 0 to 1."""

    def sharp(self, left: Plane, right: Plane) -> Plane:
        """The scene as it would be in focus, in the same linear light."""
