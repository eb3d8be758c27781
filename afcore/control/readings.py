"""From the statistics of every tile to readings of the subject's tiles."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import numpy as np

from afcore.control.moment import Moment
from afcore.control.regimes import BAND_WIDTHS_PX, FLICKER_HZ
from afcore.control.source import Reading, Source
from afcore.control.statistics import Statistics, phase_depths
from afcore.frame import DefocusMap, Floats
from afcore.jit import exact_kernel
from afcore.measure.motion import distance_moved
from afcore.profile import CameraProfile

_VISIBLE_SIGMAS = 3.0
_FAINTEST_DETAIL = 2e-5  # less is shading, or the sensor's own pattern
_JITTER, _DRIFT = 0.35, 0.7  # the parts of the tiles' disagreement that pass, and that last
_PAN_DRIFT = 0.01  # for each pixel of other content that motion brings into the ROI
_SATURATION_DRIFT = 3.0  # for a change in the saturated share of the ROI
_GRADIENT_ENERGY = 0.3 ** np.arange(len(BAND_WIDTHS_PX))  # each band's part in it


@dataclass(frozen=True, eq=False)
class Sample:
    """One frame of a search."""

    statistics: Statistics
    lens: Floats
    """As from `LensModel.exposure`."""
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
        path = lens.exposure(now.profile)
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
    """As one focus value, the ISP's or the user's."""
    ENERGY = "energy"
    """As one value from the bands. Without optics, their widths are unknown."""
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
    count = depths[0].tiles.size if tiles is None else max(int((tiles > 0.2).sum()), 8)
    junk = depths[0].junk_probability(min(count, depths[0].tiles.size))
    return Reading(
        depths[0].value,
        depths[0].sigma,
        sample.lens,
        abs(depths[0].value),
        regressors=motion_terms(sample.time_s),
        junk=junk,
    )


def regressors_at(source: Source, time_s: float) -> tuple[float, ...]:
    """Those that a coming reading of `source` will have, if the exposure stays as it is."""
    if not source.widths[0]:
        return motion_terms(time_s)
    return (source.last.exposure, *(flicker_terms(time_s) if source.last.regressors[1:] else ()))


def motion_terms(time_s: float) -> tuple[float, ...]:
    """The regressors of phase."""
    return time_s, time_s**2


def flicker_terms(time_s: float) -> tuple[float, ...]:
    """The regressors of a focus value, after its exposure."""
    turns = [math.tau * hertz * time_s for hertz in FLICKER_HZ]
    return tuple(wave(turn) for turn in turns for wave in (math.cos, math.sin))


def contrast_readings(
    sample: Sample, subject: Subject, first: Sample, last: Sample | None = None
) -> list[Reading]:
    """The logarithm of each band's contrast, or of one focus value.

    `first` sets the exposure, and `last` is the sample with contrast before this one.
    """
    statistics, kind = sample.statistics, subject.contrast
    bands, found = statistics.bands, statistics.contrast
    if found is None or (bands is None and kind is not Contrast.VALUE):
        return []
    if bands is None and statistics.depths and subject.tiles is not None:
        return []  # an ISP's regions straddle the depths that phase tells apart
    before = last.statistics.contrast if last else None
    both = np.array([found, found if before is None or before.shape != found.shape else before])
    if bands and kind is Contrast.LAMPS:
        both = np.array(2 * [[[[1 / (bands.clipped.mean() + 1e-9)]], [[0]]]])
    elif bands and kind is Contrast.ENERGY:
        both = (both @ _GRADIENT_ENERGY)[..., None]
    weights, drift = subject.weights(both.shape[2]), _PAN_DRIFT * sample.speed_px
    shares = statistics.weights
    if subject.tiles is None and shares is not None and shares.size == weights.size:
        weights = weights * (shares / shares.max()) ** 3  # the heaviest leads, or depths blend
    if bands and kind is not Contrast.LAMPS:
        # Saturation keeps the frame's brightness from following the exposure, but not these tiles'.
        both *= (bands.level / (weights @ bands.brightness / weights.sum() + bands.level / 50)) ** 2
        drift += _saturation_drift(statistics, last.statistics, weights) if last else 0.0
    if bands:
        pooled = _pool(both[0], both[1], weights, _FAINTEST_DETAIL)
    else:  # by amplitude, so that one bright edge does not rule as it enters or leaves
        both = np.sign(both) * np.sqrt(np.abs(both))
        pooled = _pool(both[0], both[1], weights, 0.0) * (2, 1, 2, 1, 1)
    exposure = 0.0 if bands else _log_gain(statistics, first.statistics)
    flicker = () if kind is Contrast.BANDS else flicker_terms(sample.time_s)
    rows = zip(pooled.tolist(), _shake(sample), strict=False)
    return [
        Reading(
            value, math.hypot(sigma, _JITTER * stray, shake), sample.contrast_lens,
            drift=math.hypot(_DRIFT * stray, drift), exposure=exposure,
            regressors=(fall if bands else exposure, *flicker),
            censored=value <= floor, floor=floor,
        )
        for (value, sigma, stray, fall, floor), shake in rows
        if math.isfinite(value)
    ]  # fmt: skip


def _log_gain(now: Statistics, before: Statistics) -> float:
    return math.log(abs(now.exposure / before.exposure) + 1e-9)


def _saturation_drift(now: Statistics, before: Statistics, weights: Floats) -> float:
    """Saturation hides other detail as its area changes, and at each exposure."""
    if not (now.bands and before.bands) or before.bands.clipped.size != weights.size:
        return 0.0
    clipped, earlier = now.bands.clipped, before.bands.clipped
    if not (area := max(clipped.sum(), earlier.sum()) / weights.size):
        return 0.0
    grown = abs(weights @ (clipped - earlier)) / weights.sum()
    return float(_SATURATION_DRIFT * grown + abs(_log_gain(now, before)) * min(20 * area, 1))


def _shake(sample: Sample) -> list[float]:
    """Each band's sigma from motion: it blurs the fine ones unevenly, and aliases the coarse."""
    aliasing = min(sample.speed_px / 4, 1) * 0.005
    return [
        math.hypot(0.6 * math.log1p((0.8 * sample.smear_px / width) ** 2), aliasing * width)
        for width in BAND_WIDTHS_PX
    ]


@exact_kernel
def _pool(now: Floats, before: Floats, weights: Floats, faintest: float) -> Floats:
    """For each band: the tiles' log contrast, its sigma, their disagreement, and its floor.

    Defocus changes all tiles alike. So far as they disagree on the change since `before`, the
    content has moved, or the noise is more than the frame showed.
    """
    pooled = np.zeros((now.shape[2], 5))
    for band in range(now.shape[2]):
        values, earlier = weights * now[0, :, band], weights * before[0, :, band]
        value, last = values.sum(), earlier.sum()
        sigma = math.sqrt(((weights * now[1, :, band]) ** 2).sum())
        floor = _VISIBLE_SIGMAS * sigma + faintest * weights.sum()
        pooled[band, 4] = math.log(floor) if faintest else -100.0
        if faintest and value < floor:
            pooled[band, :2] = pooled[band, 4], sigma / floor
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
