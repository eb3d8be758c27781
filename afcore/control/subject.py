"""Choosing the subject among the ROI's tiles, and how their contrast is read."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from afcore.control.depths import Group, by_weight, contrast_groups, pick_subject, rivals
from afcore.control.moment import Moment
from afcore.control.readings import Contrast, Sample, Subject
from afcore.control.regimes import BAND_WIDTHS_PX, VALUE_WIDTH_PX
from afcore.control.settings import Prefer
from afcore.frame import Floats
from afcore.measure.contrast import Bands
from afcore.profile import CameraProfile

_LAMP_SWELL = 2.0  # the growth in saturated area that tells of lamps,
_LAMP_LIGHT = 1.15  # and that in light
_STILL_PX = 4.0  # a frame
_CRISP = 1.5  # times the least fineness
_MOST_GAIN = 1.3  # times the profile's
_NARROWBAND = 4.0  # times the next band: a picture with one such band has few frequencies
_STRAY_SLOPE = 0.12  # in the logarithm of contrast, from the peak to a flank
_SAME_TILES, _WITHIN = 0.6, 0.8
_LEAST_POSITIONS = 4


def with_contrast_kind(
    subject: Subject, samples: Sequence[Sample], profile: CameraProfile
) -> Subject:
    """The subject, read in the way that suits these samples. Unchanged if it already is."""
    newest = samples[-1].statistics
    if newest.contrast is None:
        return subject
    kind = Contrast.BANDS if profile.has_optics else Contrast.ENERGY
    kind = kind if newest.bands else Contrast.VALUE
    saturated: tuple[int, ...] = ()
    if newest.bands and (
        newest.bands.clipped.any() or subject.saturated or subject.contrast is Contrast.LAMPS
    ):
        shape = newest.bands.clipped.shape
        seen = [b for s in samples if (b := s.statistics.bands) and b.clipped.shape == shape]
        clipped = np.array([bands.clipped for bands in seen])
        areas, saturated = clipped.mean(axis=1), tuple(np.flatnonzero(clipped.any(axis=0)).tolist())
        # The other tiles need detail of their own, or the blur that spills into them rules.
        energy = np.max([bands.contrast()[0][:, 1] for bands in seen], axis=0)
        saturated = saturated if energy[list(saturated)].sum() < 0.7 * energy.sum() else ()
        # A moving picture brings other lamps into the ROI. Swelling discs also look like motion,
        # but not on every frame.
        still = min((sample.speed_px for sample in samples[1:]), default=0) < _STILL_PX
        if still and areas.max() > _LAMP_SWELL * areas.min() > 0:
            # Blur spreads a lamp's light out of saturation, so part of the picture brightens.
            small, large = seen[areas.argmin()], seen[areas.argmax()]
            elsewhere = np.quantile(large.brightness / (small.brightness + 1e-30), 0.25)
            kind = Contrast.LAMPS if large.level > _LAMP_LIGHT * elsewhere * small.level else kind
    if kind is subject.contrast and (saturated == subject.saturated or kind is Contrast.LAMPS):
        return subject
    return replace(subject, contrast=kind, saturated=saturated)


def _curves(samples: Sequence[Sample], weights: tuple[float, ...]) -> tuple[list[int], Floats]:
    """The samples with contrast like the last one's, and their weighted bands, [sample, tile]."""
    found = [sample.statistics.contrast for sample in samples]
    if (last := found[-1]) is None:
        return [], np.zeros((0, 0))
    alike = {
        i: each for i, each in enumerate(found) if each is not None and each.shape == last.shape
    }
    values = np.array(list(alike.values()))[:, 0, :, : len(weights)]
    return list(alike), values @ weights[: last.shape[2]]


def stray_share(samples: Sequence[Sample], away: Floats) -> float:
    """The share of tiles that do not peak with the rest. `away` is in flanks from that peak.

    Such a tile's contrast still rises across the peak, or does not follow the ROI's at all.
    """
    alike, values = _curves(samples, (0.3, 1.0, 0.5))
    if len(alike) < _LEAST_POSITIONS:
        return 0.0
    away, last = away[alike], samples[-1].statistics.contrast
    noise = 3 * last[1, :, 1] if last is not None and last.shape[2] > 1 else 0.0
    logs = np.log(np.maximum(values, 0) + noise + 5e-4 * np.abs(values).max() + 1e-300)
    logs -= logs.mean(axis=0)
    spread, common = np.sqrt((logs**2).mean(axis=0)), logs.mean(axis=1)
    close = np.abs(away) < 2.2
    offsets = close * (away - away @ close / max(close.sum(), 1))
    leverage = offsets @ offsets + 0.3
    slopes = offsets @ logs / leverage
    # Motion and flicker make every tile stray, but not steadily across the peak.
    left = (logs - common[:, None] - np.outer(offsets, slopes - slopes.mean()))[close]
    scatter = float(np.median(left.std(axis=0))) if close.sum() > 2 else 0.0
    unrelated = common @ logs < 0.7 * len(logs) * spread * common.std()
    unrelated &= spread > 0.15 + 2 * scatter
    tilted = np.abs(slopes - np.median(slopes)) > _STRAY_SLOPE + 3 * scatter / leverage**0.5
    return float((unrelated | tilted).mean())


