"""Defocus from the network."""

import math
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from afcore.errors import InputError
from afcore.frame import DefocusMap, Floats, Frame
from afcore.io.atomic import PathLike
from afcore.measure.estimators import AnccDefocus
from afcore.measure.peaks import lean_on_neighbours
from afcore.profile import CameraProfile
from afcore.window import WHOLE_FRAME, Window
from afmodels.defocus.cascade import DEFOCUS_WEIGHTS
from afmodels.defocus.distribution import DefocusDistribution
from afmodels.defocus.features import (
    BLUR_PX,
    CHANNELS_BY_KIND,
    KIND,
    UNKNOWN_SPLIT_UNCERTAINTY,
    USUAL_SPLIT,
    network_input,
)
from afmodels.defocus.fusion import drawn_to_calibrated_gain, with_nominal_gain
from afmodels.defocus.stripes import repeat_probability
from afmodels.defocus.tiles import Tiles, split_of
from afmodels.defocus.two_frames import TwoFrameDefocus
from afmodels.session import OnnxModel

_MOST_BLUR_PX = 72.0
_SURE_BLUR_PX = 55.0
_MOST_BINNING_STEP = 4
_EXPECTED_SPREAD_PX, _EXPECTED_SPREAD = 2.0, 0.25
_EDGE_SHARE = 1.0
_BLENDED_PX = 9.0  # of blur: depths further apart than about this are told apart
_CORNER_SIGMA_PX = 1.2  # of blur: a real unit's tilt, field curvature and disparity offset
_LEAST_TRAINED_UNCERTAINTY, _CALIBRATED_UNCERTAINTY = 0.02, 0.07
_QUICK_BLOCKS = 2


class _Answer(NamedTuple):
    defocus: DefocusDistribution
    by_gain: DefocusDistribution
    """From disparity alone, if the profile has a gain."""


def open_defocus_model(path: PathLike | None = None) -> OnnxModel:
    """A file from `afcore train`, or the model that ships, which is opened only once."""
    return _shipped() if path is None else OnnxModel(path, KIND, CHANNELS_BY_KIND)


@cache
def _shipped() -> OnnxModel:
    return OnnxModel(DEFOCUS_WEIGHTS, KIND, CHANNELS_BY_KIND)


