"""The network's input for a tile: the views' power and cross spectra, on a log-polar grid.

Blur of any size leaves the same rings there, moved along the radius. The cross spectrum is the
Fourier transform of a matcher's correlation curve, so it holds the disparity too. Every tile, of
whatever size, becomes the same few hundred numbers. The split runs along the rows.
"""

import math
from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import fft, sparse

from afcore.frame import Floats, Pixels
from afcore.jit import kernel
from afmodels.defocus.matching import best_match, cleaned, correlation_sums, rival_correlation
from afmodels.defocus.moments import SWAPPED, TERMS, add_moment_sums, fit_moments

Box = tuple[slice, slice]

ANGLES = 4
FREQUENCIES = np.geomspace(0.009, 0.42, 32)
"""In cycles per pixel."""
AS_THEY_ARE, ALIGNED = range(2)
"""The views before and after the whole-pixel shift that matches them best."""
ALONG, GRADIENT, DIFFERENCE, CROSS, SKEW = range(5)
"""The power of the gradient along the split, of the whole gradient and of left minus right; then
the product of the first and the last. Its real part is the first's power times the disparity, and
its imaginary part shows one view to be more blurred than the other."""
AREA, SIDE, CLIPPED, LIGHT, SHIFT, MATCH, CORRELATION, RIVAL, FIT = range(9)
"""Pixels measured, the side of a block, the share that was clipped and the mean level; then the
aligning shift, the disparity by matching, and the heights of its peak and of a rival. From `FIT`
on come the results of `fit_moments`, with the whole disparity first."""
CONTEXT_PX = 16
BLOCK_PX = 128
MOST_BLOCKS = 4
"""Each way, in a large tile."""

_TAPER_PX = 20


class Spectra(NamedTuple):
    """The spectra of several tiles."""

    power: Floats
    """[tile, alignment, quantity, angle, frequency]."""
    facts: Floats
    """[tile, number], indexed by `AREA`, `SIDE` and the rest."""


def measure_spectra(
    views: Sequence[Pixels],
    tiles: Sequence[Box],
    black_level: float,
    clip_level: float,
    offsets_px: Sequence[float] | None = None,
    most_blocks: int = MOST_BLOCKS,
) -> Spectra:
    """The spectra of tiles of a pair or a plain picture, less each tile's disparity in focus."""
    power = np.zeros((len(tiles), 2, 5, ANGLES, FREQUENCIES.size), np.float32)
    facts = np.zeros((len(tiles), FIT + SWAPPED.size), np.float32)
    height, width = views[0].shape
    with np.errstate(over="ignore", invalid="ignore"):
        for number, (rows, columns) in enumerate(tiles):
            pairs = (
                np.array([views[0][block], views[-1][block]], np.float32, order="C")
                for block in product(
                    block_spans(rows, height, most_blocks), block_spans(columns, width, most_blocks)
                )
            )
            blocks = [cleaned(pair, float(black_level), float(clip_level)) for pair in pairs]
            sums = reduce(np.add, (correlation_sums(*block) for block in blocks))
            match, correlation = best_match(sums)
            rival = rival_correlation(sums)
            offset, shift = 0.0 if offsets_px is None else offsets_px[number], round(match)
            power[number], facts[number, :LIGHT] = _measure(blocks, 0, offset)
            if shift:
                power[number, ALIGNED] = _measure(blocks, shift, offset)[0]
            light = sum(level for _, level in blocks) / len(blocks)
            facts[number, LIGHT:FIT] = light, shift, match - offset, correlation, rival
            moments = np.zeros((TERMS, TERMS))
            for clean, _ in blocks if len(views) == 2 else ():
                add_moment_sums(clean, shift, moments)
            fit_moments(moments, facts[number, FIT:])
            facts[number, FIT] += shift - offset
    overflowed = ~np.isfinite(power.sum(axis=(1, 2, 3, 4)) + facts.sum(axis=1))
    power[overflowed], facts[overflowed] = 0, 0
    return Spectra(power, facts)