def looks_focused(bands: Bands, subject: Subject, least_fineness: float) -> bool:
    """False for a picture that is clearly soft, as stripes are at a false peak, or is all noise."""
    weights = subject.weights(bands.noise.size)
    fineness, error = bands.fineness(weights)
    fine, middle, coarse, coarsest = weights @ bands.contrast()[0]
    broadband = min(fine, middle) < coarse < _NARROWBAND * coarsest
    return bool(fineness + error > _CRISP * least_fineness and broadband)


def contrast_depths(samples: Sequence[Sample], positions: Floats, now: Moment) -> list[Group]:
    """The depths that the tiles' contrast shows, given the `positions` of the samples."""
    if len(samples) < _LEAST_POSITIONS:
        return []
    scale, tolerance = now.camera.blur_px_per_dioptre, now.tolerance
    alike, values = _curves(samples, (1.0, 0.3))
    if values.shape[1] < 3:
        return []
    if np.unique(np.round(positions[alike] / tolerance / 2)).size < _LEAST_POSITIONS:
        return []
    width = VALUE_WIDTH_PX if samples[-1].statistics.bands is None else 1.2 * BAND_WIDTHS_PX[0]
    groups = contrast_groups(values, positions[alike], width / scale, tolerance)
    return by_weight(groups, now.statistics.weights)


def possible_depths(sample: Sample, profile: CameraProfile, sign: int) -> list[Group]:
    """Its depths by phase, less minor ones far past the lens's travel, which blank tiles make up.

    `sign` is that of a nearer depth, or 0 if unknown.
    """
    (far, near), depths = profile.lens_range, sample.statistics.depths
    middle, reach = (far + near) / 2, 0.55 * (near - far)
    return depths[:1] + [
        depth
        for depth in depths[1:]
        if abs(sample.told + sign * depth.value / _MOST_GAIN - middle) < reach
    ]


def with_preferred_tiles(
    subject: Subject, now: Moment, views: Sequence[list[Group]], sign: int, margin: float
) -> Subject:
    """The subject narrowed to the preferred depth, or widened again if there is only one.

    `views` are the depths of the last few frames. One counts if it lies `margin` from the largest,
    and shows in most of them. `sign` is that of a nearer depth, or 0 if unknown.
    """
    # A small subject, once taken, is kept while it is half the size.
    share = now.profile.tuning.least_subject_share / (1 if subject.tiles is None else 2)
    found = [rivals(depths, share, margin) for depths in views if depths]
    if not found:
        return subject
    steady = [
        (age, group)
        for age, candidates in enumerate(found[::-1])
        for group in candidates
        if len(candidates) > 1
        and 2
        * sum(
            len(others) > 1 and any(_alike(group.tiles, other.tiles, 0.4) for other in others)
            for others in found
        )
        > len(found)
    ]
    newest = [group for age, group in steady if age == steady[0][0]]
    if now.settings.prefer is Prefer.LARGEST and not now.settings.weighted:
        # Whichever depth is in focus looks a little larger, so the one that was taken is favoured.
        taken = np.zeros(0) if subject.tiles is None else subject.tiles
        newest.sort(key=lambda group: -group.support * (1 + _alike(group.tiles, taken, 0.4)))
    tiles = pick_subject(newest, now.settings.prefer, sign).tiles if newest else None
    small = any(g.sigma < 2 * margin + 0.08 * abs(g.value) for g in views[-1][1:])
    if tiles is None and len(found[-1]) == 1 and small and subject.tiles is not None:
        tiles = found[-1][0].tiles  # the other depth is too small to take, and is still left out
    if tiles is None or subject.tiles is None:
        return subject if tiles is subject.tiles else replace(subject, tiles=tiles)
    # In focus, a depth claims the tiles at its edge too. Out of focus they show the other depth.
    within = (
        tiles.size == subject.tiles.size
        and np.minimum(tiles, subject.tiles).sum() > _WITHIN * subject.tiles.sum()
    )
    kept = within or _alike(tiles, subject.tiles, _SAME_TILES)
    return subject if kept else replace(subject, tiles=tiles)


def _alike(one: Floats, other: Floats, least: float) -> bool:
    """Whether two sets of tiles have at least that share of their union in common."""
    return one.size == other.size and bool(
        np.minimum(one, other).sum() > least * np.maximum(one, other).sum()
    )
