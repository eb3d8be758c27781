"""From a frame to what a viewer sees: the picture, focus peaking and the phase grid."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from afcore.frame import Floats, Frame, PhaseMap, Pixels
from afcore.io.pictures import for_display, to_grey
from afcore.measure.estimators import AnccDefocus
from afcore.measure.robust import MAD_TO_SIGMA
from afcore.profile import CameraProfile
from afcore.window import WHOLE_FRAME, Window

_LONGEST_SIDE_PX = 1280
_JPEG_QUALITY = 82
_BLANK = np.full((360, 640), 40, np.uint8)

_PEAKING_RGB = (255, 48, 96)
_EDGE_SPAN = np.ones((7, 7), np.uint8)
_SHARP_SLOPE = 0.3  # of an edge's whole height, in one pixel
_LEAST_EDGE, _EDGE_OVER_NOISE = 20.0, 5.0

_MOST_TILES, _LEAST_TILE_PX = (9, 16), 40
_LEAST_STEADY_CELLS, _LEAST_SIGMA_SHARE = 12, 0.1


def mean_of(views: Sequence[Pixels]) -> Pixels:
    """One picture of a pair, in the same type. A plain picture passes through."""
    if len(views) == 1:
        return views[0]
    return np.asarray(((views[0].astype(np.float32) + views[1]) / 2).astype(views[0].dtype))


def views_of(frame: Frame) -> list[Pixels]:
    """Its pair, or its plain picture, or nothing."""
    views = (frame.left, frame.right) if frame.image is None else (frame.image,)
    return [view for view in views if view is not None]


def to_bytes(pixels: Pixels, profile: CameraProfile, white: float | None = None) -> Pixels:
    """Eight bits to look at. If neither the profile nor `white` gives the top, the pixels do."""
    if pixels.dtype == np.uint8:
        return pixels
    white = profile.white_level or white
    shares = for_display(pixels, profile.black_level, np.array([white]) if white else None)
    return np.asarray(cv2.convertScaleAbs(shares, alpha=255))


def develop(frame: Frame, profile: CameraProfile) -> Pixels:
    """The frame in eight bits of grey, which is blank if it holds only grids."""
    return to_bytes(mean_of(views_of(frame) or [_BLANK]), profile)


def preview(views: Sequence[Pixels], profile: CameraProfile) -> Pixels:
    """As `develop`, but large views are first shrunk by a whole factor."""
    views = views or [_BLANK]
    if (factor := math.ceil(max(views[0].shape) / _LONGEST_SIDE_PX)) > 1:
        size = [max(1, side // factor) for side in views[0].shape[1::-1]]
        views = [cv2.resize(view, size, interpolation=cv2.INTER_AREA) for view in views]
    return to_bytes(mean_of(views), profile)


def to_jpeg(picture: Pixels, peaking: bool) -> bytes:
    """An 8-bit picture, with its sharp edges marked if asked."""
    if peaking:
        edges = sharp_edges(to_grey(picture))
        picture = np.dstack([picture] * 3) if picture.ndim == 2 else picture.copy()
        picture[edges] = _PEAKING_RGB
    if picture.ndim == 3:
        picture = np.asarray(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


def sharp_edges(grey: Pixels) -> Pixels:
    """Focus peaking: mark edges that are steep for their height, not strong but blurred ones."""
    smooth: Any = cv2.GaussianBlur(grey.astype(np.float32), (3, 3), 0.6)
    across, down = (cv2.Sobel(smooth, cv2.CV_32F, dx, 1 - dx, scale=1 / 8) for dx in (1, 0))
    height: Any = cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, _EDGE_SPAN)
    noise = 2 * float(np.median(np.abs(grey[::5, ::5] - smooth[::5, ::5]))) / 0.675
    least = max(_LEAST_EDGE, _EDGE_OVER_NOISE * noise)
    return np.asarray((cv2.magnitude(across, down) > _SHARP_SLOPE * height) & (height > least))


class PhaseOverlay:
    """Defocus over the whole frame, whatever the search is looking at. For one thread."""

    def __init__(self, profile: CameraProfile) -> None:
        gain = profile.disparity_per_dioptre
        self._estimator = AnccDefocus(replace(profile, disparity_per_dioptre=gain or 1.0))
        self._unit = "dioptres" if gain else "px"

    def measure(self, frame: Frame, window: Window, earlier: PhaseMap | None) -> dict[str, Any]:
        """Tiles by row, and the part of the frame that they cover. `earlier` is the last grid."""
        covered = WHOLE_FRAME
        if frame.left is not None:
            rows, columns = (
                min(most, max(1, side // _LEAST_TILE_PX))
                for most, side in zip(_MOST_TILES, frame.left.shape, strict=True)
            )
        elif frame.phase is not None:
            rows, columns = frame.phase.shape
            if rows == columns == 1:  # libcamera pools its phase over the focus window
                covered = window
        else:
            return {"window": covered, "unit": self._unit, "defocus": [], "sigma": []}
        found = self._estimator.estimate(frame, (rows, columns))
        tiles = {"defocus": found.defocus, "sigma": found.sigma}
        if frame.left is None and earlier and earlier.shape == (rows, columns):
            before = self._estimator.estimate(replace(frame, phase=earlier), (rows, columns))
            tiles["sigma"] = _rescaled(found.sigma, found.defocus - before.defocus, before.sigma)
        return {"window": covered, "unit": self._unit} | {
            name: values.astype(float).round(3).tolist() for name, values in tiles.items()
        }


def _rescaled(sigma: Floats, change: Floats, sigma_before: Floats) -> Floats:
    """A sensor grid's sigma, brought down to how much its cells `change` from frame to frame.

    One grid's sigma comes from how far neighbours differ, which counts the scene's depth as noise.
    """
    usable = np.isfinite(sigma) & np.isfinite(sigma_before)
    if usable.sum() < _LEAST_STEADY_CELLS:
        return sigma
    strays = np.abs(change[usable] - np.median(change[usable]))  # a move shifts all cells alike
    share = MAD_TO_SIGMA * np.median(strays / np.hypot(sigma, sigma_before)[usable])
    return np.asarray(sigma * np.clip(share, _LEAST_SIGMA_SHARE, 1))
