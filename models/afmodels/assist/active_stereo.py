"""Disparity from an active-stereo pair, by the trinocular network on onnxruntime."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, product

import cv2
import numpy as np

from afcore.assist import Doe, StereoDepth, StereoRig
from afcore.checks import check_count
from afcore.errors import InputError
from afcore.frame import Floats, Pixels, check_pair, check_pixels
from afcore.io.atomic import PathLike
from afmodels.assist.dual_pixel import DualPixelPrior
from afmodels.session import WEIGHTS, OnnxModel

KIND = "active-stereo-1"
DOE_KEY = "afcore.doe"
"""The metadata key for the DOE that was learned with a network: a hexadecimal digit a sample."""

CELL_PX = 4
"""The side of a cell of the confidence volume."""
LEVEL_PX = 2
"""The disparity between its levels."""
BLOCK_PX = 32
"""The network takes widths and ranges of disparity in multiples of this."""
MEAN_BRIGHTNESS = 0.25
"""Each of its inputs is scaled to this mean."""

LEAST_SIDE_PX, MAX_STEREO_PIXELS, MAX_DISPARITY_PX = 16, 25_000_000, 1024

_USUAL_REACH_PX, _USUAL_REACH_SHARE = 96, 0.15
_LEAST_REACH_PX = 64  # in a shorter search, a false match too often looks certain
_THREADS = 2
_TILE_PX, _MARGIN_PX = (256, 896), (16, BLOCK_PX)
# The network predicts the mean absolute error of a Laplace distribution.
_SIGMA_PER_ERROR = math.sqrt(2)


class ActiveStereo:
    """The shipped network, or one from `afcore assist train`."""

    def __init__(self, model: PathLike | None = None) -> None:
        self.model = OnnxModel(WEIGHTS / "assist.onnx" if model is None else model, KIND)

    @property
    def doe(self) -> Doe:
        """The DOE that the network was trained with."""
        if (digits := self.model.metadata.get(DOE_KEY)) is None:
            raise InputError(f"{self.model.path} was trained under a given pattern, and has no DOE")
        octets = np.frombuffer(bytes.fromhex(digits), np.uint8)
        return Doe(np.column_stack([octets >> 4, octets & 15]).reshape(math.isqrt(len(digits)), -1))

    def pattern(self, shape: tuple[int, ...], rig: StereoRig | None = None) -> Floats:
        """That DOE's pattern, for pictures of `shape`. Keep it from one frame to the next."""
        return pattern_for(self.doe, shape, rig)

    def depth(
        self,
        left: Pixels,
        right: Pixels,
        pattern: Pixels | None = None,
        *,
        max_disparity: int | None = None,
        dual_pixel: DualPixelPrior | None = None,
    ) -> StereoDepth:
        """Match two rectified grey pictures, and the projector's `pattern` if it is known.

        The pattern is in the cameras' pixels and shares their centre, but may have any size.
        `max_disparity` is by default 96 px, or 15% of a width over 640.
        """
        check_pair(left, right)
        if dual_pixel:
            check_pair(left, dual_pixel.disparity, ("left", "the dual-pixel prior"))
        reach = reach_for(left.shape, max_disparity)
        views = network_views(left, right, pattern, reach)
        padded = views.shape[1], views.shape[2] - reach
        dual_pixel_prior = dual_pixel and dual_pixel._replace(
            disparity=_grown(dual_pixel.disparity, padded),
            weight=_grown(dual_pixel.weight, padded),
        )
        levels_px = np.arange(0, reach, LEVEL_PX, dtype=np.float32)
        found = np.empty((2, *padded), np.float32)

        def match(tile: tuple[tuple[slice, slice, slice], ...]) -> None:
            (rows, own_rows, kept_rows), (columns, own_columns, kept_columns) = tile
            prior = np.zeros((1, 1, len(levels_px)), np.float32)
            if dual_pixel_prior:
                prior = dual_pixel_prior.volume((rows, columns), levels_px, CELL_PX)
            part = np.ascontiguousarray(views[:, rows, columns.start : columns.stop + reach])
            (output,) = self.model.run(views=part[None], prior=prior[None])
            found[:, own_rows, own_columns] = output[0, :, kept_rows, kept_columns]

        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(match, product(*map(_spans, padded, _TILE_PX, _MARGIN_PX))))
        disparity, log_error = found[:, : left.shape[0], : left.shape[1]]
        if dual_pixel:
            disparity = dual_pixel.between_levels(disparity, LEVEL_PX)
        sigma = _SIGMA_PER_ERROR * np.exp(np.minimum(log_error, 20))
        # A match at the end of the search may be the slope of one beyond it.
        sigma[disparity > reach - 1.5 * LEVEL_PX] = np.inf
        if pattern is None:
            sigma[disparity > np.arange(left.shape[1], dtype=np.float32) + 0.5] = np.inf
        return StereoDepth(np.maximum(disparity, 0), sigma)