def _measure(
    blocks: list[tuple[Floats, float]], shift: int, offset_px: float
) -> tuple[Floats, tuple[float, float, float]]:
    """The mean power of blocks of one size, and statistics of their pixels."""
    rows, columns = (side - 2 for side in blocks[0][0].shape[1:])
    size = max(64, -(-max(rows, columns) // 32) * 32)
    tapers = taper(rows), taper(columns - abs(shift))
    products, area, lost = np.zeros(((size // 2 + 1) ** 2, 5), np.float32), 0.0, 0.0
    planes = np.zeros((3, size, size), np.float32)
    for clean, _ in blocks:
        more_area, more_lost = _fill_planes(clean, shift, offset_px, *tapers, planes)
        area, lost = area + more_area, lost + more_lost
        _add_products(fft.rfft2(planes), products)
    power = (polar_bins(size) @ products).T.reshape(5, ANGLES, -1) / max(area, 1)
    return power, (area, math.sqrt(rows * columns), lost / len(blocks))


def context_px(side: int) -> int:
    """How much of its surroundings a tile of that side is measured with."""
    return max(min(CONTEXT_PX, (BLOCK_PX - side) // 2), 0)


def block_spans(span: slice, length: int, most: int) -> list[slice]:
    """Along one axis: a small tile with some of its surroundings, or blocks over a large one."""
    side = span.stop - span.start
    if side <= BLOCK_PX:
        context = context_px(side)
        return [slice(max(span.start - context, 0), min(span.stop + context, length))]
    count = min(math.ceil(side / BLOCK_PX - 0.15), most)
    spare = side - BLOCK_PX
    starts = [spare * n // (count - 1) for n in range(count)] if count > 1 else [spare // 2]
    return [slice(span.start + start, span.start + start + BLOCK_PX) for start in starts]


@lru_cache(maxsize=BLOCK_PX)
def taper(length: int) -> Floats:
    """A window that is flat in the middle, and falls to 0 at both ends."""
    inset = np.minimum(np.arange(length), np.arange(length)[::-1]) + 0.5
    rise = np.minimum(inset / min(_TAPER_PX, length / 2), 1)
    window: Floats = (np.sin(rise * math.pi / 2) ** 2).astype(np.float32)
    return window


@lru_cache(maxsize=4)
def polar_bins(size: int) -> Any:
    """Weights from a quadrant of frequencies to bins, which are never finer than its samples."""
    across, along = (axis.ravel() / size for axis in np.indices((size // 2 + 1,) * 2))
    radius, angle = np.hypot(across, along), np.arctan2(across, along)
    centres = FREQUENCIES[:, None]
    radial = 1 - np.abs(radius - centres) / np.maximum(0.125 * centres, 1 / size)
    step = math.pi / 2 / ANGLES
    apart = np.abs(angle - step * (np.arange(ANGLES) + 0.5)[:, None, None])
    angular = 1 - apart / np.maximum(step, 1 / (size * centres))
    weights = np.maximum(radial, 0) * np.maximum(angular, 0) * (radius > 0)
    weights = weights.reshape(-1, radius.size)
    return sparse.csr_matrix((weights / weights.sum(axis=1, keepdims=True)).astype(np.float32))


@lru_cache(maxsize=1)
def noise_response() -> Floats:
    """[quantity, angle, frequency]: the power of noise that gives 1 in left minus right."""
    slopes = np.sin(math.tau * np.indices((BLOCK_PX // 2 + 1,) * 2) / BLOCK_PX) ** 2 / 4
    each = np.stack([slopes[1], slopes.sum(axis=0), np.ones_like(slopes[0])]).reshape(3, -1)
    response: Floats = (polar_bins(BLOCK_PX) @ each.T).T.reshape(3, ANGLES, -1)
    return response.astype(np.float32)


@kernel
def _level_and_taper(plane: Floats, weights: Floats) -> None:
    """Subtract the best-fitting plane, which removes shading, and apply the window."""
    rows, columns = weights.shape
    xs = np.arange(columns).astype(np.float32) - np.float32((columns - 1) / 2)
    total = mean = x_slope = x_norm = y_slope = y_norm = np.float64(1e-20)
    for y in range(rows):
        row, weight, down = plane[y], weights[y], y - (rows - 1) / 2
        mass = level = moment = spread = np.float32(0)
        for x in range(columns):
            mass += weight[x]
            level += weight[x] * row[x]
            moment += weight[x] * row[x] * xs[x]
            spread += weight[x] * xs[x] * xs[x]
        total, mean, x_slope, x_norm = total + mass, mean + level, x_slope + moment, x_norm + spread
        y_slope, y_norm = y_slope + level * down, y_norm + mass * down * down
    slope = np.float32(x_slope / x_norm)
    for y in range(rows):
        row, weight = plane[y], weights[y]
        base = np.float32(mean / total + y_slope / y_norm * (y - (rows - 1) / 2))
        for x in range(columns):
            row[x] = weight[x] * (row[x] - base - slope * xs[x])


@kernel
def _fill_planes(
    clean: Floats,
    shift: int,
    offset_px: float,
    row_taper: Floats,
    column_taper: Floats,
    planes: Floats,
) -> tuple[float, float]:
    """Write both gradients and left minus right. Returns the area, and the share that is clipped.

    The gradients are taken before the taper, which would otherwise pull disparity toward 0.
    """
    rows, columns = row_taper.size, column_taper.size
    mixed = np.empty((2, rows + 2, columns + 2), np.float32)
    for y in range(rows + 2):
        left, right = clean[0, y, max(-shift, 0) :], clean[1, y, max(shift, 0) :]
        halves, differences = mixed[0, y], mixed[1, y]
        for x in range(columns + 2):
            halves[x], differences[x] = np.float32(0.25) * (left[x] + right[x]), left[x] - right[x]

    weights = np.empty((rows, columns), np.float32)
    zero, offset = np.float32(0), np.float32(offset_px)
    area, lost = zero, zero
    for y in range(rows):
        above, row, below = mixed[0, y], mixed[0, y + 1], mixed[0, y + 2]
        differences, weight = mixed[1, y + 1], weights[y]
        along, across, apart = planes[0, y], planes[1, y], planes[2, y]
        for x in range(columns):
            dx, dy = row[x + 2] - row[x], below[x + 1] - above[x + 1]
            usable = abs(dx + dy + differences[x + 1]) < np.float32(np.inf)
            along[x] = dx if usable else zero
            across[x] = dy if usable else zero
            apart[x] = differences[x + 1] - offset * dx if usable else zero
            weight[x] = row_taper[y] * column_taper[x] if usable else zero
            area += weight[x] * weight[x]
            lost += np.float32(not usable)
    for plane in range(3):
        _level_and_taper(planes[plane], weights)
    return float(area), float(lost) / (rows * columns)


@kernel
def _add_products(spectra: Any, out: Floats) -> None:
    """To [frequency, quantity] over one quadrant, from each frequency and its mirror image."""
    size, half = spectra.shape[1:]
    for y in range(half):
        for row in (y, (size - y) % size):
            for x in range(half):
                along, across, apart = spectra[0, row, x], spectra[1, row, x], spectra[2, row, x]
                power = along.real * along.real + along.imag * along.imag
                at = y * half + x
                out[at, ALONG] += power
                out[at, GRADIENT] += power + across.real * across.real + across.imag * across.imag
                out[at, DIFFERENCE] += apart.real * apart.real + apart.imag * apart.imag
                out[at, CROSS] += apart.real * along.real + apart.imag * along.imag
                out[at, SKEW] += apart.imag * along.real - apart.real * along.imag