class MobileNetDefocus:
    """Defocus from a dual-pixel pair, or its size from a plain image, by a MobileNetV2.

    The network answers in pixels of blur and of disparity, which the profile's optics and gain turn
    into dioptres. Either will do; with both, `gain_uncertainty` weighs one against the other.
    `model` is an ONNX file from `afcore train`, by default the one that ships.
    """

    def __init__(self, profile: CameraProfile, model: PathLike | None = None) -> None:
        self.profile = profile
        self.model = open_defocus_model(model)
        self.model_sha256 = self.model.sha256
        self.two_frames = TwoFrameDefocus(profile) if profile.has_optics else None

    def estimate(
        self, frame: Frame, grid: tuple[int, int] = (3, 4), window: Window = WHOLE_FRAME
    ) -> DefocusMap:
        """Defocus for a grid of tiles over `window`.

        A plain image gives its size, with a sigma that allows for either sign. A frame with no
        pair but the sensor's own phase grid goes to `AnccDefocus`.
        """
        if frame.left is None and frame.phase is not None:
            return AnccDefocus(self.profile).estimate(frame, grid, window)
        tiles = Tiles(frame, self.profile, grid, Window.checked(window))
        found = self._answer(tiles).defocus
        defocus, sigma = (found if tiles.paired else found.unsigned()).summary()
        if not tiles.paired:
            sigma = sigma + defocus
        count, whole = math.prod(tiles.grid), (float(defocus[-1]), float(sigma[-1]))
        defocus, sigma = (values[:count].reshape(tiles.grid) for values in (defocus, sigma))
        if count > 1 and tiles.paired:
            defocus, sigma = self._as_neighbours(defocus, sigma)
            corner = _CORNER_SIGMA_PX / self.profile.blur_px_per_dioptre
            sigma = np.hypot(sigma, corner * tiles.unmapped_radius()[:count].reshape(tiles.grid))
        likelihood = self._likelihood(found[-1]) if tiles.paired else None
        return DefocusMap(defocus, sigma, whole, tiles.overlap(), likelihood)

    def whole_window(self, frame: Frame, window: Window = WHOLE_FRAME) -> DefocusMap:
        """One quick tile from at most 2x2 blocks, to stand in for ANCC's.

        Like ANCC's, its defocus is disparity over the profile's gain. Blur size is in `likelihood`.
        """
        tiles = Tiles(frame, self.profile, (1, 1), Window.checked(window), _QUICK_BLOCKS)
        found, by_gain = self._answer(tiles)
        defocus, sigma = by_gain.summary()
        whole = float(defocus[0]), float(sigma[0])
        return DefocusMap(defocus[None], sigma[None], whole, 1.0, self._likelihood(found[0]))

    def distribution(
        self, frame: Frame, grid: tuple[int, int] = (3, 4), window: Window = WHOLE_FRAME
    ) -> DefocusDistribution:
        """The posterior probability of each defocus, for a grid of tiles over `window`."""
        tiles = Tiles(frame, self.profile, grid, Window.checked(window))
        found = self._answer(tiles).defocus[: math.prod(tiles.grid)]
        return DefocusDistribution(
            found.probability.reshape(*tiles.grid, -1), found.dioptres_per_px.reshape(tiles.grid)
        )

    def _likelihood(self, found: DefocusDistribution) -> Floats | None:
        """None unless the profile gives both the scale of the blur and the sign."""
        return np.array([found.defocus, found.likelihood()]) if split_of(self.profile) else None

    def _as_neighbours(self, defocus: Floats, sigma: Floats) -> tuple[Floats, Floats]:
        """Smooth weak tiles toward their neighbours, and widen their sigma.

        Their estimates share the network's prior, so a search must not pool them as independent.
        Where neighbours differ a little, a tile is likely to read a blend of their depths.
        """
        px_per_dioptre = self.profile.blur_px_per_dioptre
        expected = (_EXPECTED_SPREAD_PX / px_per_dioptre) + _EXPECTED_SPREAD * np.abs(defocus)
        own_share = 1 - np.minimum(sigma / expected, 1) ** 2
        scale = px_per_dioptre * USUAL_SPLIT  # to pixels of disparity
        smoothed = lean_on_neighbours(defocus * scale, sigma * scale) / scale
        with np.errstate(divide="ignore"):
            return smoothed, np.hypot(
                sigma / own_share,
                _EDGE_SHARE * _depth_spread(defocus, sigma, _BLENDED_PX / px_per_dioptre),
            )

    def _answer(self, tiles: Tiles) -> _Answer:
        """If the lens can blur more than the network was trained on, measure the binned frame
        first, and then at a finer binning wherever the blur is small enough.
        """
        profile = self.profile
        px_per_dioptre = profile.blur_px_per_dioptre
        if tiles.paired and profile.disparity_per_dioptre and not split_of(profile):
            px_per_dioptre = abs(profile.disparity_per_dioptre) / USUAL_SPLIT
        travel_px = px_per_dioptre * (profile.lens_range[1] - profile.lens_range[0])
        binning = min(math.ceil(travel_px / _MOST_BLUR_PX), tiles.most_binning())
        found, fits = self._ask(tiles, binning), np.ones(len(tiles.boxes), bool)
        while binning > 1:
            binning = math.ceil(binning / _MOST_BINNING_STEP)
            within = np.abs(found.defocus.defocus) * px_per_dioptre < _SURE_BLUR_PX * binning
            fits &= np.sum(found.defocus.probability * within, axis=1) > 0.5
            if fits.any():
                finer = zip(found, self._ask(tiles, binning), strict=True)
                found = _Answer(*(coarse.replaced(fits, fine) for coarse, fine in finer))
        return found

    def _ask(self, tiles: Tiles, binning: int) -> _Answer:
        profile, gains, each = self.profile, tiles.gains(), np.ones(len(tiles.boxes))
        knows_both = tiles.paired and split_of(profile)
        splits = np.abs(gains) / profile.blur_px_per_dioptre
        # Told a split, the network takes it to be right more often than not.
        calibrated = knows_both and profile.gain_uncertainty <= _CALIBRATED_UNCERTAINTY
        told = each * USUAL_SPLIT * tiles.paired, each * UNKNOWN_SPLIT_UNCERTAINTY
        if calibrated:
            told = splits, each * max(profile.gain_uncertainty, _LEAST_TRAINED_UNCERTAINTY)
        spectra = tiles.spectra(binning)
        features, signs = network_input(spectra, *told)
        answers = self._run(features)
        if tiles.paired:
            turned = (signs < 0) != (gains < 0)
            answers = np.where(turned[:, None, None], answers[..., ::-1], answers)
        else:
            answers = (answers + answers[..., ::-1]) / 2

        found = DefocusDistribution(answers[:, 0], each * binning / profile.blur_px_per_dioptre)
        by_gain = found
        if tiles.paired and profile.disparity_per_dioptre:
            by_gain = DefocusDistribution(answers[:, 1], binning * USUAL_SPLIT / np.abs(gains))
        if calibrated:
            found = drawn_to_calibrated_gain(found, by_gain)
        elif knows_both:
            fused = with_nominal_gain(
                answers, splits, profile.gain_uncertainty, tiles.unmapped_field()
            )
            found = replace(found, probability=fused)
        else:
            found = by_gain
        if tiles.paired and (repeats := repeat_probability(spectra)).any():
            found, by_gain = found.flattened(repeats), by_gain.flattened(repeats)
        return _Answer(found, by_gain)

    def _run(self, features: Floats) -> Floats:
        logarithms = self.model.run(features=features[:, : CHANNELS_BY_KIND[self.model.kind]])[0]
        if logarithms.shape != (len(features), 2, BLUR_PX.size) or not (logarithms < 1).all():
            raise InputError(f"the model {self.model.path} does not give {KIND} distributions")
        probability: Floats = np.exp(logarithms)
        return probability


def _depth_spread(defocus: Floats, sigma: Floats, blended: float) -> Floats:
    """The mean difference between each tile and its eight neighbours, beyond their errors.

    One of much more than `blended` does not count.
    """
    values, errors = (
        sliding_window_view(np.pad(each, 1, mode="reflect"), (3, 3)) for each in (defocus, sigma)
    )
    beyond = np.maximum(np.abs(values - defocus[..., None, None]) - errors, 0)
    return np.asarray((beyond * np.exp(-((beyond / blended) ** 4))).sum(axis=(2, 3)) / 8)
