"""Painting hot pixels and dust out of the frames, and out of the evidence."""

import math

import cv2
import numpy as np

from afcore.imaging.fusion.defects import Defects, Dust, Points
from afcore.imaging.planes import Pixels, Plane, filled, in_type, smoothed

_HOT_REACH_CELLS = 1.5
_MEDIAN_PX = 5
_OUTLIER_SHARE = 0.3
_FAINT_DUST = 0.12
_DUST_MARGIN = 1.3


class Mender:
    """Frame `keeper` keeps the doubtful points, which then stay single dots."""

    def __init__(self, defects: Defects, cell: int, keeper: int | None = None) -> None:
        self._defects, self._cell, self._keeper = defects, cell, keeper

    def frame(self, number: int, pixels: Pixels) -> Pixels:
        """A mended copy, or the pixels themselves if there is nothing to mend."""
        hot = self._hot(number)
        if not (hot.size or self._defects.dust):
            return pixels
        pixels = pixels.copy()
        if hot.size:
            _mend_outliers(pixels, hot, self._cell)
        for dust in self._defects.dust:
            _mend_dust(np.atleast_3d(pixels), dust, self._cell)
        return pixels

    def cells(self, number: int, *planes: Plane) -> None:
        """Give each defect the median of the values around it, in place."""
        groups = {_HOT_REACH_CELLS: self._hot(number).tolist()}
        for dust in filter(_is_opaque, self._defects.dust):
            groups.setdefault(dust.radius, []).append(dust.centre)
        for radius, centres in groups.items():
            if not centres:
                continue
            steps = np.arange(-int(radius), int(radius) + 1)
            square = (steps + 1j * steps[:, None]).ravel()
            inside = np.array(centres)[:, None] + square[np.abs(square) <= radius]
            around = np.array(centres)[:, None] + (radius + 1.5) * np.exp(1j * np.arange(7) * 0.9)
            for plane in planes:
                values = np.median(plane[_indices(around, plane)], axis=1, keepdims=True)
                plane[_indices(inside, plane)] = values

    def _hot(self, number: int) -> Points:
        hot, doubtful, _ = self._defects
        return hot if number == self._keeper else np.concatenate([hot, doubtful])


def _indices(points: Points, plane: Pixels) -> tuple[Pixels, Pixels]:
    y, x = (np.rint(part).astype(int) for part in (points.imag, points.real))
    return y.clip(0, plane.shape[0] - 1), x.clip(0, plane.shape[1] - 1)


def _mend_outliers(pixels: Pixels, cells: Points, cell: int) -> None:
    """In a patch about each cell, the pixels that stand out most take their neighbours' median."""
    margin = _MEDIAN_PX // 2
    steps = np.arange(-2 * margin, cell + 2 * margin)
    rows, columns = _indices(cells[:, None, None] * cell + steps + 1j * steps[:, None], pixels)
    patches = np.atleast_3d(pixels)[rows, columns]
    column = patches.reshape(-1, *patches.shape[2:])
    medians = cv2.medianBlur(column, _MEDIAN_PX).reshape(patches.shape)
    excess = np.zeros(rows.shape, np.float32)
    inner = np.s_[:, margin:-margin, margin:-margin]
    excess[inner] = np.abs(patches[inner].astype(np.float32) - medians[inner]).sum(axis=3)
    outliers = excess > _OUTLIER_SHARE * excess.max(axis=(1, 2), keepdims=True)
    # Demosaicing and JPEG spread a hot pixel over its neighbours.
    grown = cv2.dilate(outliers.reshape(-1, len(steps)).view(np.uint8), np.ones((3, 3), np.uint8))
    mended = (grown.reshape(rows.shape) > 0) & (excess > 0)
    np.atleast_3d(pixels)[rows[mended], columns[mended]] = medians[mended]


def _is_opaque(dust: Dust) -> bool:
    return dust.depth > _FAINT_DUST


def _mend_dust(pixels: Pixels, dust: Dust, cell: int) -> None:
    """A speck is filled in from around it. A faint shadow keeps the detail under it."""
    centre, radius = (dust.centre + 0.5 + 0.5j) * cell - 0.5 - 0.5j, dust.radius * cell
    reach = math.ceil(_DUST_MARGIN * radius) + 2
    top, left = (max(round(middle) - reach, 0) for middle in (centre.imag, centre.real))
    patch = pixels[top : round(centre.imag) + reach + 1, left : round(centre.real) + reach + 1]
    y, x = np.ogrid[top : top + patch.shape[0], left : left + patch.shape[1]]
    clean = np.clip((np.abs(x + 1j * y - centre) / radius - 1) / (_DUST_MARGIN - 1), 0, 1)
    for channel in range(patch.shape[2]):
        light = patch[..., channel].astype(np.float32)
        shade = light if _is_opaque(dust) else smoothed(light, radius / 8)
        light += filled(shade, clean.astype(np.float32)) - shade
        patch[..., channel] = in_type(light, pixels.dtype)
