"""One frame's statistics in the ROI: phase, contrast and range, for a grid of tiles."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from afcore.control.decision import Strategy
from afcore.control.depths import Group, by_weight, defocus_groups
from afcore.control.settings import Settings
from afcore.frame import DefocusMap, Floats, Frame, PhaseMap, Pixels, RangeMap
from afcore.measure.consensus import pool_cells
from afcore.measure.contrast import Bands, ContrastMeter
from afcore.measure.estimators import (
    LEAST_WINDOW_PX,
    AnccDefocus,
    Estimator,
    is_plain,
    two_frames_of,
    with_some_gain,
)
from afcore.measure.motion import distance_moved, projections
from afcore.measure.raster import Scratch
from afcore.profile import CameraProfile
from afcore.window import Window

ContrastMeasure = Callable[[Pixels], float]

_MOST_TILES = (4, 6)
_TILES_OF_SEVERAL = (2, 3)  # the fewest and most each way, in one of several windows
_LEAST_TILE_PX = 32
_RIM_PX, _SMALL_TILES = 6, 4
_MOST_RANGE_CELLS = 48
_ONE_VIEW_PIXELS = 100_000  # with so many, a second view adds only time


@dataclass(frozen=True, eq=False)
class Statistics:
    """Tiles are in row order. Whatever the frame or the strategy lacks is None or empty."""

    phase: DefocusMap | None
    """At the profile's gain."""
    depths: list[Group]
    """The groups of tiles in `phase`, the best supported first."""
    bands: Bands | None
    contrast: Floats | None
    """[value or its sigma, tile, band]. A focus value from the ISP or the user is one band."""
    projections: tuple[Floats, Floats] | None
    """Of the pixels, from which to tell how the picture moves."""
    ranges: list[Group]
    exposure: float
    """Time times gain."""
    exposure_s: float | None
    contrast_is_late: bool
    """Whether `contrast` is of the frame before."""
    weights: Floats | None = None
    """How much each tile counts, where windows differ in weight."""
    signature: Floats | None = None
    """What the estimator's `two_frames` keeps of a plain frame."""

    @property
    def sharpness(self) -> float | None:
        """The ROI's mean focus value."""
        return (
            None
            if self.contrast is None
            else float(self.contrast[0, :, 0].sum()) / self.contrast.shape[1]
        )


