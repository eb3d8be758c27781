"""Where each frame lies, and how bright it is, against one reference frame.

Frames far apart in focus share little, so matches are chained outwards from the frame with the
most detail. An anchor is kept for as long as it matches well, so that errors add up slowly.
"""

import math
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

import cv2
import numpy as np

from afcore.imaging.fusion import exposure
from afcore.imaging.fusion.exposure import Tone
from afcore.imaging.fusion.frames import Frames
from afcore.imaging.fusion.matching import Match, detail_levels, far_guess, match, mismatch
from afcore.imaging.fusion.mending import Mender
from afcore.imaging.fusion.survey import Survey
from afcore.imaging.planes import (
    Matrix,
    Plane,
    block_to_pixel,
    corner_shift,
    corners,
    covered,
    shrunk,
    warped,
)

_MOST_MATCHED_CELLS = 150_000
_SURE_CORRELATION = 0.7
_ANCHOR_CORRELATION = 0.985
_MOST_ERROR = 0.5
_NEGLIGIBLE_PX = 0.3
_FAINT_GAIN = 1.045
_LEAST_OPACITY = 0.9
_MOST_APPARENT_PX, _MOST_APPARENT_SIGMAS = 3.0, 10
_EVIDENT_GAIN, _EVIDENT_GAIN_OF_A_PAIR = 1.12, 1.4


class Align(StrEnum):
    """When frames are moved."""

    AUTO = "auto"
    """Unless they are registered already."""
    ALWAYS = "always"
    NEVER = "never"


@dataclass(frozen=True, eq=False)
class Placement:
    """One frame against the reference."""

    matrix: Matrix = field(default_factory=lambda: np.eye(3))
    """From the reference's pixels to this frame's."""
    tone: Tone | None = None
    """What evens out its exposure, if anything is needed."""
    residual_px: float = 0.0
    """The estimated error at the corners; infinite if it could not be matched."""

    @property
    def is_matched(self) -> bool:
        """Whether it was found to show the same scene as another frame."""
        return math.isfinite(self.residual_px)

    @property
    def is_moved(self) -> bool:
        """Whether it has to be resampled."""
        return not np.array_equal(self.matrix, np.eye(3))


class Registration(NamedTuple):
    """The result has the geometry of frame `reference`."""

    placements: list[Placement]
    reference: int
    notes: list[str]


class _Link(NamedTuple):
    number: int
    levels: list[Plane]
    matrix: Matrix
    """From the first anchor's pixels to this frame's."""
    tone: Tone
    variance: float


def register(
    frames: Frames,
    survey: Survey,
    suspects: Mender,
    align: Align,
    even_exposure: bool,
    reference: int | None,
) -> Registration:
    """Place every frame. One that cannot be matched stays where its neighbour is, with a note."""
    if align is Align.NEVER and not even_exposure:
        return Registration([Placement()] * len(frames), reference or 0, [])
    chain = _Chain(frames, survey, suspects)
    matrices = chain.matrices
    if align is Align.NEVER or (align is Align.AUTO and chain.is_still()):
        reference = reference or 0
        matrices = [np.eye(3)] * len(frames)
    else:
        reference = (
            _most_covered(matrices, frames.shape, survey) if reference is None else reference
        )
        back = np.linalg.inv(matrices[reference])
        matrices = [matrix @ back for matrix in matrices]
        matrices[reference] = np.eye(3)

    tones = exposure.evened(chain.tones, survey.order) if even_exposure else [None] * len(frames)
    placements = [
        Placement(matrix, tone, math.sqrt(variance))
        for matrix, tone, variance in zip(matrices, tones, chain.variances, strict=True)
    ]
    lost = [number for number in range(len(frames)) if number not in chain.matched]
    for number in lost:
        placements[number] = replace(placements[number], residual_px=math.inf)
    notes = [
        f"{frames.names[number]} shares too little detail with its neighbours to be aligned; "
        "it is used unaligned"
        for number in lost
    ] + [
        f"{frames.names[first]} and {frames.names[second]} could not be aligned with each other"
        for first, second in chain.breaks
        if first in chain.matched and second in chain.matched
    ]
    return Registration(placements, reference, [] if align is Align.NEVER else notes)


