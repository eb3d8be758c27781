"""What calibration keeps of a frame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from afcore.calibration.centroids import centroid_shifts
from afcore.frame import Floats, Frame, PhaseMap, Pixels
from afcore.measure.contrast import measure_contrast
from afcore.measure.phase import measure_phase
from afcore.profile import CameraProfile
from afcore.window import Window

MIDDLE = Window(0.25, 0.25, 0.5, 0.5)
_LEAST_TILE_PX = 32
_MOST_TILES_ALONG = 16
_THUMBNAIL_PX = 256
_LEAST_SEARCH_PX, _MOST_SEARCH_PX = 16.0, 64.0
_USABLE_LEVELS = (0.02, 0.9)  # of the way from black to white


@dataclass(frozen=True, eq=False)
class Sample:
    """One frame's measurements. Each is None if the frame lacks what it needs."""

    index: int
    timestamp_ns: int
    position: float
    """Where the lens was told to be."""
    direction: int
    """1 if it came there from further focus, -1 from nearer, and 0 if that is unknown."""
    sharpness: float
    """The focus value of the middle of the frame, or NaN."""
    contrast: Floats | None
    """An amplitude for each tile."""
    phase: PhaseMap | None
    centroids: PhaseMap | None
    """On the same grid as `phase`; see `centroid_shifts`."""
    balance: Floats | None
    """Left over right brightness for each tile; NaN where it is dark or saturated."""
    thumbnail: Pixels | None
    """In 8 bits, stretched."""
    view_shape: tuple[int, ...] | None = None
    """Rows and columns, if the frame is a dual-pixel pair."""

    @property
    def disparity(self) -> float:
        """The disparity of the middle of the frame, or NaN."""
        if self.phase is None:
            return np.nan
        middle = MIDDLE.slices(self.phase.shape)
        values, weights = (
            self.phase.disparity[middle].ravel(),
            self.phase.confidence[middle].ravel(),
        )
        weights = weights * (np.abs(values - np.median(values)) <= 3 * np.std(values) + 1e-6)
        return float(values @ weights / weights.sum()) if weights.sum() > 0 else np.nan


def picture_of(frame: Frame) -> Pixels | None:
    """The frame through the whole aperture, if it has pixels."""
    if frame.left is not None and frame.right is not None:
        return np.add(frame.left, frame.right, dtype=np.float32) / 2
    return frame.image


@dataclass(frozen=True)
class Sampler:
    """Measures frames. If given, `judge` supplies the focus value in place of contrast."""

    profile: CameraProfile
    judge: Callable[[Frame], float] | None = None

    def __call__(self, frame: Frame, direction: int = 0) -> Sample:
        picture = picture_of(frame)
        phase, energy = frame.phase, frame.contrast
        centroids = balance = thumbnail = None
        if picture is not None:
            grid = _grid_for(picture.shape)
            # Measure each view alone: their sum is sharpest near zero disparity, hiding any offset.
            views = [view for view in (frame.left, frame.right) if view is not None] or [picture]
            black = self.profile.black_level
            energy = np.mean([measure_contrast(v, grid, black_level=black) for v in views], axis=0)
            shrink = min(1.0, _THUMBNAIL_PX / max(picture.shape))
            small = _means(picture, [max(1, round(side * shrink)) for side in picture.shape])
            thumbnail = cv2.normalize(
                small, np.empty(small.shape, np.uint8), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U
            )
            if frame.left is not None and frame.right is not None:
                phase = self._phase(frame.left, frame.right, grid)
                centroids = self._centroids(frame.left, frame.right, grid, small.shape)
                balance = self._level(frame.left, grid) / self._level(frame.right, grid)
        if phase is frame.phase and phase is not None:  # the camera will reuse its arrays
            phase = PhaseMap(phase.disparity.astype(float), phase.confidence.astype(float))
        contrast = None if energy is None else np.sqrt(np.maximum(energy.astype(float), 0))
        if self.judge is not None:
            sharpness = self.judge(frame)
        else:
            sharpness = (
                np.nan if contrast is None else contrast[MIDDLE.slices(contrast.shape)].mean()
            )
        return Sample(
            frame.index,
            frame.timestamp_ns,
            frame.lens_position,
            direction,
            float(sharpness),
            contrast,
            phase,
            centroids,
            balance,
            thumbnail,
            None if frame.left is None else frame.left.shape,
        )

    def _phase(self, left: Pixels, right: Pixels, grid: tuple[int, int]) -> PhaseMap:
        profile = self.profile
        reach_px = abs(profile.disparity_per_dioptre or 0) * np.ptp(profile.lens_range) / 2
        return measure_phase(
            left,
            right,
            grid,
            split=profile.split,
            search_px=float(np.clip(reach_px, _LEAST_SEARCH_PX, _MOST_SEARCH_PX)),
            black_level=profile.black_level,
            white_level=profile.white_level,
        )

    def _centroids(
        self, left: Pixels, right: Pixels, grid: tuple[int, int], shape: tuple[int, ...]
    ) -> PhaseMap:
        black, split = self.profile.black_level, self.profile.split
        found = centroid_shifts(
            _means(left, shape) - black, _means(right, shape) - black, grid, split
        )
        along = int(split == "horizontal")
        return PhaseMap(found.disparity * left.shape[along] / shape[along], found.confidence)

    def _level(self, view: Pixels, grid: tuple[int, int]) -> Floats:
        black = self.profile.black_level
        level = _means(view, grid) - black
        share = level / max((self.profile.white_level or float(view.max())) - black, 1e-9)
        return np.where((share > _USABLE_LEVELS[0]) & (share < _USABLE_LEVELS[1]), level, np.nan)


def _grid_for(shape: tuple[int, ...]) -> tuple[int, int]:
    tile_px = max(_LEAST_TILE_PX, max(shape) / _MOST_TILES_ALONG)
    return max(1, round(shape[0] / tile_px)), max(1, round(shape[1] / tile_px))


def _means(pixels: Pixels, shape: Sequence[int]) -> Floats:
    floats = np.ascontiguousarray(pixels, np.float32)
    return np.asarray(cv2.resize(floats, shape[::-1], interpolation=cv2.INTER_AREA), np.float32)
