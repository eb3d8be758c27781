"""ANCC where it is enough, and the network where it is not."""

from dataclasses import replace

import numpy as np

from afcore.frame import DefocusMap, Frame
from afcore.io.atomic import PathLike
from afcore.measure.estimators import AnccDefocus
from afcore.profile import CameraProfile
from afcore.window import WHOLE_FRAME, Window
from afmodels.defocus.features import USUAL_SPLIT
from afmodels.defocus.mobilenet import MobileNetDefocus


class CascadeDefocus:
    """Asks `MobileNetDefocus` only when ANCC is unsure of most tiles: in dim light, or far from
    focus. Holding focus in good light then costs no more than with ANCC."""

    def __init__(self, profile: CameraProfile, model: PathLike | None = None) -> None:
        self.profile = profile
        gain = profile.disparity_per_dioptre or USUAL_SPLIT * profile.blur_px_per_dioptre
        self._ancc = AnccDefocus(replace(profile, disparity_per_dioptre=gain))
        self._network = MobileNetDefocus(profile, model)
        self.model_sha256 = self._network.model_sha256

    def estimate(
        self, frame: Frame, grid: tuple[int, int] = (3, 4), window: Window = WHOLE_FRAME
    ) -> DefocusMap:
        """Defocus for a grid of tiles over `window`."""
        if frame.left is not None:
            found = self._ancc.estimate(frame, grid, window)
            sure = found.sigma < self.profile.focus_tolerance
            # Where ANCC finds no match at all, as on stripes, the network often gives a false one.
            silent = found.whole is not None and found.whole[1] == np.inf
            if silent or 2 * np.count_nonzero(sure) >= sure.size:
                return found
        return self._network.estimate(frame, grid, window)
