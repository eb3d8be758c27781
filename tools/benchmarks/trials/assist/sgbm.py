"""OpenCV's semi-global matcher, with the usual help before and after it."""

from typing import NamedTuple

import cv2
import numpy as np

from afcore.frame import Floats


class Sgbm(NamedTuple):
    """The settings that matter."""

    block_px: int = 5
    small_penalty: int = 8
    """For each pixel of the block, as is the large one."""
    large_penalty: int = 64
    gradient_cap: int = 31
    uniqueness: int = 5
    speckle_px: int = 100
    blur_px: float = 0.0
    gamma: float = 1.0
    median_px: int = 5
    mode: int = cv2.STEREO_SGBM_MODE_HH

    def match(self, pair: Floats, reach_px: int) -> Floats:
        """The disparity of two pictures from 0 to 1, or NaN. `reach_px` is a multiple of 16."""
        views = []
        for view in pair:
            smooth = cv2.GaussianBlur(view, (0, 0), self.blur_px) if self.blur_px else view
            grey = np.rint(255 * smooth**self.gamma).astype(np.uint8)
            # Without this margin it gives nothing for the first `reach_px` columns.
            views.append(np.pad(grey, ((0, 0), (reach_px, 0)), "edge"))
        matcher = cv2.StereoSGBM.create(
            numDisparities=reach_px,
            blockSize=self.block_px,
            P1=self.small_penalty * self.block_px**2,
            P2=self.large_penalty * self.block_px**2,
            disp12MaxDiff=1,
            preFilterCap=self.gradient_cap,
            uniquenessRatio=self.uniqueness,
            speckleWindowSize=self.speckle_px,
            speckleRange=1,
            mode=self.mode,
        )
        sixteenths = matcher.compute(views[0], views[1])[:, reach_px:]
        return np.where(sixteenths < 0, np.nan, sixteenths / 16).astype(np.float32)

    def dense(self, pair: Floats, reach_px: int) -> Floats:
        """`match`, with each gap given the farther of its two ends, under a median filter."""
        found = self.match(pair, reach_px)
        filled = np.fmin(_carried(found), _carried(found[:, ::-1])[:, ::-1])
        filled = np.nan_to_num(filled).astype(np.float32)
        for _ in range(self.median_px // 4):  # OpenCV's median of floats stops at 5 px
            filled = np.asarray(cv2.medianBlur(filled, 5))
        return filled


def _carried(disparity: Floats) -> Floats:
    """Each NaN replaced by the last value before it in its row."""
    known = np.where(np.isnan(disparity), 0, np.arange(disparity.shape[1]))
    return np.take_along_axis(disparity, np.maximum.accumulate(known, axis=1), 1)