def pattern_for(doe: Doe, shape: tuple[int, ...], rig: StereoRig | None = None) -> Floats:
    """A DOE's pattern over pictures of `shape`, and as far beyond their sides as is matched."""
    reach = reach_for(shape, None)
    return doe.pattern(rig or StereoRig(), (shape[0], shape[1] + 2 * reach))


def reach_for(shape: tuple[int, ...], max_disparity: int | None) -> int:
    """How far to search in pictures of that shape, which must be within the limits."""
    if len(shape) != 2:
        raise InputError(f"the pictures must be grey, but have shape {shape}")
    rows, columns = shape
    if min(shape) < LEAST_SIDE_PX or rows * columns > MAX_STEREO_PIXELS:
        raise InputError(
            f"the pictures are {columns}x{rows}; they need at least {LEAST_SIDE_PX} pixels a side, "
            f"and at most {MAX_STEREO_PIXELS:,} in all"
        )
    if max_disparity is None:
        usual = max(_USUAL_REACH_PX, round(_USUAL_REACH_SHARE * columns))
        return _rounded_up(min(usual, MAX_DISPARITY_PX), BLOCK_PX)
    asked = check_count("max disparity", max_disparity, 1, MAX_DISPARITY_PX)
    # Levels beyond the picture's width can only hold false matches.
    return _rounded_up(max(min(asked, columns), _LEAST_REACH_PX), BLOCK_PX)


def network_views(left: Pixels, right: Pixels, pattern: Pixels | None, reach: int) -> Floats:
    """The three pictures as the network takes them: scaled, padded, and `reach` wider."""
    rows, columns = left.shape
    below, after = -rows % CELL_PX, -columns % BLOCK_PX
    views = np.zeros((3, rows + below, reach + columns + after), np.float32)
    for view, name, pixels in zip(views, ("left", "right"), (left, right), strict=False):
        scaled = _scaled(f"the {name} picture", pixels)
        cv2.copyMakeBorder(scaled, 0, below, reach, after, cv2.BORDER_REPLICATE, view)
    if pattern is not None:
        check_pixels("the pattern", pattern)
        top, start = (
            (have - want) / 2 for have, want in zip(pattern.shape, left.shape, strict=True)
        )
        shift = np.array([[1, 0, reach - start], [0, 1, -top]])
        placed = cv2.warpAffine(np.asarray(pattern, np.float32), shift, views.shape[:0:-1])
        views[2] = _scaled("the pattern", placed, placed[:rows, reach : reach + columns])
    return views


def _scaled(name: str, pixels: Pixels, like: Pixels | None = None) -> Floats:
    light = np.maximum(pixels, 0, dtype=np.float32)
    mean = float((light if like is None else like).mean())
    if not math.isfinite(mean):
        raise InputError(f"{name} holds values that are not finite")
    light *= MEAN_BRIGHTNESS / mean if mean > 1e-30 else 0
    return np.asarray(light)


def _spans(side: int, most: int, margin: int) -> Iterator[tuple[slice, slice, slice]]:
    """Even pieces of one axis: each with its margins, without, and the one within the other."""
    count = math.ceil(side / most)
    cuts = [min(_rounded_up(side * n // count, margin), side) for n in range(count + 1)]
    for start, stop in pairwise(cuts):
        wide = slice(max(start - margin, 0), min(stop + margin, side))
        yield wide, slice(start, stop), slice(start - wide.start, stop - wide.start)


def _grown(plane: Floats, shape: tuple[int, int]) -> Floats:
    return np.pad(plane, [(0, n - m) for n, m in zip(shape, plane.shape, strict=True)], "edge")


def _rounded_up(number: int, step: int) -> int:
    return -(-number // step) * step
