"""Where each pixel of a frame was in the frames before it.

Optical flow alone follows noise, and takes a change of blur for motion. So it only proposes: the
camera and the largest subject get affine motions, and flow keeps the pixels that neither explains.
"""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from afcore.frame import Floats
from afcore.imaging.planes import Pixels, Plane, block_to_pixel, smoothed, warped
from afcore.imaging.video.agreement import curvature, less_blur_change

_LEAST_FLOW_SIDE_PX = 64
_MOST_POINTS = 4000
_LEAST_POINTS = 24
_INLIER_PX = 0.7
_REFINING_ROUNDS = 4
_OUTLIER_SIGMAS = 3.0
_CHOICE_SIGMA_PX = 4.0
_SPILL_PX = 13
_SUBJECT_HANDICAP, _FLOW_HANDICAP = 1.15, 1.8  # on their residuals
_GAIN_RANGE = (1 / 16, 16)
_NONE: Any = None  # for arrays that OpenCV can do without, though its types say not


@dataclass(frozen=True, eq=False)
class Motion:
    """From a frame back to the one before."""

    places: Floats
    """(rows, columns, 2): the x and y at which each pixel was."""
    gain: float
    """How much brighter the frame is."""

    def carried(self, plane: Plane, how: int = cv2.INTER_LANCZOS4) -> Plane:
        """A plane of the earlier frame, moved to where things are now. Its edges repeat."""
        return _sampled(plane, self.places, how)

    def carried_light(self, plane: Plane, how: int = cv2.INTER_LANCZOS4) -> Plane:
        """Likewise, and as bright as the frame."""
        moved = self.carried(plane, how)
        moved *= np.float32(self.gain)
        return moved

    def was_inside(self) -> Pixels:
        """1 where the earlier frame showed the pixel, otherwise 0."""
        rows, columns = self.places.shape[:2]
        return cv2.inRange(self.places, (-0.5, -0.5), (columns - 0.5, rows - 0.5)) // 255

    def largest_px(self, step_px: int) -> float:
        """How far the quickest parts moved, of samples so far apart. A few may be strays."""
        places = self.places[::step_px, ::step_px]
        distances = np.linalg.norm(places - step_px * _grid(places.shape), axis=2)
        return float(np.percentile(distances, 95))

    def reduced(self, factor: int) -> "Motion":
        """The same for cells of `factor` pixels a side, the last of which may be partial."""
        return Motion((self.places[::factor, ::factor] / np.float32(factor)), self.gain)

    def enlarged(self, factor: int, shape: tuple[int, ...]) -> "Motion":
        """The same for planes of that shape, if this one is for those `shrunk` by `factor`."""
        flow = (self.places - _grid(self.places.shape)) * np.float32(factor)
        to_small = np.linalg.inv(block_to_pixel(factor))
        return Motion(warped(flow, to_small, shape) + _grid(shape), self.gain)


def find_motion(before: Plane, now: Plane, variance: Plane) -> Motion:
    """Between two grey planes. `variance` is the noise of `now`."""
    gain = float(np.clip(_level(now) / _level(before), *_GAIN_RANGE))
    before, now = smoothed(before, 1), smoothed(now, 1)
    grid = _grid(now.shape)
    dense = grid + _flow(before * gain, now)
    fit = _AffineFit(before, now, variance)

    def residual(places: Floats) -> Plane:
        error = less_blur_change(gain * _sampled(before, places) - now, fit.curvature, math.inf)
        return smoothed(np.square(error) / variance, _CHOICE_SIGMA_PX)

    camera, gain = fit.dominant(dense, np.ones(now.shape, bool), gain) or (np.eye(2, 3), gain)
    places: Floats = np.asarray(cv2.transform(grid, camera))
    least, by_flow = residual(places), residual(dense) * _FLOW_HANDICAP
    candidates: list[tuple[Floats, Plane]] = [(dense, by_flow)]
    # Flow spills over a subject's outline, and the background there would distort its fit.
    core = cv2.erode(np.uint8(1) * (by_flow < least), np.ones((_SPILL_PX,) * 2)) > 0
    if subject := fit.dominant(dense, core, gain):
        moved: Floats = np.asarray(cv2.transform(grid, subject[0]))
        candidates.append((moved, residual(moved) * _SUBJECT_HANDICAP))
    for other, error in candidates:
        np.copyto(places, other, where=(error < least)[..., None])
        least = np.minimum(least, error)
    return Motion(places, gain)


