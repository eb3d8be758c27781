"""Evening out brightness and white balance between frames."""

import cv2
import numpy as np
from numpy.typing import NDArray

from afcore.imaging.planes import Pixels, Plane

Tone = NDArray[np.float64]
"""A gain and an offset for each channel, of shape (2, channels)."""

_LEAST_CHANGE = 0.015
_CURVED_CHANGE = 0.1
_LEAST_SAMPLES = 12
_QUANTILES = np.array([0.25, 0.5, 0.75])
_MOST_SCATTER = 0.03
_BLOCKS, _MOST_SPOILT = 8, 0.15


def unchanged(channels: int) -> Tone:
    """The tone that does nothing."""
    return np.array([np.ones(channels), np.zeros(channels)])


def then(first: Tone, second: Tone) -> Tone:
    """One tone followed by another."""
    return np.array([first[0] * second[0], first[1] * second[0] + second[1]])


def tone_between(other: Plane, anchor: Plane, inside: NDArray[np.bool_]) -> Tone:
    """What makes one registered thumbnail as bright as another.

    Blur moves light across edges, so plain areas count most. With too few of them to tell
    exposure from blur, nothing is changed.
    """
    pairs = zip(cv2.split(other), cv2.split(anchor), strict=True)
    fits = np.array([_channel_tone(source, target, inside) for source, target in pairs]).T
    if fits[2].mean() > 0.5 or _is_local(other, anchor, inside, fits[:2]):
        return unchanged(fits.shape[1])
    return fits[:2]


def evened(tones: list[Tone], order: list[int]) -> list[Tone | None]:
    """Tones that lead to the frame of middle brightness instead; None where that is too little."""
    ranked = sorted(order, key=lambda number: tones[number][0].mean())
    # Of two in the middle, the one with more detail.
    middle = tones[min(ranked[(len(order) - 1) // 2 : len(order) // 2 + 1], key=order.index)]
    back = np.array([1 / middle[0], -middle[1] / middle[0]])
    moved = [then(tone, back) for tone in tones]
    return [tone if np.abs(np.log(tone[0])).max() > _LEAST_CHANGE else None for tone in moved]


def toned(pixels: Pixels, tone: Tone | None) -> Pixels:
    """The pixels under a tone, in their own type."""
    if tone is None:
        return pixels
    return cv2.transform(pixels, np.column_stack([np.diag(tone[0]), tone[1]]))


def _is_local(other: Plane, anchor: Plane, inside: NDArray[np.bool_], tone: Tone) -> bool:
    """Whether the tone spoils parts that matched, as one fitted to a passing shadow does."""

    def in_blocks(plane: Pixels) -> Pixels:
        return cv2.resize(plane, (_BLOCKS, _BLOCKS), interpolation=cv2.INTER_AREA)

    mask = inside.astype(np.float32)
    target, before, after = (
        in_blocks(np.atleast_3d(plane).mean(axis=2) * mask)
        for plane in (anchor, other, toned(other, tone))
    )
    spoilt = np.abs(after - target) > 2 * np.abs(before - target) + _MOST_SCATTER * np.abs(target)
    return bool(np.sum(spoilt * in_blocks(mask)) > _MOST_SPOILT * in_blocks(mask).sum())


def _channel_tone(
    other: Pixels, anchor: Pixels, inside: NDArray[np.bool_]
) -> tuple[float, float, bool]:
    usable = inside.copy()
    for plane in (other, anchor):
        usable &= (plane > 0.03 * plane.max()) & (plane < 0.98 * plane.max())
    if usable.sum() < _LEAST_SAMPLES:
        return 1.0, 0.0, True
    spread = cv2.morphologyEx(other + anchor, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    x, y = other[usable].astype(np.float64), anchor[usable].astype(np.float64)
    weight = 1 / (0.05 + spread[usable] / (x + y)) ** 2
    by_ratio = np.argsort(y / x)
    below = np.cumsum(weight[by_ratio])
    low, gain, high = (y / x)[by_ratio[np.searchsorted(below, below[-1] * _QUANTILES)]].tolist()
    offset = 0.0
    scatter = high - low
    unsure = scatter > _MOST_SCATTER and low - scatter / 4 < 1 < high + scatter / 4
    # A black level, or the toe of a tone curve, shows only across a large change.
    if abs(np.log(gain)) > _CURVED_CHANGE and x.std() > 0.1 * x.mean():
        for _ in range(4):
            miss = np.abs(y - gain * x - offset)
            trust = np.sqrt(weight) / (miss + np.median(miss) + 1e-3 * y.mean())
            slope, intercept = np.polyfit(x, y, 1, w=trust)
            if not 0.7 < slope / gain < 1.4:
                break
            gain, offset = float(slope), float(intercept)
    return gain, offset, unsure
