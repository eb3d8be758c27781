"""One distribution from the network's two, blur size and disparity, and the profile's gain."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from afcore.frame import Floats
from afmodels.defocus.distribution import DefocusDistribution
from afmodels.defocus.features import BIN_STEP, BINS, BLUR_PX, USUAL_SPLIT, bin_of

_TRAINING_SPLIT = (
    0.24,
    0.5,
)  # the disparity per blur of training's lenses, and its relative spread
_RIGHT_GAIN_PROBABILITY, _RIGHT_GAIN_UNCERTAINTY = 0.3, 0.03
_EDGE_GAIN_UNCERTAINTY = 0.6  # at the side of the field, a real sensor's gain may be half
_SIZE_WEIGHT = 1.2  # training's pupils vary in size more than those of most cameras
_DEGREES = 5
_ROUNDING = 0.01  # in the logarithm, so that tiles share their matrices
_AGREEMENT_SIGMAS, _MOST_PULL = 1.4, 0.2


def with_nominal_gain(answers: Floats, splits: Floats, uncertainty: float, field: Floats) -> Floats:
    """[tile, bin]: the probability of each blur, from answers that were given for an unknown split.

    Bayes' rule swaps training's prior on the split for the profile's, `splits` with that relative
    `uncertainty`. `field` is `Tiles.unmapped_field`.
    """
    by_size, by_disparity = answers[:, 0], answers[:, 1]
    found = by_size**_SIZE_WEIGHT / (by_disparity @ _disparity_given_blur(*_TRAINING_SPLIT))
    splits = np.exp(_ROUNDING * np.round(np.log(splits) / _ROUNDING))
    for tile, (split, edge) in enumerate(
        zip(splits.tolist(), field.round(1).tolist(), strict=True)
    ):
        found[tile] *= by_disparity[tile] @ _gain_prior(split, uncertainty, edge)
    return np.asarray(found / found.sum(axis=1, keepdims=True))


@lru_cache(maxsize=64)
def _gain_prior(split: float, uncertainty: float, edge: float) -> Floats:
    """A profile that states no uncertainty often has a measured gain."""
    right, wrong = (
        _disparity_given_blur(split, float(np.hypot(spread, _EDGE_GAIN_UNCERTAINTY * edge)))
        for spread in (_RIGHT_GAIN_UNCERTAINTY, uncertainty)
    )
    return _RIGHT_GAIN_PROBABILITY * right + (1 - _RIGHT_GAIN_PROBABILITY) * wrong


@lru_cache(maxsize=4)
def _disparity_given_blur(split: float, spread: float) -> Floats:
    """[disparity bin, blur bin]: Student's t densities."""
    centres = bin_of(BLUR_PX * split / USUAL_SPLIT)
    widths = np.hypot(spread * np.tanh(centres), BIN_STEP / 2)
    tails = 1 / (1 + ((BINS[:, None] - centres) / widths) ** 2 / _DEGREES)
    return np.asarray(tails ** ((_DEGREES + 1) // 2) / widths, np.float32)


def drawn_to_calibrated_gain(
    by_size: DefocusDistribution, by_gain: DefocusDistribution
) -> DefocusDistribution:
    """Shift the distribution from blur size to the estimate from disparity and a measured gain.

    A real pupil changes size over the field, so disparity is the better guide unless blur size
    clearly contradicts it. The spread stays that of blur size, which covers both.
    """
    (sized, sigma), matched = by_size.summary(), by_gain.summary()[0]
    agreement = np.exp(-0.5 * ((matched - sized) / (_AGREEMENT_SIGMAS * sigma)) ** 4)
    share = np.clip((matched - sized) / np.where(sized, sized, np.inf), -_MOST_PULL, _MOST_PULL)
    return replace(by_size, dioptres_per_px=by_size.dioptres_per_px * (1 + agreement * share))
