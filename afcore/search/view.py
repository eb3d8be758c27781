"""One frame as the search sees it. Each measurement is made at most once, and only if asked for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from afcore.decision import Strategy
from afcore.estimators import LEAST_WINDOW_PX, AnccDefocus, Estimator
from afcore.frame import Floats, Frame, Pixels
from afcore.measure.contrast import Bands, ContrastMeter
from afcore.profile import CameraProfile
from afcore.search.groups import Group, defocus_groups, rivals
from afcore.search.lens_model import LensModel
from afcore.settings import Settings
from afcore.window import Window

ContrastMeasure = Callable[[Pixels], float]

_MOST_TILES = (4, 6)
_LEAST_TILE_PX = 32
_USUAL_DISPARITY_PER_BLUR = 0.3


class Instruments:
    """The measuring tools, with their work arrays. They hold nothing that decisions depend on."""

    def __init__(
        self,
        profile: CameraProfile,
        estimator: Estimator | None,
        contrast_measure: ContrastMeasure | None,
    ) -> None:
        gain = profile.disparity_per_dioptre
        gain = gain or _USUAL_DISPARITY_PER_BLUR * profile.blur_px_per_dioptre
        self.ancc = AnccDefocus(replace(profile, disparity_per_dioptre=gain))
        self.estimator = estimator or self.ancc
        self.contrast_measure = contrast_measure
        self.contrast = ContrastMeter()


@dataclass
class View:
    """Everything that a search stage may consult."""

    frame: Frame
    profile: CameraProfile
    settings: Settings
    limits: tuple[float, float]
    lens: LensModel
    instruments: Instruments

    @property
    def tolerance(self) -> float:
        """The defocus either way that counts as sharp."""
        return self.profile.focus_tolerance

    @property
    def latency_s(self) -> float:
        """From this frame to the first that shows its command."""
        return self.profile.latency_frames * self.lens.period_s

    @property
    def has_phase(self) -> bool:
        """Whether phase is wanted and this frame carries it, however useless it may prove."""
        carried = self.frame.left is not None or self.frame.phase is not None
        return carried and self.settings.strategy is not Strategy.CDAF

    def reachable(self, position: float) -> float:
        """The nearest position within the limits."""
        return min(max(position, self.limits[0]), self.limits[1])

    @cached_property
    def window(self) -> Window:
        """The window in force."""
        return self.settings.window or Window.centre(self.frame.shape)

    @cached_property
    def grid(self) -> tuple[int, int]:
        """Tiles over the window: enough to tell objects apart, each large enough to measure."""
        counts = list(_MOST_TILES)
        phase = self.frame.phase if self.frame.left is None else None
        for shape, least in ((self.frame.shape, _LEAST_TILE_PX), (phase and phase.shape, 1)):
            if shape and (least > 1 or self.frame.shape is None or shape[0] * shape[1] > 1):
                for axis, span in enumerate(self.window.slices(shape)):
                    counts[axis] = max(1, min(counts[axis], (span.stop - span.start) // least))
        return counts[0], counts[1]

    @cached_property
    def groups(self) -> list[Group]:
        """The depths that phase shows, as defocus at the profile's gain."""
        frame, instruments = self.frame, self.instruments
        if not self.has_phase:
            return []
        if frame.left is not None:
            found = instruments.estimator.estimate(frame, self.grid, self.window)
        else:
            one_cell = frame.phase is not None and frame.phase.disparity.size == 1
            found = instruments.ancc.estimate(frame, (1, 1) if one_cell else self.grid, self.window)
        groups = defocus_groups(found, self.tolerance, self.profile.tuning.phase_nonlinearity)
        span = self.profile.lens_range[1] - self.profile.lens_range[0]
        return [group for group in groups if group.sigma < span / 8 + abs(group.value) / 4]

    @cached_property
    def candidates(self) -> list[Group]:
        """The `groups` that could be the subject."""
        return rivals(self.groups, self.profile.tuning.least_subject_share, self.tolerance)

    @cached_property
    def _crops(self) -> tuple[Pixels, ...]:
        frame = self.frame
        views = (frame.left, frame.right) if frame.image is None else (frame.image,)
        return tuple(
            view[self.window.slices(view.shape, LEAST_WINDOW_PX)]
            for view in views
            if view is not None
        )

    @cached_property
    def contrast(self) -> Bands | Floats | None:
        """Bands from the pixels; or a focus figure for each region, from the ISP or the user."""
        return self._measure_contrast(self._crops)

    @cached_property
    def one_view_contrast(self) -> Bands | Floats | None:
        """As `contrast`, but noisier and proof against a shift between the views of a pair."""
        return self.contrast if len(self._crops) < 2 else self._measure_contrast(self._crops[:1])

    def _measure_contrast(self, crops: tuple[Pixels, ...]) -> Bands | Floats | None:
        if self.settings.strategy is Strategy.PDAF:
            return None
        measure, profile = self.instruments.contrast_measure, self.profile
        if crops and measure is None:
            return self.instruments.contrast.measure(
                crops, self.grid, profile.black_level, profile.white_level
            )
        if crops and measure is not None:
            mean = sum(crop.astype(np.float32) for crop in crops) / len(crops)
            figures = np.array([float(measure(mean - np.float32(profile.black_level)))])
        elif (regions := self.frame.contrast) is not None:
            figures = regions[self.window.slices(regions.shape)].astype(float).ravel()
        else:
            return None
        return figures if np.isfinite(figures).all() else None

    @property
    def sharpness(self) -> float | None:
        """The window's contrast, if the search needed it."""
        contrast = self.__dict__.get("contrast")
        if contrast is None:
            return None
        return float(
            (contrast.contrast()[0][:, 0] if isinstance(contrast, Bands) else contrast).mean()
        )
