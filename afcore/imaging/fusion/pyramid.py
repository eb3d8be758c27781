"""Fusion octave by octave (Burt and Kolczynski 1993).

Each size of detail comes from the frame where it is strongest, so that a hair and what lies behind
it can both be sharp at one place. It has no defence against halos.
"""

import cv2
import numpy as np

from afcore.imaging.fusion.blending import placed
from afcore.imaging.fusion.frames import Frames
from afcore.imaging.fusion.registration import Placement
from afcore.imaging.planes import Pixels, Plane, covered, in_type, strips

_COARSEST_SIDE = 16
_WHOLE = (slice(0, None), slice(0, None))


def fuse_pyramids(frames: Frames, order: list[int], placements: list[Placement]) -> Pixels:
    """The strongest detail of every level, on the mean of the frames' coarsest levels."""
    details: list[Pixels] = []
    strongest: list[Plane] = []
    bases = []
    for number in frames.counted("blending", order):
        levels = [placed(frames.read(number), placements[number], _WHOLE)]
        while min(levels[-1].shape[:2]) >= _COARSEST_SIDE or len(levels) < 2:
            levels.append(cv2.pyrDown(levels[-1]))
        kind = levels[0].dtype
        if not details:
            signed = np.int16 if kind == np.uint8 else np.float32
            details = [np.zeros(level.shape, signed) for level in levels[:-1]]
            strongest = [np.full(level.shape[:2], -1, np.float32) for level in levels[:-1]]
        for depth, (detail, best) in enumerate(zip(details, strongest, strict=True)):
            matrix = placements[number].matrix.copy()
            matrix[:2, 2] /= 2**depth
            _merge(levels[depth], levels[depth + 1], covered(matrix, best.shape), detail, best)
        # An unmatched frame may be blank, and would then dull the whole picture.
        bases.append((placements[number].is_matched + 1e-6, levels[-1]))
        del levels

    del strongest
    picture = np.average([b for _, b in bases], axis=0, weights=[w for w, _ in bases])
    while details:
        detail = details.pop()
        picture = cv2.pyrUp(picture.astype(np.float32), dstsize=detail.shape[1::-1])
        picture += detail
    return in_type(picture, kind)


def _merge(fine: Pixels, coarse: Pixels, seen: Pixels, detail: Pixels, best: Plane) -> None:
    for rows, padded, inner in strips(len(fine), margin=8):
        band = fine[padded].astype(np.float32)
        below = coarse[padded.start // 2 : (padded.stop + 1) // 2].astype(np.float32)
        band -= cv2.pyrUp(below, dstsize=band.shape[1::-1])
        power = band * band if band.ndim == 2 else cv2.cvtColor(band * band, cv2.COLOR_RGB2GRAY)
        energy = cv2.GaussianBlur(power, (7, 7), 0)[inner]
        wins = ((energy > best[rows]) & seen[rows]).view(np.uint8)
        cv2.copyTo(energy, wins, best[rows])
        cv2.copyTo(in_type(band[inner], detail.dtype), wins, detail[rows])
