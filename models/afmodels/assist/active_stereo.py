"""Disparity from an active-stereo pair, by the trinocular network on onnxruntime."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from afcore.assist import Doe, StereoDepth, StereoRig
from afcore.checks import check_count
from afcore.errors import InputError
from afcore.frame import Floats, Pixels, check_pair
from afcore.io.atomic import PathLike
from afmodels.assist.dual_pixel import DualPixelPrior
from afmodels.assist.tiles import BLOCK_PX, LEVEL_PX, NetworkViews, Span, rounded_up, tiles
from afmodels.session import WEIGHTS, OnnxModel

KIND = "active-stereo-1"
DOE_KEY = "afcore.doe"
"""The metadata key for the DOE that was learned with a network: a hexadecimal digit a sample."""

LEAST_SIDE_PX, MAX_STEREO_PIXELS, MAX_DISPARITY_PX = 16, 25_000_000, 1024

_USUAL_REACH_PX, _USUAL_REACH_SHARE = 96, 0.15
_LEAST_REACH_PX = 64  # in a shorter search, a false match too often looks certain
_THREADS = 2
# The network predicts the mean absolute error of a Laplace distribution.
_SIGMA_PER_ERROR = math.sqrt(2)


class ActiveStereo:
    """The shipped network, or one from `afcore assist train`."""

    def __init__(self, model: PathLike | None = None) -> None:
        path = WEIGHTS / "assist.onnx" if model is None else model
        self.model = OnnxModel(path, KIND, sizes_vary=True)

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
        views = NetworkViews(left, right, pattern, reach)
        levels_px = np.arange(0, reach, LEVEL_PX, dtype=np.float32)
        found = StereoDepth(*np.empty((2, *left.shape), np.float32))

        def match(tile: tuple[Span, Span]) -> None:
            rows, columns = tile
            nearby = dual_pixel and dual_pixel.part(rows.seen, columns.seen)
            prior = nearby.volume(levels_px) if nearby else 0 * levels_px[None, None]
            part = views.part(rows.seen, columns.seen)
            ((output,),) = self.model.run(views=part[None], prior=prior[None])
            if nearby:
                output[0] = nearby.between_levels(output[0])
            disparity, log_error = output[:, rows.kept, columns.kept]
            sigma = _SIGMA_PER_ERROR * np.exp(np.minimum(log_error, 20))
            # A match at the end of the search may be the slope of one beyond it.
            sigma[disparity > reach - 1.5 * LEVEL_PX] = np.inf
            if pattern is None:
                sigma[disparity > np.arange(columns.own.start, columns.own.stop) + 0.5] = np.inf
            found.disparity[rows.own, columns.own] = np.maximum(disparity, 0)
            found.sigma[rows.own, columns.own] = sigma

        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(match, tiles(left.shape, reach)))
        return found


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
        return rounded_up(min(usual, MAX_DISPARITY_PX), BLOCK_PX)
    asked = check_count("max disparity", max_disparity, 1, MAX_DISPARITY_PX)
    # Levels beyond the picture's width can only hold false matches.
    return rounded_up(max(min(asked, columns), _LEAST_REACH_PX), BLOCK_PX)
