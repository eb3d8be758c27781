"""What active stereo finds, as disparity, as distance and as evidence for the controller."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from afcore.assist.rig import StereoRig
from afcore.checks import check_count
from afcore.frame import Floats, RangeMap
from afcore.window import WHOLE_FRAME, Window

MOST_VALID_SIGMA_PX = 1.0

_LEAST_VALID_SHARE = 0.5
_CALIBRATION_SIGMA_PX = 0.1


@dataclass(frozen=True, eq=False)
class StereoDepth:
    """Float32 planes over the left picture."""

    disparity: Floats
    """A point's column in the left picture less that in the right. A guess where not `valid`."""
    sigma: Floats
    """Its standard error in pixels."""

    @property
    def valid(self) -> NDArray[np.bool_]:
        """Where the disparity is known to about a pixel, or better."""
        return self.sigma <= MOST_VALID_SIGMA_PX

    def metres(self, rig: StereoRig) -> Floats:
        """Distance along the axis: NaN where not valid, and infinite at no disparity."""
        with np.errstate(divide="ignore"):
            metres = np.float32(rig.disparity_per_dioptre) / self.disparity
        return np.where(self.valid, metres, np.float32(np.nan))

    def range(
        self, rig: StereoRig, grid: tuple[int, int] = (6, 8), field: Window = WHOLE_FRAME
    ) -> RangeMap:
        """The median of each cell, over the `field` of the left picture that a camera sees.

        Neighbouring pixels have correlated errors, so a cell gets the sigma of its typical pixel.
        """
        (top, bottom), (left, right) = (
            np.rint(np.array([start, start + size]) * side).astype(int)
            for start, size, side in zip(
                (field.y, field.x), (field.height, field.width), self.sigma.shape, strict=True
            )
        )
        ys = np.linspace(top, bottom, check_count("grid rows", grid[0], 1, bottom - top) + 1)
        xs = np.linspace(left, right, check_count("grid columns", grid[1], 1, right - left) + 1)
        disparity, sigma, valid = np.zeros(grid), np.full(grid, np.inf), self.valid
        for row, column in np.ndindex(grid):
            cell = np.s_[int(ys[row]) : int(ys[row + 1]), int(xs[column]) : int(xs[column + 1])]
            if (known := valid[cell]).mean() >= _LEAST_VALID_SHARE:
                disparity[row, column] = np.median(self.disparity[cell][known])
                sigma[row, column] = np.median(self.sigma[cell][known])
        sigma = np.hypot(sigma, _CALIBRATION_SIGMA_PX)
        return RangeMap(disparity / rig.disparity_per_dioptre, sigma / rig.disparity_per_dioptre)
