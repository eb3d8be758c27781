"""Through-focus sweeps, and where they peak."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from afcore.calibration.results import Estimate
from afcore.calibration.samples import Sample
from afcore.frame import Floats, Frame

_LEAST_POINTS = 5
_LEAST_FALL = 0.12  # of the peak, on each side of it
_LEAST_DETAIL = 0.25  # of the usual tile's
_LONG_GAP = 2.0  # times the step at the peak
_LEVELS = np.linspace(0.1, 0.7, 7)
_SAMPLING_ERROR = 0.03  # of a step: the peak's sides are not quite straight between samples


def find_peak(positions: Floats, values: Floats) -> Estimate | None:
    """The axis of symmetry of a curve's peak, or None unless it falls away on both sides.

    Halfway between the two sides, at several heights: that needs no model of the peak's shape.
    """
    known = np.isfinite(values)
    x, which = np.unique(positions[known], return_inverse=True)
    if x.size < _LEAST_POINTS:
        return None
    y = np.bincount(which, values[known]) / np.bincount(which)
    top = int(y.argmax())
    floor = max(y[: top + 1].min(), y[top:].min(), (y[top] + y.min()) / 2)
    if not floor < (1 - _LEAST_FALL) * y[top]:
        return None
    # A straight line across a long gap would pull the peak towards it, so stay above any such gap.
    gaps = np.diff(x)
    long = np.flatnonzero(gaps > _LONG_GAP * gaps[top - 1 : top + 1].max())
    rim = np.maximum(y[long], y[long + 1]).max(initial=floor)
    floor = min(rim, (1 - _LEAST_FALL) * y[top])
    levels = floor + _LEVELS * (y[top] - floor)
    sides = [
        np.interp(-levels, -np.minimum.accumulate(y[side]), x[side])
        for side in (np.s_[top::-1], np.s_[top:])
    ]
    beyond = (x < sides[0][0]) | (x > sides[1][0])
    if (y[beyond] > levels[-1]).any():  # a second peak, or noise
        return None
    middles = (sides[0] + sides[1]) / 2
    step = (x[top + 1] - x[top - 1]) / 2
    return Estimate(float(middles.mean()), float(np.hypot(middles.std(), _SAMPLING_ERROR * step)))


def settled_frames(frames: Iterable[Frame], dwell: int) -> Iterator[tuple[Frame, int]]:
    """For each move, its direction and its first frame from the `dwell`th that shows contrast."""
    position, direction, seen = None, 0, 0
    for frame in frames:
        if position is not None and frame.lens_position != position:
            direction, seen = 1 if frame.lens_position > position else -1, 0
        position, seen = frame.lens_position, seen + 1
        if direction and seen >= dwell and (frame.shape or frame.contrast is not None):
            yield frame, direction
            direction = 0


@dataclass(frozen=True, eq=False)
class Sweep:
    """Samples of one still scene. `subject` is its distance in dioptres, if that is known."""

    subject: float | None
    samples: Sequence[Sample]

    @cached_property
    def positions(self) -> Floats:
        """Where the lens was told to be for each sample."""
        return np.array([sample.position for sample in self.samples])

    @cached_property
    def directions(self) -> Floats:
        """Which way it had moved."""
        return np.array([sample.direction for sample in self.samples], float)

    @cached_property
    def sharpness(self) -> Floats:
        """Each sample's focus value."""
        return np.array([sample.sharpness for sample in self.samples])

    @property
    def lens_moves(self) -> bool:
        """Whether it holds several lens positions."""
        return np.unique(self.positions[np.isfinite(self.positions)]).size > 1

    @cached_property
    def peaks(self) -> dict[int, Estimate]:
        """The sharpest position for each direction of travel that shows one."""
        found = {
            int(way): find_peak(self.positions[chosen], self.sharpness[chosen])
            for way in np.unique(self.directions)
            if (chosen := self.directions == way).any()
        }
        return {way: peak for way, peak in found.items() if peak is not None}

    @property
    def focus(self) -> Estimate | None:
        """The sharpest position, halfway through any hysteresis."""
        if not self.peaks:
            return None
        values, sigmas = zip(*self.peaks.values(), strict=True)
        return Estimate(float(np.mean(values)), float(np.mean(sigmas)))

    @property
    def hysteresis(self) -> Estimate | None:
        """How much later the peak comes going nearer than going further."""
        if 1 not in self.peaks or -1 not in self.peaks:
            return None
        up, down = self.peaks[1], self.peaks[-1]
        return Estimate(up.value - down.value, float(np.hypot(up.sigma, down.sigma)))

    def lens_positions(self, hysteresis: float) -> Floats:
        """Where the lens really stood, since it trails each command by half the hysteresis."""
        return self.positions - self.directions * hysteresis / 2

    def focus_map(self, hysteresis: float) -> Floats | None:
        """The sharpest position for each tile, and NaN where it shows none."""
        tiles = [sample.contrast for sample in self.samples if sample.contrast is not None]
        if len(tiles) < len(self.samples) or not self.peaks:
            return None
        curves, positions = np.reshape(tiles, (len(tiles), -1)).T, self.lens_positions(hysteresis)
        sums, counts = np.zeros((2, len(curves)))
        heights = curves.max(axis=1)
        detailed = np.flatnonzero(heights > _LEAST_DETAIL * np.median(heights))
        for way in self.peaks:
            chosen = self.directions == way
            for tile in detailed:
                if peak := find_peak(positions[chosen], curves[tile, chosen]):
                    sums[tile] += peak.value
                    counts[tile] += 1
        return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan).reshape(tiles[0].shape)
