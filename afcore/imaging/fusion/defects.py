"""Finding hot pixels and dust, which stay put on the sensor and would be drawn out into streaks.

A suspect is an isolated spot that every frame shows at one place, about equally strongly. It is
a defect if the scene moves on from there.
"""

import math
from functools import reduce
from itertools import compress, islice
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from afcore.imaging.fusion.survey import Survey
from afcore.imaging.planes import Matrix, Pixels, Plane, block_to_pixel, ring, shrunk

Points = NDArray[np.complex128]
"""x + iy, in cells."""

_LEAST_FRAMES, _SAMPLED_FRAMES = 3, 10
_MOST_PEAKS, _MOST_DUST = 5000, 300
_RING_CELLS, _DUST_OCTAVES = 3, 4
_LEAST_HOT, _LEAST_DUST = 0.01, 0.004  # of white, and of the light around it
_HOT_ISOLATION, _DUST_ISOLATION = 2.0, 3.5  # times what surrounds it in a typical frame
_HOT_STEADINESS, _DUST_STEADINESS = 1.4, 1.6  # times its strength where that is least
_CLEAR_TRAVEL_CELLS, _LEAST_TRAVEL_PX = 2.5, 1.0
_STAYING_SHARE, _TRACKED_SHARE = 0.95, 0.6
_RING = np.exp(2j * np.pi * np.arange(12) / 12)
_CORE = np.array([0, 1, -1, 1j, -1j]) / 6
_NO_POINTS = np.empty(0, np.complex128)


class Dust(NamedTuple):
    """Lengths are in cells."""

    centre: complex
    radius: float
    depth: float
    """The share of the light that it takes."""


class Defects(NamedTuple):
    """In the sensor's geometry. Dead pixels count as hot."""

    hot: Points = _NO_POINTS
    doubtful: Points = _NO_POINTS
    """Hot pixels, or else points of the scene that hardly move and are sharp in every frame."""
    dust: tuple[Dust, ...] = ()


def find_suspects(survey: Survey) -> Defects:
    """Before the motion is known. Matching must not see them, or it would hold them still."""
    sample = _sample(survey)
    if len(sample) < _LEAST_FRAMES:
        return Defects()
    return Defects(_hot_pixels(survey, sample), _NO_POINTS, _dust(survey, sample))


def confirm(suspects: Defects, survey: Survey, matrices: list[Matrix]) -> Defects:
    """Those that the scene leaves behind, given each frame's matrix from the reference's pixels."""
    if not (suspects.hot.size or suspects.dust):
        return suspects
    sample, to_pixel = _sample(survey), block_to_pixel(survey.cell)
    in_cells = np.array([np.linalg.inv(to_pixel) @ matrices[n] @ to_pixel for n in sample])
    tracks = in_cells @ np.linalg.inv(in_cells.mean(axis=0))

    def tracked(points: Points) -> Points:
        """Where each frame shows the parts of the scene that are on average at these points."""
        x, y, _ = (tracks @ [points.real, points.imag, np.ones(len(points))]).swapaxes(0, 1)
        return np.asarray(x + 1j * y)

    travel = np.abs(tracked(suspects.hot) - suspects.hot).max(axis=0)
    is_hot = travel > _CLEAR_TRAVEL_CELLS
    doubtful = suspects.hot[~is_hot & (travel * survey.cell > _LEAST_TRAVEL_PX)]
    dust = suspects.dust
    if dust:
        centres, radii, depths = map(np.array, zip(*dust, strict=True))
        drift = tracked(centres) - centres
        # A spot of the scene is darkest along its track, and dust is darkest where it stands.
        still, along, beyond = np.array(
            [
                [_darkening(luma, centres + times * step, radii)[0] for times in (0, 1, 2)]
                for luma, step in zip((survey.luma[n] for n in sample), drift, strict=True)
            ]
        ).swapaxes(0, 1)
        stays = along.mean(axis=0) < _STAYING_SHARE * still.mean(axis=0)
        dust = tuple(compress(dust, stays & (beyond.min(axis=0) < _TRACKED_SHARE * depths)))
    return Defects(suspects.hot[is_hot], doubtful, dust)


