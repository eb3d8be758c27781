"""What deblurring a clip asks of a recurrent model. `afmodels` supplies one."""

from typing import Any, Protocol

from afcore.imaging.deblurring.noise import Noise
from afcore.imaging.pair import DualPixelPair
from afcore.imaging.planes import Plane
from afcore.imaging.video.history import Mean
from afcore.imaging.video.shot import Shot


class VideoModel(Protocol):
    """It holds no state, so that one model can serve several clips at once."""

    def step(self, shot: Shot, memory: Any) -> tuple[Plane, Any]:
        """The newest frame's sharp luma, and the next step's memory. A shot starts with None."""


class LearnedRecursion:
    """A model in the place of `RecursiveDeconvolution`."""

    unit = 1

    def __init__(self, model: VideoModel) -> None:
        self._model, self._memory = model, None

    def extended(self, shot: Shot, frame: Mean, noise: Noise) -> Shot:
        """The shot with one more frame."""
        return shot.followed_by(frame, noise)

    def sharp(self, shot: Shot, pair: DualPixelPair) -> Plane:
        """The sharp luma of the shot's newest frame."""
        sharp, self._memory = self._model.step(shot, self._memory if shot.motion else None)
        return sharp
