"""Deconvolving a picture tile by tile, each at the few blurs that it holds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np

from afcore.frame import Floats
from afcore.imaging.deblurring.blur_map import BlurMap
from afcore.imaging.deblurring.halos import without_halos
from afcore.imaging.deblurring.kernels import KernelField, KernelsByBlur
from afcore.imaging.deblurring.noise import Noise
from afcore.imaging.deblurring.solver import Tile, deconvolved
from afcore.imaging.planes import Pixels, Plane, shrunk
from afcore.imaging.threads import in_parallel

# Pixels, times the picture's unit.
_SIZE = 192
_STEP = 128
_BLEND = 16
_SAMPLE_STEP = 16
_WIDE_BLUR_PX = 24

_SHARP_PX = (2.0, 4.0)  # up to the first blur nothing changes, and from the second all does

_NEARLY_CLIPPED_PX = 7
_MOST_LAYERS = 3
_LEAST_LAYER_SHARE = 0.05
_SAME_BLUR_PX, _SAME_BLUR_SHARE = 1.0, 0.07
_TYPICAL_EVIDENCE = 50.0
_DECISIVENESS = 8.0
_HOPELESS_COST, _HOPE_PER_LOG_FRAME = 4.0, 6.0
_LEAST_PRIOR = 0.02
_LEAST_VARIANCE_SHARE = 0.5  # in a clip, or the kernels' error would ring in dark parts


@dataclass(frozen=True, eq=False)
class Exposure:
    """Two grey views: those of one frame, or the mean of aligned frames of nearly one blur."""

    left: Plane
    right: Plane
    frames: Plane | None = None
    """How many were averaged into each pixel. None is one."""
    offset_px: float = 0.0
    """Their mean signed blur, less that of the blur map."""
    spread_px: float = 0.0
    """The standard deviation of their blurs."""

    def kernels(self, kernels: KernelsByBlur, blur_px: float) -> Floats:
        """Its own where the map has that blur."""
        spreads = (-self.spread_px, self.spread_px) if self.spread_px else (0,)
        return np.asarray(
            _stacked([kernels(blur_px + self.offset_px + s) for s in spreads]).mean(0)
        )


@dataclass(frozen=True, eq=False)
class Deconvolution:
    """Aligned exposures of one scene, and all that is known of how they were blurred."""

    exposures: Sequence[Exposure]
    clipped: Pixels
    noise: Noise
    field: KernelField
    kernel_error: float
    """The share of a strong edge's contrast by which wide kernels may blur it wrongly."""
    blurs: BlurMap
    unit: int
    start: Plane | None = None
    """The previous frame's result, aligned."""

    @property
    def _shape(self) -> tuple[int, ...]:
        return self.clipped.shape

    def sharp(self) -> Plane:
        """The whole picture, with each tile faded into the next."""
        rows, columns = self._shape
        step, blend = _STEP * self.unit, _BLEND * self.unit
        total = np.zeros((rows + step + blend, columns + step + blend), np.float32)
        lefts = range(0, columns, step)
        for top in range(0, rows, step):
            tiles = in_parallel(partial(self._sharp_tile, top), lefts)
            for left, tile in zip(lefts, tiles, strict=True):
                fade = np.outer(self._fade(top, rows), self._fade(left, columns))
                total[top : top + len(tile), left : left + len(tile)] += fade * tile
        return total[blend // 2 : rows + blend // 2, blend // 2 : columns + blend // 2]

    def _fade(self, start: int, length: int) -> Plane:
        """A tile's share along one axis. It fades only where it has a neighbour."""
        step, blend = _STEP * self.unit, _BLEND * self.unit
        shares = np.ones(step + blend, np.float32)
        ramp = (np.arange(blend) + 0.5) / blend
        if start > 0:
            shares[:blend] = ramp
        if start + step < length:
            shares[step:] = 1 - ramp
        return shares

    def _sharp_tile(self, top: int, left: int) -> Plane:
        """The step that starts there, and half a blend all round it."""
        size = _SIZE * self.unit
        corner = np.array([top, left]) - (_SIZE - _STEP) // 2 * self.unit
        margin = (_SIZE - _STEP - _BLEND) // 2 * self.unit
        kept = np.s_[margin:-margin, margin:-margin]
        views, frames = self._cut_exposures(corner)
        shares = frames / frames.sum(axis=0)
        plain = ((views[:, 0] + views[:, 1]) * shares).sum(axis=0) / 2
        blurs, evidence = self._samples(corner)
        layers = _layers(blurs.ravel(), evidence.ravel())
        widths = [max(abs(blur + one.offset_px) for one in self.exposures) for blur in layers]
        if max(widths) <= _SHARP_PX[0]:
            return np.asarray(plain[kept])

        tile, sigma = self._weighed(views, frames, plain, corner, max(widths))
        y, x = np.clip((2 * corner + size) / self._shape - 1, -1, 1)
        kernels = self.field.at(float(x), float(y))
        nearest = np.abs(np.subtract.outer(layers, blurs)).argmin(axis=0)
        scenes, costs = [], []
        for number, (blur, width) in enumerate(zip(layers, widths, strict=True)):
            own = _stacked([one.kernels(kernels, blur) for one in self.exposures])
            scene, cost = deconvolved(tile, own, width)
            scene = without_halos(scene * sigma, plain, width)
            share = float(np.interp(width, _SHARP_PX, (0, 1)))
            scenes.append((plain + share * (scene - plain))[kept])
            costs.append(self._layer_cost(cost, nearest == number)[kept])
        # Where no layer fits, as about a clipped highlight, the picture is best left as it is.
        scenes.append(plain[kept])
        # Averaging leaves the kernels' error, which must not make a fit look hopeless.
        hopeless = _HOPELESS_COST + _HOPE_PER_LOG_FRAME * math.log(tile.frames)
        costs.append(np.full_like(costs[0], _DECISIVENESS * hopeless))
        weights = np.exp(np.maximum(np.min(costs, axis=0) - costs, -30))
        return np.asarray((weights * scenes).sum(axis=0) / weights.sum(axis=0))

    def _samples(self, corner: Pixels) -> tuple[Floats, Floats]:
        """Blurs over the tile, and how much each counts. Those near its rim count less."""
        offsets = np.arange(_SAMPLE_STEP // 2, _SIZE, _SAMPLE_STEP)
        cells = (corner[:, None] + offsets * self.unit) // self.blurs.cell_px
        where = np.ix_(*np.clip(cells.T, 0, np.subtract(self.blurs.blur_px.shape, 1)).T)
        taper = np.minimum(np.minimum(offsets, _SIZE - offsets) / (_SIZE / 4), 1)
        weights = np.log1p(self.blurs.evidence[where] / _TYPICAL_EVIDENCE) + 0.05
        return self.blurs.blur_px[where], weights * np.outer(taper, taper)

    def _cut_exposures(self, corner: Pixels) -> tuple[Floats, Floats]:
        """The tile's views, (exposures, 2, n, n), and the frames in each of their pixels."""
        size = _SIZE * self.unit
        cut = partial(_cut, corner=corner, size=size, beyond="symmetric")
        one_frame = np.ones((size, size), np.float32)
        views = [[cut(one.left), cut(one.right)] for one in self.exposures]
        frames = [one_frame if one.frames is None else cut(one.frames) for one in self.exposures]
        return np.array(views), np.array(frames)

    def _weighed(
        self, views: Floats, frames: Floats, plain: Plane, corner: Pixels, blur_px: float
    ) -> tuple[Tile, float]:
        """The tile in units of its noise, and that noise."""
        size, small = len(plain), shrunk(plain, 4 * self.unit)
        smooth = np.asarray(cv2.blur(small, (3, 3)), np.float32)
        variance = self.noise.variance(smooth)
        if self.start is not None:
            variance = np.maximum(variance, _LEAST_VARIANCE_SHARE * variance.mean())
        counts = frames.mean(axis=(1, 2)) + np.float32(1e-9)
        total = float(counts.sum())
        sigma = float(np.sqrt(variance.mean() / total))
        contrast = cv2.blur(np.square(smooth - cv2.blur(small, (11, 11))), (11, 11))
        error = self.kernel_error * min(blur_px / (_WIDE_BLUR_PX * self.unit), 1)
        # Averaging lessens the noise, but not the kernels' error.
        here = shrunk(frames.sum(axis=0), 4 * self.unit)
        weight = np.minimum(sigma**2 * total / (variance + error**2 * contrast * here), 4)
        present = _cut(np.broadcast_to(np.float32(1), self._shape), corner, size, "constant")
        weights = cv2.resize(weight, (size, size)) * present * frames / counts[:, None, None]
        clipped = _cut(self.clipped, corner, size, "constant").astype(np.float32)
        clipped = np.asarray(cv2.dilate(clipped, np.ones((_NEARLY_CLIPPED_PX,) * 2)))
        gains = np.sqrt(counts / total)
        start = None if self.start is None else _cut(self.start, corner, size, "symmetric") / sigma
        views = views * gains[:, None, None, None] / sigma
        return Tile(views, gains, weights, clipped, total, start), sigma

    def _layer_cost(self, cost: Plane, is_mapped: Pixels) -> Plane:
        """The blur map is coarse, so how well each layer fits decides where its edge lies."""
        own = cv2.GaussianBlur(shrunk(cost, 4 * self.unit), (0, 0), 1.5)
        prior = cv2.GaussianBlur(is_mapped.astype(np.float32), (0, 0), 1) + _LEAST_PRIOR
        total = _DECISIVENESS * own - cv2.resize(np.log(prior), own.shape)
        return np.asarray(cv2.resize(total, cost.shape))


def _cut(plane: Pixels, corner: Pixels, size: int, beyond: Any) -> Pixels:
    """A square that may stick out of the plane. `beyond` is how to pad it."""
    top, left = corner
    part = plane[max(top, 0) : top + size, max(left, 0) : left + size]
    if part.shape == (size, size):
        return part
    before = np.maximum(-corner, 0)
    return np.asarray(np.pad(part, np.column_stack([before, size - before - part.shape]), beyond))


def _stacked(kernels: Sequence[Floats]) -> Floats:
    """Pairs of kernels, padded to the size of the largest."""
    side = max(pair.shape[1] for pair in kernels)
    stack = np.zeros((len(kernels), 2, side, side), np.float32)
    for padded, pair in zip(stack, kernels, strict=True):
        inner = slice((side - pair.shape[1]) // 2, (side + pair.shape[1]) // 2)
        padded[:, inner, inner] = pair
    return stack


def _layers(blurs: Floats, weights: Floats) -> list[float]:
    """The commonest blurs."""
    gaps = np.subtract.outer(blurs, blurs) / (_SAME_BLUR_PX + _SAME_BLUR_SHARE * np.abs(blurs))
    alike = np.exp(-np.minimum(gaps**2, 50) / 2)
    layers: list[float] = []
    least = _LEAST_LAYER_SHARE * weights.sum()
    while len(layers) < _MOST_LAYERS:
        support = (alike * weights).sum(axis=1)
        best = support.argmax()
        if layers and support[best] < least:
            break
        layers.append(float(np.average(blurs, weights=alike[best] * weights)))
        weights = weights * (np.abs(gaps[best]) > 1.5)
    return layers
