"""From a frame to defocus in dioptres."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from afcore.errors import InputError
from afcore.frame import DefocusMap, Floats, Frame, PhaseMap, Pixels
from afcore.measure.consensus import pool_cells
from afcore.measure.peaks import lean_on_neighbours, read_disparity
from afcore.measure.phase import MAX_SEARCH_PX, PhaseMeter, check_grid_sides
from afcore.measure.sensor_grid import cell_sigmas
from afcore.profile import CameraProfile
from afcore.profile.field import sample_field_map
from afcore.window import WHOLE_FRAME, Window

LEAST_WINDOW_PX = 48

_SEARCH_MARGIN = 1.45  # a unit's gain and lens offset may both exceed the profile's
_LEAST_SEARCH_PX = 16.0
_LEAST_SIGMA_PX = 0.025
_BEND_GROWTH_PX = 25.0
_USUAL_DISPARITY_PER_BLUR = 0.3
_GARBAGE_SHARE = 0.15  # cells that scatter over this much of the travel hold no phase at all


class Estimator(Protocol):
    """Anything that reads defocus off a frame.

    If it has a method `prepare(frame)`, that is called with the first frame of each kind.
    """

    def estimate(
        self, frame: Frame, grid: tuple[int, int] = ..., window: Window = ...
    ) -> DefocusMap:
        """Defocus for a grid of tiles over `window`."""
        ...


class TwoFrameEstimator(Protocol):
    """Reads blur off two plain frames. An `Estimator` may have one as its `two_frames`."""

    def signature(self, frame: Frame, window: Window = ...) -> Floats | None:
        """All that is needed later of the frame's image, or None if it is of no use."""
        ...

    def sharpness(self, signature: Floats) -> float:
        """A number that rises toward focus."""
        ...

    def log_likelihood(
        self, signatures: tuple[Floats, Floats], defocus: tuple[Floats, Floats]
    ) -> tuple[Floats, float]:
        """That the two frames had each of these defocuses, with 0 for no evidence; and the
        probability that the window holds one depth, which that takes for granted."""
        ...


def with_some_gain(profile: CameraProfile) -> CameraProfile:
    """The profile, with a usual disparity per dioptre for its optics if it has none."""
    gain = profile.disparity_per_dioptre or _USUAL_DISPARITY_PER_BLUR * profile.blur_px_per_dioptre
    return replace(profile, disparity_per_dioptre=gain)


def is_plain(frame: Frame) -> bool:
    """Whether the frame has an image, and no phase of either kind."""
    return frame.image is not None and frame.left is None and frame.phase is None


def two_frames_of(estimator: Estimator | None) -> TwoFrameEstimator | None:
    """The estimator's reader of plain frames, if it has one."""
    return getattr(estimator, "two_frames", None)


