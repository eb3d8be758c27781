"""From the statistics of every tile to readings of the subject's tiles."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import numpy as np

from afcore.control.filters import Reading
from afcore.control.moment import Moment
from afcore.control.regimes import BAND_WIDTHS_PX, FLICKER_HZ
from afcore.control.statistics import Statistics, phase_depths
from afcore.frame import DefocusMap, Floats
from afcore.jit import exact_kernel
from afcore.measure.motion import distance_moved
from afcore.profile import CameraProfile

_VISIBLE_SIGMAS = 3.0
_FAINTEST_DETAIL = 2e-5  # less is shading, or the sensor's own pattern
_JITTER, _DRIFT = 0.5, 0.5  # the parts of the tiles' disagreement that pass, and that last
_PAN_DRIFT = 0.005  # for each pixel of other content that motion brings into the ROI
_SATURATION_DRIFT = 3.0  # for a change in the saturated share of the ROI
_GRADIENT_ENERGY = 0.3 ** np.arange(len(BAND_WIDTHS_PX))  # each band's part in it


@dataclass(frozen=True, eq=False)
class Sample:
    """One frame of a search."""

    statistics: Statistics
    lens: Floats
    """[position or its sigma, last frame or this, timing]."""
    earlier_lens: Floats | None
    """The same for the sample before, if the contrast is of that one."""
    told: float
    """The command in force for the contrast, by the frame's own word."""
    asked: float
    """The command that the controller had meant for it."""
    time_s: float
    """Since the search began."""
    speed_px: float
    """How far the picture has been moving from frame to frame."""
    smear_px: float
    """How far it moves during an exposure."""

    @classmethod
    def of(cls, now: Moment, time_s: float, last: "Sample | None") -> Self:
        """The sample of this frame, which follows `last`."""
        statistics, lens, speed_px = now.statistics, now.lens, 0.0
        if last and statistics.projections and last.statistics.projections:
            # One pixel may be rounding, or the blur's doing.
            moved = max(distance_moved(last.statistics.projections, statistics.projections) - 1, 0)
            speed_px = 1.2 * moved * lens.period_s / lens.elapsed_s
            speed_px = (speed_px + last.speed_px) / 2 if last.time_s else speed_px
        shutter = min((statistics.exposure_s or lens.period_s / 2) / lens.period_s, 1)
        path = lens.path[:, :2].copy()
        earlier = (
            (last.lens if last else path[:, [0, 0]].copy()) if statistics.contrast_is_late else None
        )
        told = lens.recent(statistics.contrast_is_late)
        return cls(
            statistics, path, earlier, told, lens.asked, time_s, speed_px, speed_px * shutter
        )

    @property
    def slip(self) -> float:
        """How far from `told` the lens still was, by the profile's timing."""
        return abs(float(self.contrast_lens[0, 1, 0]) - self.told)

    @property
    def contrast_lens(self) -> Floats:
        """`lens` for the exposure that the contrast is of."""
        return self.lens if self.earlier_lens is None else self.earlier_lens


class Contrast(StrEnum):
    """How contrast is read."""

    BANDS = "bands"
    VALUE = "value"
    """As one focus value. So are pixels without optics, as the bands' widths are unknown."""
    LAMPS = "lamps"
    """By the saturated area, which is least in focus."""


@dataclass(frozen=True, eq=False)
class Subject:
    """Which tiles are read, and how."""

    tiles: Floats | None = None
    """A weight for each tile. None takes what most of the ROI shows."""
    contrast: Contrast = Contrast.BANDS
    saturated: tuple[int, ...] = ()
    """Tiles to leave out, if others remain: saturated edges look sharp when they are not."""

    def weights(self, count: int) -> Floats:
        """For the contrast of `count` tiles."""
        weights = (
            self.tiles if self.tiles is not None and self.tiles.size == count else np.ones(count)
        )
        clear = weights.copy()
        clear[[tile for tile in self.saturated if tile < count]] = 0
        return clear if clear.sum() > weights.sum() / 5 else weights


def phase_reading(sample: Sample, subject: Subject, profile: CameraProfile) -> Reading | None:
    """The defocus of the subject's tiles, at the profile's gain."""
    phase, depths, tiles = sample.statistics.phase, sample.statistics.depths, subject.tiles
    if phase is not None and tiles is not None and tiles.size == phase.sigma.size:
        sigma = np.where(tiles.reshape(phase.shape) > 0.2, phase.sigma, np.inf)
        depths = phase_depths(DefocusMap(phase.defocus, sigma, None, phase.overlap), profile)
    if not depths:
        return None
    times = sample.time_s, sample.time_s**2
    return Reading(depths[0].value, depths[0].sigma, sample.lens, regressors=times)


