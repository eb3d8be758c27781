"""The controller's measuring tools."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from afcore.frame import Frame, PhaseMap, Pixels
from afcore.measure.contrast import ContrastMeter
from afcore.measure.estimators import LEAST_WINDOW_PX, AnccDefocus, Estimator
from afcore.profile import CameraProfile
from afcore.search.groups import find_groups
from afcore.search.peak_fit import fit_peaks

ContrastMeasure = Callable[[Pixels], float]

_USUAL_DISPARITY_PER_BLUR = 0.3


class Instruments:
    """The measuring tools, with their work arrays. They hold nothing that decisions depend on."""

    def __init__(
        self,
        profile: CameraProfile,
        estimator: Estimator | None,
        contrast_measure: ContrastMeasure | None,
    ) -> None:
        gain = profile.disparity_per_dioptre
        gain = gain or _USUAL_DISPARITY_PER_BLUR * profile.blur_px_per_dioptre
        self.ancc = AnccDefocus(replace(profile, disparity_per_dioptre=gain, picture_size=None))
        self.estimator = estimator or self.ancc
        self.contrast_measure = contrast_measure
        self.contrast = ContrastMeter()
        self._ready: set[tuple[int, ...]] = set()

    def prepare(self, frame: Frame) -> None:
        """On the first frame of its kind, load every kernel that a later one could need."""
        pair, image = frame.left, frame.image
        kind: tuple[int, ...] = tuple(
            0 if view is None else view.dtype.num for view in (pair, image)
        )
        kind += (frame.phase is None, frame.range is None)
        if kind in self._ready:
            return
        self._ready.add(kind)
        for pixels in (pair, image):
            if pixels is not None:
                blank = np.zeros((LEAST_WINDOW_PX, LEAST_WINDOW_PX), pixels.dtype)
                self.contrast.measure((blank,), (1, 1), 0.0, None)
                if pixels is pair:
                    self.ancc.estimate(Frame(0, 0, left=blank, right=blank), (1, 1))
        one = np.ones(1)
        if frame.phase is not None or frame.range is not None:
            self.ancc.estimate(Frame(0, 0, phase=PhaseMap(one[None], one[None])), (1, 1))
        find_groups(one, one, one, one)
        fit_peaks(one, one[None], one[None], one, one, one, one, one)
