"""Fusion octave by octave (Burt and Kolczynski 1993).

Each size of detail comes from the frame where it is strongest, so that a hair and what lies behind
it can both be sharp at one place. It has no defence against halos.
"""

from collections.abc import Callable, Iterable, Sequence

import cv2
import numpy as np

from afcore.imaging.fusion.alpha import Layer, opaque
from afcore.imaging.fusion.blending import placed, placed_alpha
from afcore.imaging.fusion.registration import Placement
from afcore.imaging.planes import Pixels, covered, in_type, strips

_COARSEST_SIDE = 16
_WHOLE = (slice(0, None), slice(0, None))


def fuse_pyramids(
    order: Iterable[int], read: Callable[[int], Layer], placements: list[Placement]
) -> Layer:
    """The strongest detail of every level, on the mean of the frames' coarsest levels."""
    details: list[Pixels] = []
    strongest: list[Pixels] = []
    bases, weights, most_alpha = [], [], None
    for number in order:
        placement = placements[number]
        colour, alpha = read(number)
        levels = _gaussian_pyramid(placed(colour, placement, _WHOLE))
        kind = colour.dtype
        del colour
        if not details:
            signed = np.int16 if kind == np.uint8 else np.float32
            details = [np.zeros(level.shape, signed) for level in levels[:-1]]
            strongest = [np.zeros(level.shape[:2], np.uint16) for level in levels[:-1]]
        # An unmatched frame may be blank, and would then dull the whole picture.
        weight = np.full(levels[-1].shape[:2], placement.is_matched + 1e-6)
        opacities: Sequence[Pixels | None] = [None] * len(levels)
        if alpha is not None:
            alpha = placed_alpha(alpha, placement)
            most_alpha = alpha if most_alpha is None else np.maximum(most_alpha, alpha)
            *opacities, coarsest = _gaussian_pyramid(alpha)
            weight *= coarsest / opaque(kind) + 1e-6
        for depth, (detail, best) in enumerate(zip(details, strongest, strict=True)):
            matrix = placement.matrix.copy()
            matrix[:2, 2] /= 2**depth
            seen = covered(matrix, best.shape)
            _merge(levels[depth], levels[depth + 1], seen, opacities[depth], detail, best)
        bases.append(levels[-1])
        weights.append(np.broadcast_to(weight.T, levels[-1].T.shape).T)
        del levels, opacities

    del strongest, best, seen
    picture: Pixels = np.average(bases, axis=0, weights=weights).astype(np.float32)
    for detail in details[:0:-1]:
        picture = cv2.pyrUp(picture, dstsize=detail.shape[1::-1])
        picture += detail
    result = np.empty(details[0].shape, kind)
    for rows, padded, inner in strips(len(result), margin=8):
        result[rows] = in_type(_expanded(picture, padded, result)[inner] + details[0][rows], kind)
    return Layer(result, most_alpha)


def _gaussian_pyramid(pixels: Pixels) -> list[Pixels]:
    levels = [pixels]
    while min(levels[-1].shape[:2]) >= _COARSEST_SIDE or len(levels) < 2:
        levels.append(cv2.pyrDown(levels[-1]))
    return levels


def _expanded(coarse: Pixels, rows: slice, fine: Pixels) -> Pixels:
    """Some rows of a level at the size of the next finer one."""
    below = coarse[rows.start // 2 : (rows.stop + 1) // 2].astype(np.float32)
    return cv2.pyrUp(below, dstsize=fine[rows].shape[1::-1])


def _merge(
    fine: Pixels, coarse: Pixels, seen: Pixels, alpha: Pixels | None, detail: Pixels, best: Pixels
) -> None:
    for rows, padded, inner in strips(len(fine), margin=8):
        band = fine[padded].astype(np.float32)
        band -= _expanded(coarse, padded, fine)
        power = band * band if band.ndim == 2 else cv2.cvtColor(band * band, cv2.COLOR_RGB2GRAY)
        energy = cv2.GaussianBlur(power, (7, 7), 0)[inner]
        if alpha is not None:
            energy *= np.square(np.square(alpha[rows] * np.float32(1 / opaque(alpha.dtype))))
        # The leading bits of a positive float keep its order, in half of the memory.
        rank = (energy.view(np.uint32) >> 15).astype(np.uint16)
        wins = ((rank > best[rows]) & seen[rows]).view(np.uint8)
        cv2.copyTo(rank, wins, best[rows])
        cv2.copyTo(in_type(band[inner], detail.dtype), wins, detail[rows])