class AnccDefocus:
    """Defocus from a dual-pixel pair by ANCC, or else from the sensor's own phase grid.

    Sigma covers noise and the bend in the disparity curve. It takes the profile's gain as true.
    """

    def __init__(self, profile: CameraProfile) -> None:
        if profile.disparity_per_dioptre is None:
            raise InputError(
                "AnccDefocus needs the profile's disparity_per_dioptre: calibrate the camera, "
                "or use Autofocus, which learns it"
            )
        self.profile = profile
        self._gain = profile.disparity_per_dioptre
        far, near = profile.lens_range
        travel_px = abs(self._gain) * (near - far) * _SEARCH_MARGIN + abs(profile.disparity_offset)
        self._search_px = min(max(travel_px, _LEAST_SEARCH_PX), MAX_SEARCH_PX)
        self._meter = PhaseMeter()

    def estimate(
        self, frame: Frame, grid: tuple[int, int] = (3, 4), window: Window = WHOLE_FRAME
    ) -> DefocusMap:
        """Defocus for a grid of tiles over `window`."""
        grid, window = check_grid_sides(grid), Window.checked(window)
        if frame.left is not None and frame.right is not None:
            self.profile.check_shape(frame.left.shape)
            defocus, sigma, whole = self._match(frame.left, frame.right, grid, window)
        elif frame.phase is not None:
            defocus, sigma, whole = self._pool(frame.phase, grid, window)
        else:
            raise InputError("the frame has neither a dual-pixel pair nor a phase grid")
        defocus, whole_defocus = map(self.profile.straightened, (defocus, np.array(whole[0])))
        return DefocusMap(
            defocus,
            self._with_bend(defocus, sigma),
            (float(whole_defocus), float(self._with_bend(whole_defocus, np.array(whole[1])))),
        )

    def _with_bend(self, defocus: Floats, sigma: Floats) -> Floats:
        """Add the doubt in the disparity curve, which bends more as the blur grows."""
        growth = np.minimum(0.45 + np.abs(defocus * self._gain) / _BEND_GROWTH_PX, 0.9)
        total: Floats = np.hypot(sigma, self.profile.tuning.phase_nonlinearity * growth * defocus)
        return total

    def _calibration(self, grid: tuple[int, ...], window: Window) -> tuple[Floats, Floats]:
        """Gain and offset of each tile."""
        profile = self.profile
        gain, offset = np.full(grid, self._gain), np.full(grid, profile.disparity_offset)
        if profile.gain_map:
            gain *= sample_field_map(profile.gain_map, grid, window)
        if profile.offset_map:
            offset += sample_field_map(profile.offset_map, grid, window)
        return gain, offset

    def _match(
        self, left: Pixels, right: Pixels, grid: tuple[int, int], window: Window
    ) -> tuple[Floats, Floats, tuple[float, float]]:
        profile = self.profile
        crop = window.slices(left.shape, LEAST_WINDOW_PX)
        sums, _ = self._meter.correlate(
            left[crop],
            right[crop],
            grid,
            profile.split,
            self._search_px,
            profile.black_level,
            profile.white_level,
        )
        disparity, sigma = read_disparity(sums)
        whole, whole_sigma = read_disparity(sums.sum(axis=(0, 1)))
        gain, offset = self._calibration(grid, window)
        defocus = (lean_on_neighbours(disparity, sigma) - offset) / gain
        mean_gain = gain.mean()
        return (
            defocus,
            np.hypot(sigma, _LEAST_SIGMA_PX) / np.abs(gain),
            (
                float((whole - offset.mean()) / mean_gain),
                float(np.hypot(whole_sigma, _LEAST_SIGMA_PX) / abs(mean_gain)),
            ),
        )

    def cells(self, phase: PhaseMap) -> DefocusMap:
        """Defocus in each cell of a sensor's own grid."""
        cells, sigmas, _ = self._cells(phase)
        return DefocusMap(self.profile.straightened(cells), sigmas)

    def _cells(self, phase: PhaseMap) -> tuple[Floats, Floats, float]:
        gain, offset = self._calibration(phase.shape, WHOLE_FRAME)
        sigmas, sharing = cell_sigmas(phase)
        sigmas = sigmas / np.abs(gain)
        sigmas[sigmas > _GARBAGE_SHARE * np.ptp(self.profile.lens_range)] = np.inf
        cells = np.where(np.isfinite(sigmas), phase.disparity - offset, 0.0) / gain
        return cells, sigmas, sharing

    def _pool(
        self, phase: PhaseMap, grid: tuple[int, int], window: Window
    ) -> tuple[Floats, Floats, tuple[float, float]]:
        cells, sigmas, sharing = self._cells(phase)
        crop = window.slices(phase.shape)
        cells, sigmas = cells[crop].copy(), sigmas[crop].copy()
        slack = self.profile.focus_tolerance / 2
        defocus, sigma = pool_cells(cells, sigmas, grid, slack)
        whole, whole_sigma = pool_cells(cells, sigmas, (1, 1), slack)
        # Neighbouring cells may share pixels, so pooling them gains less than it seems to.
        sigma *= sharing if cells.size > 2 * defocus.size else 1.0
        whole_sigma *= sharing if cells.size > 2 else 1.0
        return defocus, sigma, (float(whole[0, 0]), float(whole_sigma[0, 0]))