class _AffineFit:
    """Affine motions between two smooth planes, fitted where the later one has most slope."""

    def __init__(self, before: Plane, now: Plane, variance: Plane) -> None:
        self._before, self._now, self._sigma = before, now, np.sqrt(variance)
        smooth = smoothed(now, 1)
        self._slopes = [cv2.Sobel(smooth, -1, x, 1 - x, ksize=1, scale=0.5) for x in (1, 0)]
        self.curvature = curvature(now, 1.5)
        self._strength = cv2.magnitude(*self._slopes) / self._sigma

    def dominant(self, dense: Floats, where: Pixels, gain: float) -> tuple[Floats, float] | None:
        """The motion that most of `dense` shares there, if any, and its gain."""
        points = np.flatnonzero(where)
        if len(points) < 3 * _LEAST_POINTS:
            return None
        points = np.random.default_rng(0).choice(points, min(len(points), 3 * _MOST_POINTS), False)
        points = points[np.argsort(self._strength.flat[points])[-len(points) // 3 :]]
        rows, columns = np.unravel_index(points, where.shape)
        starts = np.column_stack([columns, rows]).astype(np.float32)
        matrix, inliers = cv2.estimateAffinePartial2D(
            starts, dense[rows, columns], ransacReprojThreshold=_INLIER_PX, maxIters=200
        )
        if matrix is None or inliers.sum() < _LEAST_POINTS:
            return None
        near = np.linalg.norm(
            starts @ matrix[:, :2].T + matrix[:, 2] - dense[rows, columns], axis=1
        )
        kept = near < 3 * _INLIER_PX
        return self._refined(np.asarray(matrix), gain, rows[kept], columns[kept])

    def _refined(
        self, matrix: Floats, gain: float, rows: Pixels, columns: Pixels
    ) -> tuple[Floats, float]:
        """Robust Gauss-Newton. The curvature's term takes up a change of blur."""
        at = rows, columns
        points = np.column_stack([columns, rows, np.ones(len(rows))])
        terms = [slope[at][:, None] * points for slope in self._slopes]
        terms += [self._now[at][:, None], self.curvature[at][:, None]]
        design = np.hstack(terms) / self._sigma[at][:, None]
        blurring = 0.0
        for _ in range(_REFINING_ROUNDS):
            places = (points @ matrix.T).astype(np.float32)[None]
            found = gain * _sampled(self._before, places, cv2.INTER_LANCZOS4)[0]
            errors = (self._now[at] - found) / self._sigma[at] - blurring * design[:, -1]
            scale = _OUTLIER_SIGMAS * (1.48 * np.median(np.abs(errors)) + 1e-6)
            weighted = design.T / (1 + (errors / scale) ** 2) ** 2
            step = np.linalg.lstsq(weighted @ design, weighted @ errors, rcond=1e-12)[0]
            matrix = matrix + step[:6].reshape(2, 3)
            gain = float(np.clip(gain * (1 + step[6]), *_GAIN_RANGE))
            blurring += step[7]
        return matrix, gain


def _grid(shape: tuple[int, ...]) -> Floats:
    y, x = np.indices(shape[:2], np.float32)
    return np.asarray(cv2.merge([x, y]))


def _level(plane: Plane) -> float:
    return max(float(plane.mean()), 1e-9)


def _sampled(plane: Plane, places: Floats, how: int = cv2.INTER_LINEAR) -> Plane:
    return np.asarray(cv2.remap(plane, places, _NONE, how, None, cv2.BORDER_REPLICATE))


def _flow(before: Plane, now: Plane) -> Floats:
    """Dense inverse search (Kroeger et al. 2016), on square roots so that the noise is even."""
    top = max(float(np.percentile(now[::2, ::2], 99.5)), 1e-9)
    # OpenCV's search fails on a picture that is small, or much longer than wide.
    least = max(_LEAST_FLOW_SIDE_PX, max(now.shape) // 3)
    padding = [(0, max(least - side, 0)) for side in now.shape]
    first, second = (
        np.pad(cv2.convertScaleAbs(np.sqrt(np.maximum(p / top, 0)), alpha=240), padding, "edge")
        for p in (now, before)
    )
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    search.setFinestScale(1)
    flow: Floats = np.asarray(search.calc(first, second, _NONE))
    return flow[: len(now), : now.shape[1]]
