"""From a frame, its profile and a grid to the spectra of its tiles."""

import math
from itertools import pairwise, product

import numpy as np

from afcore.errors import InputError
from afcore.frame import Floats, Frame, Pixels
from afcore.measure.phase import check_grid
from afcore.profile import CameraProfile
from afcore.profile.field import sample_field_map
from afcore.profile.keys import FieldMap
from afcore.window import Window
from afmodels.defocus.spectra import (
    CONTEXT_PX,
    MOST_BLOCKS,
    Box,
    Spectra,
    context_px,
    measure_spectra,
)

LEAST_FRAME_PX = 24
MAX_TILES = 65_536

_CLIP_MARGIN = 0.015  # of the range: sensors are nonlinear just below saturation
_LEAST_BINNED_PX = 48
_MOST_SPLIT = 0.6  # a hard split gives 0.42, and a unit may be off
_LEAST_SPLIT = 0.02


class Tiles:
    """A grid's tiles row by row, and then, if there are several, the window as one more."""

    def __init__(
        self,
        frame: Frame,
        profile: CameraProfile,
        grid: tuple[int, int],
        window: Window,
        most_blocks: int = MOST_BLOCKS,
    ) -> None:
        views = (frame.image,) if frame.left is None else (frame.left, frame.right)
        self._views = [view for view in views if view is not None]
        if frame.shape is None:
            raise InputError("the frame has neither a dual-pixel pair nor an image")
        if min(frame.shape) < LEAST_FRAME_PX:
            size = "x".join(map(str, frame.shape[::-1]))
            raise InputError(f"the network needs {LEAST_FRAME_PX} pixels each way, not {size}")
        if frame.left is not None:
            profile.check_shape(frame.shape)
        self._profile, self._window, self._most_blocks = profile, window, most_blocks
        self._whole = whole = window.slices(frame.shape, LEAST_FRAME_PX)
        self.grid = rows, columns = check_grid(grid, self._views[0][whole].shape)
        if math.prod(self.grid) > MAX_TILES:
            raise InputError(f"a grid may have at most {MAX_TILES} tiles, not {grid}")
        self.boxes: list[Box] = list(product(_cut(whole[0], rows), _cut(whole[1], columns)))
        self.boxes += [whole] * (len(self.boxes) > 1)
        self.paired = len(self._views) == 2

    def gains(self) -> Floats:
        """Each tile's disparity per dioptre; 0 if the profile has none."""
        gain = self._profile.disparity_per_dioptre or 0.0
        return gain * self._sampled(self._profile.gain_map, 1.0)

    def unmapped_field(self) -> Floats:
        """Each tile's squared distance from the frame's middle along the split, from 0 to 1.

        All are 0 if the profile maps the gain over the field.
        """
        axis = int(self._profile.split != "vertical")
        along = self._from_middle()[:, axis] / self._views[0].shape[axis]
        return np.asarray(along**2 * (self._profile.gain_map is None))

    def unmapped_radius(self) -> Floats:
        """Each tile's distance from the frame's middle, 1 in a corner; 0 with an `offset_map`."""
        radius = np.hypot(*self._from_middle().T) / math.hypot(*self._views[0].shape)
        return np.asarray(radius * (self._profile.offset_map is None))

    def overlap(self) -> float:
        """How many tiles a pixel counts toward, as small ones take in their surroundings."""
        sides = ((s.stop - s.start) // n for s, n in zip(self._whole, self.grid, strict=True))
        return math.prod(
            1 + 2 * context_px(side) / side * (1 - 1 / count)
            for side, count in zip(sides, self.grid, strict=True)
        )

    def most_binning(self) -> int:
        """The largest factor that leaves enough pixels to measure."""
        return max(min(self._views[0].shape) // _LEAST_BINNED_PX, 1)

    def spectra(self, binning: int = 1) -> Spectra:
        """The spectra of every tile, after binning by `binning` pixels each way."""
        profile, views, boxes = self._profile, self._views, self.boxes
        offsets = profile.disparity_offset + self._sampled(profile.offset_map, 0.0)
        clip = clip_level(profile, [view[self._whole] for view in views])
        if profile.split == "vertical":
            views, boxes = [view.T for view in views], [box[::-1] for box in boxes]
        if shift := round(offsets[-1]) * self.paired:
            # The spectra can remove only a sub-pixel offset accurately.
            views, offsets = [views[0], np.roll(views[1], -shift, axis=1)], offsets - shift
        if binning > 1:
            views, boxes = _binned(views, boxes, binning, clip)
        return measure_spectra(
            views, boxes, profile.black_level, clip, (offsets / binning).tolist(), self._most_blocks
        )

    def _from_middle(self) -> Floats:
        """[tile, row or column], in half pixels."""
        ends = np.array([[span.start + span.stop for span in box] for box in self.boxes])
        return np.asarray(ends - self._views[0].shape)

    def _sampled(self, field_map: FieldMap | None, default: float) -> Floats:
        if field_map is None:
            return np.full(len(self.boxes), default)
        values = sample_field_map(field_map, self.grid, self._window).ravel()
        return np.append(values, values.mean())[: len(self.boxes)]


def clip_level(profile: CameraProfile, views: list[Pixels]) -> float:
    """The level from which pixels count as saturated. Without a white level, it is the highest."""
    if profile.white_level is not None:
        return profile.white_level - _CLIP_MARGIN * (profile.white_level - profile.black_level)
    highest = max(float(np.fmax.reduce(view, axis=None)) for view in views)
    return math.inf if math.isnan(highest) else highest


def split_of(profile: CameraProfile) -> float | None:
    """Disparity per pixel of blur, if the profile gives both and the ratio is physical."""
    split = abs(profile.disparity_per_dioptre or 0) / profile.blur_px_per_dioptre
    return split if profile.has_optics and _LEAST_SPLIT < split < _MOST_SPLIT else None


def _cut(span: slice, count: int) -> list[slice]:
    edges = (span.start + n * (span.stop - span.start) // count for n in range(count + 1))
    return [slice(*pair) for pair in pairwise(edges)]


def _binned(
    views: list[Pixels], boxes: list[Box], factor: int, clip: float
) -> tuple[list[Pixels], list[Box]]:
    """The last box and its surroundings, shrunk, and the boxes within that."""
    firsts = [max(span.start // factor - CONTEXT_PX, 0) for span in boxes[-1]]
    counts = [
        min(span.stop // factor + CONTEXT_PX, side // factor) - first
        for span, side, first in zip(boxes[-1], views[0].shape, firsts, strict=True)
    ]
    crop = tuple(slice(factor * a, factor * (a + n)) for a, n in zip(firsts, counts, strict=True))
    small = []
    for view in views:
        light = np.where(view[crop] < clip, view[crop], np.float32(np.nan)).astype(np.float32)
        rows = light.reshape(counts[0], factor, -1).sum(axis=1)
        small.append(np.sum([rows[:, n::factor] for n in range(factor)], axis=0) / factor**2)

    def shrunk(span: slice, first: int) -> slice:
        return slice(span.start // factor - first, span.stop // factor - first)

    return small, [(shrunk(rows, firsts[0]), shrunk(columns, firsts[1])) for rows, columns in boxes]
