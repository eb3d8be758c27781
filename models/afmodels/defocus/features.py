"""The network's input and output: what a model of the kind `defocus-2` takes and gives."""

import math

import numpy as np

from afcore.frame import Floats
from afmodels.defocus.moments import DISPARITY, ERROR, SHAPE, SWAPPED, UNEXPLAINED
from afmodels.defocus.spectra import (
    ALIGNED,
    ALONG,
    ANGLES,
    AREA,
    AS_THEY_ARE,
    CLIPPED,
    CORRELATION,
    FIT,
    FREQUENCIES,
    GRADIENT,
    LIGHT,
    MATCH,
    SHIFT,
    SIDE,
    Spectra,
    noise_response,
)

KIND = "defocus-2"
CHANNELS = 8 * (ANGLES + 1) + 13 + SWAPPED.size + 1
CHANNELS_BY_KIND = {KIND: CHANNELS, "defocus-1": 53}
"""A model of an earlier kind takes only the first channels."""
NUMBERS = slice(8 * (ANGLES + 1), None)
"""The channels that hold one number for the whole tile, and one that holds the frequency."""
ANCHORS = slice(50, 52)
"""The channels that hold the matcher's estimate for each output, as half of its `bin_of`."""
REFINEMENTS = slice(53, 55)
"""The channels that hold the moment fit's correction to that estimate, over `REFINEMENT_UNIT`."""
REFINEMENT_UNIT = 0.15

BIN_STEP = 0.04
BINS = BIN_STEP * np.arange(-110, 111)
BLUR_PX = 2 * np.sinh(BINS)
"""The output's signed blur diameters: 0.08 px apart near focus, and 4% apart far from it."""

USUAL_SPLIT = 0.3
"""Disparity per pixel of blur. The second output is disparity over this, on the same bins."""
UNKNOWN_SPLIT_UNCERTAINTY = 1.0

# Brings each moment's spread to a few units.
_SHAPE_SCALES = np.array([200, 200, 100, 50, 100, 100, 50])
_MOST_AREA = 45_000.0  # of any training tile
_QUIETEST = 1e-7  # a noise floor, as a share of the strongest bin


def bin_of(blur_px: Floats) -> Floats:
    """Blur on the scale of `BINS`."""
    place: Floats = np.arcsinh(blur_px / 2)
    return place


def network_input(
    spectra: Spectra, split: Floats, split_uncertainty: Floats
) -> tuple[Floats, Floats]:
    """Features as [tile, channel, 1, frequency], and the sign to give each tile's answer.

    `split` is the profile's disparity per pixel of blur, or 0 for a plain picture, and
    `split_uncertainty` its relative error. The views of each pair are ordered so that its disparity
    is positive, which halves what there is to learn.
    """
    power, facts = spectra
    paired = (split > 0).astype(np.float32)
    split = np.where(paired, split, USUAL_SPLIT).astype(np.float32)
    gradient = power[:, AS_THEY_ARE, GRADIENT] / noise_response()[GRADIENT]
    noise = gradient[..., -3:].mean(axis=2).min(axis=1)
    noise = np.maximum(noise, _QUIETEST * gradient.max(axis=(1, 2))) + np.float32(1e-30)

    # Each angle and then all of them together, in units of the noise.
    power = _with_mean_angle(power / noise[:, None, None, None, None])
    response = _with_mean_angle(noise_response())
    along, _, apart, cross, skew = power.transpose(2, 0, 1, 3, 4)
    norm = 0.995 / np.sqrt(along * apart + np.float32(1e-12))
    coherence, skew = np.clip(cross * norm, -1, 1), (skew * norm)[:, ALIGNED]
    sign = _sign(facts[:, MATCH] + 0.01 * coherence[:, AS_THEY_ARE, -1, :-6].sum(axis=1))
    disparity = cross / (np.maximum(along - response[ALONG], 0) + 0.3 * response[ALONG])
    as_blur = (sign / split)[:, None, None]
    match = np.abs(facts[:, MATCH])
    # Each bin's correction to the matcher's estimate, as a share of that estimate.
    correction = disparity[:, ALIGNED] + (facts[:, SHIFT] - facts[:, MATCH])[:, None, None]
    correction *= (sign / (match + 2 * split))[:, None, None]

    pair_curves = [
        *np.log(apart + 0.1).swapaxes(0, 1) / 2,
        *np.arctanh(0.995 * coherence).swapaxes(0, 1) * sign[:, None, None],
        bin_of(disparity[:, AS_THEY_ARE] * as_blur) / 2,
        np.arcsinh(8 * correction) / 2,
        2 * skew * _sign(skew[:, -1, :-6].sum(axis=1))[:, None, None],
    ]
    pair_numbers = [
        np.ones_like(split),
        2 * np.log(split / USUAL_SPLIT),
        np.log(split_uncertainty / 0.2),
        np.log1p(np.minimum(apart[:, AS_THEY_ARE, -1, -3:].mean(axis=1), 10)),
        np.arctanh(0.9999 * facts[:, CORRELATION]) / 2,
        (np.abs(facts[:, SHIFT]) - match) / (match + 1),
        bin_of(match / split) / 2,
        bin_of(match / USUAL_SPLIT) / 2,
    ]
    level = np.maximum(facts[:, LIGHT], 0) / np.sqrt(noise)
    numbers = [
        np.log(np.clip(facts[:, AREA], 100, _MOST_AREA) / 4000),
        2 * np.log(np.maximum(facts[:, SIDE], 8) / 90),
        2 * np.sqrt(facts[:, CLIPPED]),
        np.log(np.clip(level, 0.05, 500) / 3) / 2,
        *(paired * number for number in pair_numbers),
    ]
    curves = np.log(power[:, AS_THEY_ARE, GRADIENT] / response[GRADIENT] + 0.1) / 3 - 0.5
    numbers += [np.zeros_like(split), *(paired * _fit_numbers(facts, sign, split))]
    features = np.empty((len(split), CHANNELS, FREQUENCIES.size), np.float32)
    features[:, : ANGLES + 1] = curves
    features[:, ANGLES + 1 : NUMBERS.start] = np.hstack(pair_curves) * paired[:, None, None]
    features[:, NUMBERS] = np.transpose(numbers)[..., None]
    features[:, ANCHORS.stop] = np.linspace(-math.sqrt(3), math.sqrt(3), FREQUENCIES.size)
    return features[:, :, None], sign


def _fit_numbers(facts: Floats, sign: Floats, split: Floats) -> Floats:
    """The features that come from the moment fit, as [number, tile]."""
    fit = (facts[:, FIT:] * np.where(sign[:, None] < 0, SWAPPED, 1)).T
    match, splits = np.abs(facts[:, MATCH]), np.array([split, np.full_like(split, USUAL_SPLIT)])
    refinements = (bin_of(fit[DISPARITY] / splits) - bin_of(match / splits)) / REFINEMENT_UNIT
    return np.vstack(
        [
            np.clip(refinements, -4, 4),
            np.log(fit[ERROR] / (match + 1) + 1e-3) / 2 + 1,
            np.log(fit[UNEXPLAINED] + 1e-4) / 2 + 1,
            np.arcsinh(_SHAPE_SCALES[:, None] * fit[SHAPE:]) / 2,
        ]
    )


def _sign(values: Floats) -> Floats:
    return np.where(values < 0, np.float32(-1), np.float32(1))


def _with_mean_angle(power: Floats) -> Floats:
    return np.concatenate([power, power.mean(axis=-2, keepdims=True)], axis=-2)