def contrast_readings(
    sample: Sample, subject: Subject, first: Sample, last: Sample | None = None
) -> list[Reading]:
    """The logarithm of each band's contrast, or of one focus value.

    `first` sets the exposure, and `last` is the sample with contrast before this one.
    """
    bands, found, kind = sample.statistics.bands, sample.statistics.contrast, subject.contrast
    if found is None or (bands is None and kind is not Contrast.VALUE):
        return []
    if bands is None and sample.statistics.depths and subject.tiles is not None:
        return []  # an ISP's regions straddle the depths that phase tells apart
    before = last.statistics.contrast if last else None
    before = found if before is None or before.shape != found.shape else before
    if bands and kind is Contrast.LAMPS:
        found = before = np.array([[[1 / (bands.clipped.mean() + 1e-9)]], [[0]]])
    elif bands and kind is Contrast.VALUE:
        found, before = ((each @ _GRADIENT_ENERGY)[..., None] for each in (found, before))
    weights, drift = subject.weights(found.shape[1]), _PAN_DRIFT * sample.speed_px
    shares = sample.statistics.weights
    if subject.tiles is None and shares is not None and shares.size == weights.size:
        weights = weights * shares / shares.max()
    if bands and kind is not Contrast.LAMPS:
        # Saturation keeps the frame's brightness from following the exposure, but not these tiles'.
        own = weights @ bands.brightness / weights.sum() + bands.level / 50
        found, before = ((bands.level / own) ** 2 * each for each in (found, before))
        if last and (earlier := last.statistics.bands) and earlier.clipped.size == weights.size:
            drift += (
                _SATURATION_DRIFT * abs(weights @ (bands.clipped - earlier.clipped)) / weights.sum()
            )
    pooled = _pool(found, before, weights, _FAINTEST_DETAIL * bool(bands)).tolist()
    shakes = _shake(sample)
    regressors: tuple[float, ...] = ()
    if kind is not Contrast.BANDS:
        exposure = math.log(abs(sample.statistics.exposure / first.statistics.exposure) + 1e-9)
        turns = [math.tau * hertz * sample.time_s for hertz in FLICKER_HZ]
        flicker = (wave(turn) for turn in turns for wave in (math.cos, math.sin))
        regressors = (0.0 if bands else exposure, *flicker)
    return [
        Reading(
            value, math.hypot(sigma, _JITTER * stray, shake), sample.contrast_lens,
            drift=math.hypot(_DRIFT * stray, drift), regressors=regressors or (fall,),
            censored=censored > 0,
        )
        for (value, sigma, stray, fall, censored), shake in zip(pooled, shakes, strict=False)
        if math.isfinite(value)
    ]  # fmt: skip


def _shake(sample: Sample) -> list[float]:
    """Each band's sigma from motion: it blurs the fine ones unevenly, and aliases the coarse."""
    aliasing = min(sample.speed_px / 4, 1) * 0.005
    return [
        math.hypot(0.55 * math.log1p((0.8 * sample.smear_px / width) ** 2), aliasing * width)
        for width in BAND_WIDTHS_PX
    ]


@exact_kernel
def _pool(now: Floats, before: Floats, weights: Floats, faintest: float) -> Floats:
    """For each band: the tiles' log contrast, its sigma, their disagreement, and if it is censored.

    Defocus changes all tiles alike. So far as they disagree on the change since `before`, the
    content has moved, or the noise is more than the frame showed.
    """
    pooled = np.zeros((now.shape[2], 5))
    for band in range(now.shape[2]):
        values, earlier = weights * now[0, :, band], weights * before[0, :, band]
        value, last = values.sum(), earlier.sum()
        sigma = math.sqrt(((weights * now[1, :, band]) ** 2).sum())
        floor = _VISIBLE_SIGMAS * sigma + faintest * weights.sum()
        if faintest and value < floor:
            pooled[band] = math.log(floor), sigma / floor, 0.0, 0.0, 1.0
            continue
        pooled[band, 0], pooled[band, 1] = (
            math.copysign(1, value) * np.log(abs(value)),
            sigma / abs(value),
        )
        if value * last > 0:
            noise = (sigma / value) ** 2 + ((weights * before[1, :, band]) ** 2).sum() / last**2
            spread = ((values / value - earlier / last) ** 2).sum() - 1.5 * noise
            fall = math.log(last / value)
            pooled[band, 2] = math.sqrt(min(max(spread - (0.1 * fall) ** 2, 0), 0.1))
            pooled[band, 3] = fall / (1 + abs(fall) / 0.5) * (noise < 0.003)
    return pooled
