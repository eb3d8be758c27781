"""ANCC where it is enough, and the networks where they do better."""

import hashlib
import math
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from afcore.frame import DefocusMap, Frame
from afcore.io.atomic import PathLike
from afcore.measure.estimators import LEAST_WINDOW_PX, AnccDefocus, is_plain, with_some_gain
from afcore.profile import CameraProfile
from afcore.window import WHOLE_FRAME, Window
from afmodels.session import WEIGHTS

if TYPE_CHECKING:
    from afmodels.defocus.mobilenet import MobileNetDefocus
    from afmodels.defocus.two_frames import TwoFrameDefocus

DEFOCUS_WEIGHTS = WEIGHTS / "defocus.onnx"

_USUAL_ERROR = 0.2  # of the defocus: ANCC's sigma stays under this in good light
_WEAK_TILES = 1.35  # weak tiles lean on each other, so pooled they seem surer than they are


class CascadeDefocus:
    """ANCC's tiles, with the network's reading of the whole window when noise rules most of them.
    Plain frames go to `two_frames`.

    A shipped network is loaded on the first frame of its kind, so a camera with a phase grid of its
    own loads none. Unless `live`, it is loaded only when it is needed.
    """

    def __init__(
        self, profile: CameraProfile, model: PathLike | None = None, *, live: bool = True
    ) -> None:
        self.profile, self._model, self._live = profile, model, live
        self._ancc = AnccDefocus(with_some_gain(profile))
        self.model_sha256 = (
            hashlib.sha256(DEFOCUS_WEIGHTS.read_bytes()).hexdigest()
            if model is None
            else self._network.model_sha256
        )

    @cached_property
    def two_frames(self) -> "TwoFrameDefocus | None":
        """None unless the profile has optics."""
        if not self.profile.has_optics:
            return None
        from afmodels.defocus.two_frames import TwoFrameDefocus

        return TwoFrameDefocus(self.profile)

    def prepare(self, frame: Frame) -> None:
        """Load what frames of this kind need, so that no later one waits for it."""
        if self._live and frame.left is not None:
            blank = np.zeros((LEAST_WINDOW_PX,) * 2, frame.left.dtype)
            self._network.whole_window(Frame(0, 0, left=blank, right=blank))
        elif self._live and is_plain(frame) and self.two_frames:
            self.two_frames.signature(frame)

    def estimate(
        self, frame: Frame, grid: tuple[int, int] = (3, 4), window: Window = WHOLE_FRAME
    ) -> DefocusMap:
        """Defocus for a grid of tiles over `window`."""
        if frame.left is None:
            return (self._network if frame.phase is None else self._ancc).estimate(
                frame, grid, window
            )
        found = self._ancc.estimate(frame, grid, window)
        sure = found.sigma < self.profile.focus_tolerance + _USUAL_ERROR * np.abs(found.defocus)
        enough = 2 * np.count_nonzero(sure) >= sure.size or min(frame.left.shape) < LEAST_WINDOW_PX
        if enough or found.whole is None:
            return found
        learned = self._network.whole_window(frame, window)
        if learned.whole is None or math.isinf(learned.whole[1]):
            return found  # blank, or striped
        whole = min(found.whole, learned.whole, key=lambda reading: reading[1])
        # Without a gain in the profile, the sign of the network's defocus is a guess.
        likelihood = learned.likelihood if self.profile.disparity_per_dioptre else None
        return replace(found, sigma=_WEAK_TILES * found.sigma, whole=whole, likelihood=likelihood)

    @cached_property
    def _network(self) -> "MobileNetDefocus":
        from afmodels.defocus.mobilenet import MobileNetDefocus

        return MobileNetDefocus(replace(self._ancc.profile, picture_size=None), self._model)
