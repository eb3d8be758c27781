"""The few numbers that libcamera's algorithm sees of each frame."""

import math
from functools import cached_property

import numpy as np

from afcore.frame import Frame, PhaseMap, Pixels
from afcore.profile import CameraProfile
from afcore.window import Window
from afsim.statistics import denoised, isp_contrast
from aftools.baselines.libcamera.tuning import CONF_CLIP, CONF_THRESH
from aftools.baselines.zncc import zncc_phase

_ZNCC_GRID = (1, 1)
_ZNCC_SMOOTHING_PX = 1.5
_ZNCC_NOISE_PROMINENCE = 0.08
_ZNCC_PENALTY_PER_PX = 0.005
_LEAST_SEARCH_PX = 16  # over less, a peak does not stand out from the mean
_SEARCH_MARGIN = 1.5


class Statistics:
    """A frame's window, pooled. The frame's own grids are used if it has them, else its pixels."""

    def __init__(self, frame: Frame, profile: CameraProfile, window: Window) -> None:
        self._frame, self._profile, self._window = frame, profile, window
        self.defocus, self.confidence = self._pooled_phase()

    @cached_property
    def contrast(self) -> float:
        """The mean of the ISP's focus figures."""
        if self._frame.contrast is not None:
            return float(self._inside(self._frame.contrast).mean())
        return 0.0 if self._picture is None else float(isp_contrast(self._picture, (1, 1))[0, 0])

    @property
    def brightness(self) -> float:
        """Stands in for the white-balance sums, on a grey sensor."""
        if self._picture is None:
            return 0.0
        return float(self._picture.mean()) - self._profile.black_level

    @cached_property
    def _picture(self) -> Pixels | None:
        frame = self._frame
        if frame.left is not None and frame.right is not None:
            return (self._inside(frame.left).astype(np.float32) + self._inside(frame.right)) / 2
        return None if frame.image is None else self._inside(frame.image)

    def _inside(self, array: Pixels) -> Pixels:
        return array[self._window.slices(array.shape)]

    def _pooled_phase(self) -> tuple[float, float]:
        gain = self._profile.disparity_per_dioptre
        if gain is None or (phase := self._phase(gain)) is None:
            return 0.0, 0.0
        confidence = np.minimum(phase.confidence, 1) * CONF_CLIP
        weights = np.where(confidence >= CONF_THRESH, confidence - CONF_THRESH // 2, 0)
        if weights.mean() < 1:
            return 0.0, 0.0
        disparity = float(np.average(phase.disparity, weights=weights))
        return (disparity - self._profile.disparity_offset) / gain, float(weights.mean())

    def _phase(self, gain: float) -> PhaseMap | None:
        frame = self._frame
        if (own := frame.phase) is not None:
            return PhaseMap(self._inside(own.disparity), self._inside(own.confidence))
        if frame.left is None or frame.right is None:
            return None
        far, near = self._profile.lens_range
        search_px = max(math.ceil(_SEARCH_MARGIN * abs(gain) * (near - far)), _LEAST_SEARCH_PX)
        left, right = (
            denoised(self._inside(view), _ZNCC_SMOOTHING_PX) for view in (frame.left, frame.right)
        )
        found = zncc_phase(
            left,
            right,
            _ZNCC_GRID,
            search_px,
            split=self._profile.split,
            penalty_per_px=_ZNCC_PENALTY_PER_PX,
        )
        return PhaseMap(
            found.disparity, found.confidence * (found.confidence > _ZNCC_NOISE_PROMINENCE)
        )
