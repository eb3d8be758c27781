"""One reading of every frame, boiled down to what registration and the decision need."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from afcore.errors import InputError
from afcore.imaging.fusion.alpha import cell_opacity, split_alpha
from afcore.imaging.fusion.frames import Frames, check_alike, describe_frame
from afcore.imaging.fusion.spool import Spool
from afcore.imaging.planes import Pixels, Plane, shrunk, strips

_MOST_FINE_CELLS = 400_000
_MOST_CELLS = 1_100_000
_THUMBNAIL_PIXELS = 6000
_SOFTEN = np.array([0.125, 0.75, 0.125], np.float32)
_COARSE_SHARE = 0.15
_BLANK_SHARE = 0.2


class _Glimpse(NamedTuple):
    luma: Plane
    detail: Plane
    thumbnail: Plane
    opacity: Plane | None
    kind: str
    top: float


@dataclass(frozen=True)
class Survey:
    """Planes have one value for each cell, a square of `cell` pixels a side."""

    cell: int
    luma: Spool
    detail: Spool
    """The root mean square of the Laplacian."""
    thumbnails: Spool
    """In colour, with one value for each square of `thumbnail_cell` pixels."""
    thumbnail_cell: int
    opacity: Spool
    """From 0 to 1. It holds only the frames that are not opaque all over."""
    order: list[int]
    """The frames from most detail to least. Working in it makes their direction irrelevant."""
    blank: set[int]
    """The frames with far less contrast than the others."""
    peaks: list[float]
    """Each frame's highest luma."""
    top: float
    """The highest value in any frame."""
    notes: list[str]

    @property
    def white(self) -> float:
        """The highest luma of a typical frame."""
        return abs(float(np.median(self.peaks))) or 1.0


def survey_frames(frames: Frames, new_spool: Callable[[], Spool]) -> Survey:
    """Read the frames, check that they agree, and fill the spools."""
    luma, detail, thumbnails, opacity = (new_spool() for _ in range(4))
    area = math.prod(frames.shape)
    cell = 2 if area <= 4 * _MOST_FINE_CELLS else 4
    while area > _MOST_CELLS * cell**2:
        cell *= 2
    coarse = max(1, min(math.sqrt(area / _THUMBNAIL_PIXELS), min(frames.shape) / 4))
    thumbnail_cell = 2 ** round(math.log2(coarse))

    def glimpse(number: int) -> _Glimpse:
        pixels = frames.read(number)
        kind = describe_frame(pixels)
        pixels, alpha = split_alpha(pixels)
        if not (_is_finite(pixels) and (alpha is None or _is_finite(alpha))):
            raise InputError(f"{frames.names[number]} holds values that are not finite")
        cover = None if alpha is None else cell_opacity(alpha, cell)
        thumbnail = shrunk(pixels, thumbnail_cell).astype(np.float32)
        return _Glimpse(
            *_luma_and_detail(pixels, cell), thumbnail, cover, kind, float(pixels.max())
        )

    kinds, peaks, tops, amounts, contrasts, notes = [], [], [], [], [], []
    seen: dict[tuple[int, float], int] = {}
    for number, found in frames.each("reading", range(len(frames)), glimpse, workers=2):
        kinds.append(found.kind)
        check_alike(frames.names[number], found.kind, frames.names[0], kinds[0])
        luma[number], detail[number], thumbnails[number] = found[:3]
        if found.opacity is not None and found.opacity.min() < 1:
            opacity[number] = found.opacity
        contrasts.append(cv2.meanStdDev(found.thumbnail)[1].max())
        tops.append(found.top)
        peaks.append(float(found.luma.max()))
        amounts.append(cv2.norm(found.detail, cv2.NORM_L1))
        twin = seen.setdefault((zlib.crc32(found.thumbnail.data), amounts[-1]), number)
        if twin != number:
            notes.append(f"{frames.names[twin]} and {frames.names[number]} are the same picture")
    order = sorted(range(len(frames)), key=lambda number: -amounts[number])
    blank = set(np.flatnonzero(contrasts < _BLANK_SHARE * np.median(contrasts)).tolist())
    return Survey(
        cell,
        luma,
        detail,
        thumbnails,
        thumbnail_cell,
        opacity,
        order,
        blank,
        peaks,
        max(tops),
        notes,
    )


def _is_finite(pixels: Pixels) -> bool:
    return pixels.dtype.kind != "f" or cv2.checkRange(pixels, True, -1e15, 1e15)[0]


def _luma_and_detail(pixels: Pixels, cell: int) -> tuple[Plane, Plane]:
    lumas, energies = [], []
    for _, padded, inner in strips(len(pixels) // cell * cell, margin=2):
        grey = pixels[padded].astype(np.float32)
        if grey.ndim == 3:
            grey = np.asarray(cv2.cvtColor(grey, cv2.COLOR_RGB2GRAY))
        curvature = cv2.Laplacian(cv2.sepFilter2D(grey, -1, _SOFTEN, _SOFTEN), -1)[inner]
        lumas.append(shrunk(grey[inner], cell))
        energies.append(shrunk(curvature * curvature, cell))
    luma = np.vstack(lumas)
    # Where noise drowns the finest detail, the next octave still tells the frames apart.
    coarse = cv2.Laplacian(luma, -1)
    return luma, np.sqrt(np.vstack(energies) + _COARSE_SHARE * coarse * coarse)