class Meter:
    """Takes the statistics. It holds work arrays, and nothing that decisions depend on."""

    def __init__(
        self,
        profile: CameraProfile,
        estimator: Estimator | None = None,
        contrast_measure: ContrastMeasure | None = None,
    ) -> None:
        self._ancc = AnccDefocus(replace(with_some_gain(profile), picture_size=None))
        self._profile, self._estimator = profile, estimator or self._ancc
        self._contrast, self._contrast_measure = ContrastMeter(), contrast_measure
        self._scratch = Scratch()
        self._ready: set[tuple[object, ...]] = set()

    def prepare(self, frame: Frame) -> None:
        """On the first frame of its kind, load every kernel that a later one could need."""
        views = frame.left, frame.image
        kind = (
            *(v is not None and v.dtype.num for v in views),
            frame.phase is None,
            frame.range is None,
        )
        if kind in self._ready:
            return
        self._ready.add(kind)
        if prepare := getattr(self._estimator, "prepare", None):
            prepare(frame)
        one = np.ones((1, 1))
        for view in views:
            if view is not None:
                blank = np.zeros((LEAST_WINDOW_PX, LEAST_WINDOW_PX), view.dtype)
                self._contrast.measure((blank,), (1, 1), 0.0, None)
                distance_moved(*2 * [projections([blank], self._scratch)])
                if view is frame.left:
                    self._ancc.estimate(Frame(0, 0, left=blank, right=blank), (1, 1))
        if frame.phase is not None or frame.range is not None:
            self._ancc.estimate(Frame(0, 0, phase=PhaseMap(one, one)), (1, 1))
        phase_depths(DefocusMap(one, one), self._profile)

    def measure(self, frame: Frame, settings: Settings, refocused: float = 0.0) -> Statistics:
        """`refocused` is how far the lens has gone since the ROI was set, in dioptres."""
        zoom = 1 + (self._profile.breathing_per_dioptre or 0) * refocused
        if settings.windows:
            return self._several(frame, settings, zoom)
        window = (settings.window or Window.centre(frame.shape)).following(zoom)
        found = self._one(frame, settings.strategy, window, _grid(frame, window))
        if found.bands and is_plain(frame) and (network := two_frames_of(self._estimator)):
            return replace(found, signature=network.signature(frame, window))
        return found

    def whole_grid(self, frame: Frame) -> DefocusMap | None:
        """The defocus of each cell of the sensor's own phase grid, if the frame has one."""
        if frame.phase is None or frame.phase.disparity.size == 1:
            return None
        return self._ancc.cells(frame.phase)

    def _several(self, frame: Frame, settings: Settings, zoom: float) -> Statistics:
        """The windows' tiles end to end, so that nothing between the windows is measured."""
        parts, weights = [], []
        for each in settings.windows:
            window = each.window.following(zoom)
            rows, columns = np.clip(_grid(frame, window), *_TILES_OF_SEVERAL).tolist()
            parts.append(self._one(frame, settings.strategy, window, (rows, columns)))
            weights.append(np.full(rows * columns, each.weight / (rows * columns)))
        tiles = np.concatenate(weights) if settings.weighted else None
        phase, bands, contrast = None, None, None
        if maps := [part.phase for part in parts if part.phase is not None]:
            flat = np.hstack([[each.defocus.ravel(), each.sigma.ravel()] for each in maps])
            phase = DefocusMap(flat[:1], flat[1:], overlap=maps[0].overlap)
            if frame.left is None and frame.phase and frame.phase.disparity.size == 1:
                phase = maps[0]  # one value for the whole frame
        # A black or saturated window keeps its place among the tiles, with no detail.
        if like := next((part for part in parts if part.contrast is not None), None):
            sized = list(zip(parts, map(len, weights), strict=True))
            if like.bands:
                bands = Bands.end_to_end([part.bands or Bands.blank(n) for part, n in sized])
                contrast = np.array(bands.contrast())
            else:
                values = [
                    np.zeros((2, n, 1)) if p.contrast is None else p.contrast for p, n in sized
                ]
                contrast = np.concatenate(values, axis=1)
        return replace(
            like or parts[0],
            phase=phase,
            depths=[] if phase is None else by_weight(phase_depths(phase, self._profile), tiles),
            bands=bands,
            contrast=contrast,
            ranges=[
                group
                for _, part in sorted(
                    zip(settings.windows, parts, strict=True), key=lambda pair: -pair[0].weight
                )
                for group in part.ranges
            ],
            weights=tiles,
        )

    def _one(
        self, frame: Frame, strategy: Strategy, window: Window, grid: tuple[int, int]
    ) -> Statistics:
        profile = self._profile
        phase = None if strategy is Strategy.CDAF else self._phase(frame, grid, window)
        views = (frame.left, frame.right) if frame.image is None else (frame.image,)
        crops = [v[window.slices(v.shape, LEAST_WINDOW_PX)] for v in views if v is not None]
        contrast = None if strategy is Strategy.PDAF else self._focus(frame, crops, grid, window)
        if isinstance(contrast, Bands) and contrast.noise.size <= _SMALL_TILES:
            # Detail that lies only on a small ROI's rim has spilt in from a blurred neighbour.
            rim = min(_RIM_PX, min(crops[0].shape) // 8)
            inner = self._bands(
                [c[rim : -rim or None, rim : -rim or None] for c in crops], grid, frame.gain
            )
            if inner and inner.looks_blank() and not contrast.looks_blank():
                contrast, phase = inner, phase and DefocusMap(phase.defocus, phase.sigma + np.inf)
        # A range needs positions that are real dioptres.
        ranges = frame.range if strategy is Strategy.HYBRID and profile.has_optics else None
        return Statistics(
            phase,
            [] if phase is None else phase_depths(phase, profile),
            contrast if isinstance(contrast, Bands) else None,
            np.array(contrast.contrast()) if isinstance(contrast, Bands) else contrast,
            projections(crops, self._scratch) if isinstance(contrast, Bands) else None,
            [] if ranges is None else _range_depths(ranges, window, profile.focus_tolerance),
            (frame.exposure_us or 1.0) * (frame.gain or 1.0),
            frame.exposure_us and frame.exposure_us / 1e6,
            frame.contrast_is_late and not crops,
        )

    def _phase(self, frame: Frame, grid: tuple[int, int], window: Window) -> DefocusMap | None:
        if frame.left is not None:
            return self._estimator.estimate(frame, grid, window)
        if frame.phase is None:
            return None
        return self._ancc.estimate(
            frame, grid if frame.phase.disparity.size > 1 else (1, 1), window
        )

    def _focus(
        self, frame: Frame, crops: list[Pixels], grid: tuple[int, int], window: Window
    ) -> Bands | Floats | None:
        """Black, saturated and NaN frames have none."""
        if crops and self._contrast_measure is None:
            return self._bands(crops, grid, frame.gain)
        if crops and self._contrast_measure is not None:
            mean = np.mean(crops, axis=0, dtype=np.float32) - np.float32(self._profile.black_level)
            values = np.array([float(self._contrast_measure(np.asarray(mean)))])
        elif frame.contrast is not None:
            regions = frame.contrast[window.slices(frame.contrast.shape)]
            down, across = map(_area_weights, grid, regions.shape)
            with np.errstate(all="ignore"):
                values = (down @ regions @ across.T).ravel()
        else:
            return None
        return (
            np.array([values, 0 * values])[..., None] if 0 < np.abs(values).max() < 1e30 else None
        )

    def _bands(
        self, crops: list[Pixels], grid: tuple[int, int], gain: float | None
    ) -> Bands | None:
        """Each view is measured alone: their mean is sharpest where phase says, right or wrong."""
        profile, crops = self._profile, crops[: 1 if crops[0].size > _ONE_VIEW_PIXELS else 2]
        levels = profile.black_level, profile.white_level
        bands, *other = (self._contrast.measure((crop,), grid, *levels) for crop in crops)
        if gain and profile.shot_noise is not None and profile.read_noise is not None:
            bands = bands.with_noise(gain * profile.shot_noise, gain * profile.read_noise)
        bands = bands.joined(other[0]) if other else bands
        return bands if bands.level > 0 and bands.clipped.min() < 0.5 else None


def phase_depths(phase: DefocusMap, profile: CameraProfile) -> list[Group]:
    """The groups of tiles that agree, and are sure enough to steer by."""
    groups = defocus_groups(phase, profile.focus_tolerance, profile.tuning.phase_nonlinearity / 2)
    travel = profile.lens_range[1] - profile.lens_range[0]
    return [group for group in groups if group.sigma < travel / 8 + abs(group.value) / 4]


def _grid(frame: Frame, window: Window) -> tuple[int, int]:
    """Enough tiles to tell objects apart, each large enough to measure."""
    sources = [(frame.shape, _LEAST_TILE_PX)] if frame.shape else []
    if frame.left is None and frame.phase is not None and frame.phase.disparity.size > 1:
        sources.append((frame.phase.shape, 1))
    if not sources and frame.contrast is not None:
        sources.append((frame.contrast.shape, 1))
    rows, columns = _MOST_TILES
    for shape, side in sources:
        down, across = (max(1, (s.stop - s.start) // side) for s in window.slices(shape))
        rows, columns = min(rows, down), min(columns, across)
    return rows, columns


@lru_cache(maxsize=16)
def _area_weights(tiles: int, regions: int) -> Floats:
    """[tile, region]: the share of each tile that each region covers, along one axis."""
    edges, starts = np.linspace(0, regions, tiles + 1)[:, None], np.arange(regions)
    overlap = np.minimum(edges[1:], starts + 1) - np.maximum(edges[:-1], starts)
    weights: Floats = np.maximum(overlap, 0) * tiles / regions
    return weights


def _range_depths(ranges: RangeMap, window: Window, tolerance: float) -> list[Group]:
    spans = window.slices(ranges.shape)
    cells = tuple(
        slice(s.start, s.stop, math.ceil((s.stop - s.start) / _MOST_RANGE_CELLS)) for s in spans
    )
    dioptres, sigma = (
        np.array(a[cells], float, order="C") for a in (ranges.dioptres, ranges.sigma)
    )
    known = (np.abs(dioptres) < 1e6) & (sigma >= 0) & (sigma < 1e6)
    if not known.any():
        return []
    dioptres, sigma = np.where(known, dioptres, 0), np.where(known, sigma + 1e-6, np.inf)
    grid = min(dioptres.shape[0], _MOST_TILES[0]), min(dioptres.shape[1], _MOST_TILES[1])
    tiles, errors = pool_cells(dioptres, sigma, grid, tolerance / 2)
    # From the middle depth, since tiles are grouped more loosely the larger their values.
    middle, typical = float(np.median(dioptres[known])), float(np.median(sigma[known]))
    groups = defocus_groups(DefocusMap(tiles - middle, np.maximum(errors, typical)), tolerance, 0.0)
    # Cells may share their error, so many are no surer than one.
    return [g._replace(value=g.value + middle, sigma=max(g.sigma, typical)) for g in groups]
