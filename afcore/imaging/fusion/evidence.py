"""What the registered frames say about each cell, one by one and all together."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from afcore.imaging.fusion.mending import Mender
from afcore.imaging.fusion.registration import Placement
from afcore.imaging.fusion.survey import Survey
from afcore.imaging.planes import Plane, block_to_pixel, covered, shrunk, smoothed, warped

_WINDOW_CELLS = 0.6
BLOCK_CELLS = 4
_GLOW_CELLS, _LIGHT_BLOCKS = 2.0, 2.0
_NEARBY_CELLS = 4.0
_LEAST_NOISE = 1e-7
_NOISE_MARGIN, _SPILL_MARGIN = 2.5, 0.18
_ROUNDING_ENERGY = 8e-5  # JPEG flattens the noise in some blocks and not in others
_CLIPPED_SHARE = 0.98
_DIMMED_GAIN = 0.9
_LEAST_OPACITY = 0.01


class View(NamedTuple):
    """One frame in the reference's geometry and exposure, where white is about 1."""

    luma: Plane
    glow: Plane
    """The luma smoothed, so that fine detail is gone from it but a bright disc is not."""
    light: Plane
    """The luma smoothed far more, in blocks of cells. Blur hardly changes it, unless it clips."""
    energy: Plane
    unseen: NDArray[np.bool_] | None
    """Where it shows nothing: past its borders, transparent, or clipped by a longer exposure."""


class Evidence:
    """The extremes over all frames of each cell's luma and detail energy."""

    def __init__(
        self, survey: Survey, placements: list[Placement], mender: Mender | None = None
    ) -> None:
        self._survey, self._placements, self._mender = survey, placements, mender
        self._white = survey.white
        shape = survey.luma[0].shape
        lows = [np.full(shape, 1e9, np.float32) for _ in range(3)]
        self.least_energy, self.darkest, self.least_glow = lows
        self.most_energy, self.brightest = (np.full(shape, -1e9, np.float32) for _ in range(2))
        self.guide: Plane = np.zeros(shape, np.float32)
        """A first all-in-focus picture, whose edges the decision should follow."""
        self.edge_energy: Plane = np.zeros(shape, np.float32)
        """That of the strongest edge nearby."""
        self.edge_luma: Plane = np.zeros(shape, np.float32)
        """The luma of the frame in which that edge is sharp."""

        self.least_light: Plane = shrunk(self.darkest, BLOCK_CELLS)

        # A blank frame would be the darkest or the plainest everywhere, and so hide the others.
        for number in survey.order:
            if number in survey.blank and not placements[number].is_matched:
                continue
            luma, glow, light, energy, unseen = self.view(number)
            seen = None if unseen is None else (~unseen).view(np.uint8)
            _update(self.guide, luma, (energy > self.most_energy).view(np.uint8), seen)
            np.minimum(self.least_light, light, out=self.least_light)
            nearby = smoothed(energy, _NEARBY_CELLS)
            _update(self.edge_luma, luma, (nearby > self.edge_energy).view(np.uint8), seen)
            highs = (self.most_energy, energy), (self.brightest, luma), (self.edge_energy, nearby)
            for extreme, plane in highs:
                _update(extreme, np.maximum(extreme, plane), seen)
            for extreme, plane in zip(lows, (energy, luma, glow), strict=True):
                _update(extreme, np.minimum(extreme, plane), seen)
        self.is_unseen = never = self.most_energy < 0
        """Where no frame gives evidence."""
        for extreme in (*lows, self.most_energy, self.brightest):
            extreme[never] = 0
        self.noise = _floor(self.least_energy, never) + _LEAST_NOISE
        """The energy of a plain area, in its least noisy frame."""
        self.plain_energy = _NOISE_MARGIN * self.noise + _ROUNDING_ENERGY
        spill = smoothed(np.square(self.brightest - self.darkest), 1.0)
        self.confidence: Plane = (self.most_energy - self.least_energy) / (
            self.most_energy + self.plain_energy + _SPILL_MARGIN * spill
        )
        """From 0 to 1, how surely the frame with the most detail is the sharp one."""

    def view(self, number: int) -> View:
        """One frame's planes."""
        placement = self._placements[number]
        luma, detail = self._survey.luma[number], self._survey.detail[number]
        if self._mender:
            self._mender.cells(number, luma, detail)
        unseen = None
        opacity = self._survey.opacity.get(number)
        if placement.is_moved:
            to_pixel = block_to_pixel(self._survey.cell)
            matrix = np.linalg.inv(to_pixel) @ placement.matrix @ to_pixel
            luma, detail = (warped(plane, matrix, luma.shape) for plane in (luma, detail))
            unseen = ~covered(matrix, luma.shape)
            opacity = None if opacity is None else warped(opacity, matrix, luma.shape)
        if opacity is not None:
            detail *= opacity
            unseen = (
                opacity < _LEAST_OPACITY if unseen is None else unseen | (opacity < _LEAST_OPACITY)
            )
        detail *= 1 / self._white
        energy = smoothed(detail * detail, _WINDOW_CELLS)
        if placement.tone is not None:
            gain, offset = placement.tone.mean(axis=1).tolist()
            if gain < _DIMMED_GAIN:
                clipped = luma > _CLIPPED_SHARE * self._survey.peaks[number]
                unseen = clipped if unseen is None else unseen | clipped
            luma = luma * gain + offset
            # The gain raises its detail, but should not pass its noise off as more detail.
            energy = np.maximum(energy * gain**2 - _floor(energy, unseen) * (gain**2 - 1), 0)
        luma *= 1 / self._white
        return View(
            luma,
            smoothed(luma, _GLOW_CELLS),
            smoothed(shrunk(luma, BLOCK_CELLS), _LIGHT_BLOCKS),
            energy,
            unseen,
        )


def _floor(energy: Plane, unseen: NDArray[np.bool_] | None) -> float:
    samples = energy[::5, ::5].ravel() if unseen is None else energy[::5, ::5][~unseen[::5, ::5]]
    if not samples.size:
        return 0.0
    return float(np.partition(samples, len(samples) // 4)[len(samples) // 4])


def _update(target: Plane, source: Plane, *masks: NDArray[np.uint8] | None) -> None:
    given = [mask for mask in masks if mask is not None]
    if given:
        cv2.copyTo(source, np.bitwise_and(given[0], given[-1]), target)
    else:
        target[...] = source