class _Chain:
    """Matches every frame as it is built."""

    def __init__(self, frames: Frames, survey: Survey, suspects: Mender) -> None:
        self._shape, self._survey, self._suspects = frames.shape, survey, suspects
        small = survey.cell == 2 and math.prod(frames.shape) > 4 * _MOST_MATCHED_CELLS
        self._cell = survey.cell * (2 if small else 1)
        start, count = survey.order[0], len(frames)
        tone = exposure.unchanged(np.atleast_3d(survey.thumbnails[start]).shape[2])
        first = _Link(start, self._levels(start), np.eye(3), tone, 0.0)
        self.matrices: list[Matrix] = [np.eye(3)] * count
        self.tones, self.variances = [tone] * count, [0.0] * count
        self.matched: set[int] = set()
        self.breaks: list[tuple[int, int]] = []
        self._mismatch, self._drift = np.zeros(2), np.zeros(2)

        outwards = [*range(start + 1, count), *range(start - 1, -1, -1)]
        anchor = latest = previous = first
        for number in frames.counted("aligning", outwards):
            if abs(number - start) == 1:
                anchor = latest = previous = first
            levels = self._levels(number)
            # The nearest good frame, then the neighbour, in case the chain has to start afresh.
            for base in {link.number: link for link in (anchor, latest, previous)}.values():
                if found := self._match(base, levels, latest.matrix):
                    break
            else:
                previous = latest._replace(number=number, levels=levels)
                self._keep(previous)
                continue
            if base is previous and previous is not latest:
                self.breaks.append((latest.number, previous.number))
            latest = previous = self._linked(base, number, levels, found)
            self._drift += self._against(first, latest)
            anchor = base if found.correlation > _ANCHOR_CORRELATION else latest

    def most_shift_px(self) -> float:
        """How far any pixel of any frame is from its place in the first anchor."""
        return max(corner_shift(matrix, self._shape) for matrix in self.matrices)

    def is_still(self) -> bool:
        """Whether the motion found is no more than a change of focus alone can feign.

        Lopsided blur shifts a picture by a pixel or two, most of all across a pair's one large
        step, and rims that grow add up to more along a deep stack. Undoing that shift barely
        improves the match, whereas undoing real motion does.
        """
        most_px = self.most_shift_px()
        gain = _EVIDENT_GAIN_OF_A_PAIR if len(self.matrices) == 2 else _EVIDENT_GAIN
        unmoved, moved = self._mismatch.tolist()
        apparent_px = max(_MOST_APPARENT_PX, _MOST_APPARENT_SIGMAS * max(self.variances) ** 0.5)
        doubtful = most_px < apparent_px or moved > (1 - _SURE_CORRELATION) * (
            len(self.matrices) - 1
        )
        is_faint = all(
            before < _FAINT_GAIN * after for before, after in (self._mismatch, self._drift)
        )
        return most_px < _NEGLIGIBLE_PX or is_faint or (doubtful and unmoved < gain * moved)

    def _against(self, first: _Link, link: _Link) -> list[float]:
        """The mismatch with the first anchor at a size that outlasts blur, unmoved and moved."""
        to_pixel, level = block_to_pixel(self._cell), max(len(link.levels) - 2, 0)
        moved = np.linalg.inv(to_pixel) @ link.matrix @ to_pixel
        return [mismatch(first.levels, link.levels, level, m) for m in (np.eye(3), moved)]

    def _levels(self, number: int) -> list[Plane]:
        luma = self._survey.luma[number] / np.float32(abs(self._survey.peaks[number]) or 1)
        self._suspects.cells(number, luma)
        # Blur is even about an edge only in linear light, which squaring comes near.
        return detail_levels(shrunk(luma * luma, self._cell // self._survey.cell))

    def _match(self, base: _Link, levels: list[Plane], expected: Matrix) -> Match | None:
        to_pixel = block_to_pixel(self._cell)
        guess = np.linalg.inv(to_pixel) @ expected @ np.linalg.inv(base.matrix) @ to_pixel
        found = match(base.levels, levels, guess)
        if found.correlation < _SURE_CORRELATION or found.level:
            far = far_guess(base.levels, levels)
            if corner_shift(far @ np.linalg.inv(found.matrix), levels[0].shape) > len(levels):
                found = max(
                    found,
                    match(base.levels, levels, far),
                    key=lambda m: m.correlation - m.level / 4,
                )
        return found if found.error_px < _MOST_ERROR else None

    def _linked(self, base: _Link, number: int, levels: list[Plane], found: Match) -> _Link:
        to_pixel, to_thumb = block_to_pixel(self._cell), block_to_pixel(self._survey.thumbnail_cell)
        step = to_pixel @ found.matrix @ np.linalg.inv(to_pixel)
        small_step = np.linalg.inv(to_thumb) @ step @ to_thumb
        target = self._survey.thumbnails[base.number]
        source = warped(self._survey.thumbnails[number], small_step, target.shape)
        inside = covered(small_step, target.shape)
        for one, matrix in ((base.number, np.eye(3)), (number, small_step)):
            if (opacity := self._survey.opacity.get(one)) is not None:
                small = cv2.resize(opacity, target.shape[1::-1], interpolation=cv2.INTER_AREA)
                inside &= warped(small, matrix, target.shape) > _LEAST_OPACITY
        tone = exposure.tone_between(source, target, inside)
        variance = base.variance + (self._cell * found.error_px) ** 2
        link = _Link(number, levels, step @ base.matrix, exposure.then(tone, base.tone), variance)
        self._keep(link)
        self.matched |= {base.number, number}
        self._mismatch += [
            mismatch(base.levels, levels, found.level, m) for m in (np.eye(3), found.matrix)
        ]
        return link

    def _keep(self, link: _Link) -> None:
        n = link.number
        self.matrices[n], self.tones[n], self.variances[n] = link.matrix, link.tone, link.variance


def _most_covered(matrices: list[Matrix], shape: tuple[int, ...], survey: Survey) -> int:
    """The frame that reaches least past the others: under breathing, the narrowest view."""
    stacked, points = np.array(matrices), corners(shape)
    centre = points[:2, 2:3] / 2

    def overhang(number: int) -> float:
        seen = (stacked @ (np.linalg.inv(stacked[number]) @ points))[:, :2]
        return round(float(np.maximum(np.abs(seen - centre) - centre, 0).sum()), 3)

    return min(survey.order, key=overhang)