def _sample(survey: Survey) -> list[int]:
    """Frames from both ends alike, so that the direction of the sweep does not matter."""
    shown = sorted(set(survey.order) - survey.blank)
    every, last = math.ceil(len(shown) / _SAMPLED_FRAMES), len(shown) - 1
    sample = [n for place, n in enumerate(shown) if min(place, last - place) % every == 0]
    return sorted(sample, key=survey.order.index)


def _hot_pixels(survey: Survey, sample: list[int]) -> Points:
    least = reduce(np.minimum, (survey.detail[number] for number in sample))
    floor = np.maximum(cv2.dilate(least, ring(_RING_CELLS)) * 1.5, _LEAST_HOT * survey.white)
    points = _peaks(least, least > floor)
    if not points.size:
        return points
    places = points[:, None] + np.append(0, _RING_CELLS * _RING)
    found = np.array([_sampled(survey.detail[number], places) for number in sample])
    strengths, around = found[..., 0], found[..., 1:].max(axis=2)
    weakest = strengths.min(axis=0)
    is_lone = weakest > _HOT_ISOLATION * np.median(around, axis=0)
    return np.asarray(points[is_lone & (np.median(strengths, axis=0) < _HOT_STEADINESS * weakest)])


def _dust(survey: Survey, sample: list[int]) -> tuple[Dust, ...]:
    total = reduce(np.add, (survey.luma[number] for number in sample))
    centres, radii = [], []
    for octave in range(_DUST_OCTAVES):
        if min(total.shape) < 2 * _RING_CELLS:
            break
        level = np.asarray(cv2.GaussianBlur(total, (3, 3), 0))
        around = cv2.erode(level, ring(_RING_CELLS), borderValue=0)
        points = _peaks(around - level, level < (1 - _LEAST_DUST) * around)
        centres.append((points + 0.5 + 0.5j) * 2**octave - 0.5 - 0.5j)
        radii.append(np.full(len(points), _RING_CELLS * 2.0**octave))
        total = shrunk(total, 2)
    if not sum(map(len, centres)):
        return ()

    points, radius = np.concatenate(centres), np.concatenate(radii)
    measures = [_darkening(survey.luma[number], points, radius) for number in sample]
    depths, clutter = np.swapaxes(measures, 0, 1)
    least = depths.min(axis=0)
    is_dust = least > np.maximum(_LEAST_DUST, _DUST_ISOLATION * np.median(clutter, axis=0))
    is_dust &= (depths.max(axis=0) < _DUST_STEADINESS * least) & (least > clutter.max(axis=0))
    # A spot shows at several sizes. The smallest that has all of its depth is its own.
    kept: list[Dust] = []
    for dust in islice(map(Dust, points[is_dust], radius[is_dust], least[is_dust]), _MOST_DUST):
        inner = [one for one in kept if abs(one.centre - dust.centre) < dust.radius / 2]
        if all(dust.depth > 1.1 * one.depth for one in inner):
            kept = [*(one for one in kept if one not in inner), dust]
    return tuple(kept)


def _darkening(luma: Plane, points: Points, radius: Pixels) -> tuple[Pixels, Pixels]:
    """How much darker each spot is than its rim, and how uneven both are, in shares of the rim."""
    core, *rings = (
        _sampled(luma, points[:, None] + radius[:, None] * at) for at in (_CORE, _RING / 5, _RING)
    )
    # With opposite points averaged, a slope is not uneven.
    inner, rim = ((one + np.roll(one, len(_RING) // 2, axis=1)) / 2 for one in rings)
    around = rim.mean(axis=1)
    light = np.abs(around) + 1e-9
    return (around - core.mean(axis=1)) / light, np.maximum(
        rim.std(axis=1), inner.std(axis=1)
    ) / light


def _peaks(plane: Plane, allowed: NDArray[np.bool_]) -> Points:
    """The highest local maxima."""
    is_peak = allowed & (plane == cv2.dilate(plane, np.ones((3, 3), np.uint8)))
    y, x = np.divmod(np.flatnonzero(is_peak), plane.shape[1])
    return np.asarray((x + 1j * y)[np.argsort(-plane[y, x], kind="stable")[:_MOST_PEAKS]])


def _sampled(plane: Plane, points: Points) -> Pixels:
    x, y = (part.reshape(len(points), -1).astype(np.float32) for part in (points.real, points.imag))
    found = cv2.remap(plane, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT_101)
    return found.reshape(points.shape)
