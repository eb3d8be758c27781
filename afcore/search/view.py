"""One frame as the search sees it. Each measurement is made at most once, and only if asked for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from afcore.control.decision import Strategy
from afcore.control.settings import Settings
from afcore.frame import Floats, Frame, Pixels
from afcore.measure.contrast import Bands
from afcore.measure.estimators import LEAST_WINDOW_PX
from afcore.profile import CameraProfile
from afcore.search.groups import Group, defocus_groups, rivals
from afcore.search.instruments import Instruments
from afcore.search.lens_model import LensModel
from afcore.window import Window

MOST_TILES = (4, 6)
_LEAST_TILE_PX = 32
_LARGEST_FIGURE = 1e30
_ONE_VIEW_PIXELS = 1_000_000  # with so many, a second view adds only time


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

    @property
    def wants_range(self) -> bool:
        """Whether an outside range is to be used. It needs positions that are real dioptres."""
        return self.settings.strategy is Strategy.HYBRID and self.profile.has_optics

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
        frame, most = self.frame, [MOST_TILES]
        if frame.shape is not None:
            most.append(self._fitting(frame.shape, _LEAST_TILE_PX))
        if frame.left is None and frame.phase is not None and frame.phase.disparity.size > 1:
            most.append(self._fitting(frame.phase.shape, 1))
        return min(rows for rows, _ in most), min(columns for _, columns in most)

    def _fitting(self, shape: tuple[int, ...], side: int) -> tuple[int, int]:
        """How many tiles of that side fit in the window of an array."""
        rows, columns = (max(1, (s.stop - s.start) // side) for s in self.window.slices(shape))
        return rows, columns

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
        ample = self._crops and self._crops[0].size > _ONE_VIEW_PIXELS
        return self._measure_contrast(self._crops[:1] if ample else self._crops)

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
            mean = np.asarray(np.mean(crops, axis=0, dtype=np.float32))
            figures = np.array([float(measure(mean - np.float32(profile.black_level)))])
        elif (regions := self.frame.contrast) is not None:
            figures = regions[self.window.slices(regions.shape)].astype(float).ravel()
        else:
            return None
        return figures if (np.abs(figures) < _LARGEST_FIGURE).all() else None

    @property
    def defocus(self) -> float | None:
        """The defocus of most of the window, if the search measured phase and found any."""
        groups = self.__dict__.get("groups")
        return groups[0].value if groups else None

    @property
    def sharpness(self) -> float | None:
        """The window's contrast, if the search needed it."""
        contrast = self.__dict__.get("contrast", self.__dict__.get("one_view_contrast"))
        if contrast is None:
            return None
        return float(
            (contrast.contrast()[0][:, 0] if isinstance(contrast, Bands) else contrast).mean()
        )
