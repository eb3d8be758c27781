"""Stepping the lens over its travel, and what each tile of the scene does."""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from afcore.calibration.probe import LensProbe
from afcore.calibration.samples import Sample
from afcore.frame import Floats, Frame
from aftools.boards.protocols import PictureCamera

_STEPS = 24
_LEAST_RISE = 1.3  # of a tile's focus value over the staircase, for it to have a peak


@dataclass(frozen=True)
class Staircase:
    """One settled frame at each position. Maps are [position, row, column]."""

    samples: list[Sample]
    isp_contrast: Floats | None

    @property
    def positions(self) -> Floats:
        """In dioptres."""
        return np.array([sample.position for sample in self.samples])

    def picture_contrast(self, grid: tuple[int, ...]) -> Floats:
        """The focus values of the picture's own pixels, on a grid of that shape."""
        maps = (np.asarray(sample.contrast) for sample in self.samples)
        return np.array([cv2.resize(m, grid[::-1], interpolation=cv2.INTER_AREA) for m in maps])

    def peaks(self, contrast: Floats) -> Floats:
        """The position at which each tile's focus value peaks, or NaN if it has no peak."""
        top, bottom = contrast.max(axis=0), contrast.min(axis=0)
        weights = np.maximum(contrast - (top + bottom) / 2, 0) + 1e-30
        centroids = np.tensordot(self.positions, weights, 1) / weights.sum(axis=0)
        is_inside = np.maximum(weights[0], weights[-1]) <= 1e-30
        return np.where(is_inside & (top > _LEAST_RISE * bottom), centroids, np.nan)

    def to_table(self) -> dict[str, Any]:
        """Every number, for whoever reads a report."""

        def listed(values: Floats | None) -> Any:
            return None if values is None else np.nan_to_num(values.astype(float)).round(3).tolist()

        phases = [sample.phase for sample in self.samples]
        return {
            "positions": listed(self.positions),
            "picture_contrast": [listed(sample.contrast) for sample in self.samples],
            "isp_contrast": listed(self.isp_contrast),
            "disparity": [phase and listed(phase.disparity) for phase in phases],
            "confidence": [phase and listed(phase.confidence) for phase in phases],
        }


def climb(probe: LensProbe, camera: PictureCamera) -> Staircase:
    """From the far limit to the near one."""
    samples, grids = [], []
    for position in np.linspace(*probe.lens.limits, _STEPS + 1):
        probe.settle_at(position)
        frame = next(probe.play([position]))
        samples.append(probe.sampler(_with_pixels(frame, camera)))
        grids.append(frame.contrast)
    has_grids = all(grid is not None for grid in grids)
    return Staircase(samples, np.sqrt(np.array(grids)) if has_grids else None)


def _with_pixels(frame: Frame, camera: PictureCamera) -> Frame:
    if frame.image is not None or frame.left is not None:
        return frame
    return replace(frame, image=np.ascontiguousarray(camera.picture()[..., 1]))
