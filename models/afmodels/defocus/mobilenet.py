"""Defocus from the network."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from afcore.errors import InputError
from afcore.frame import DefocusMap, Floats, Frame
from afcore.io.atomic import PathLike
from afcore.measure.estimators import AnccDefocus
from afcore.measure.peaks import lean_on_neighbours
from afcore.profile import CameraProfile
from afcore.window import WHOLE_FRAME, Window
from afmodels.defocus.distribution import DefocusDistribution
from afmodels.defocus.features import (
    BLUR_PX,
    CHANNELS_BY_KIND,
    KIND,
    UNKNOWN_SPLIT_UNCERTAINTY,
    USUAL_SPLIT,
    network_input,
)
from afmodels.defocus.tiles import Tiles, split_of
from afmodels.session import WEIGHTS, OnnxModel

DEFOCUS_WEIGHTS = WEIGHTS / "defocus.onnx"

_MOST_BLUR_PX = 72.0
_SURE_BLUR_PX = 55.0
_MOST_BINNING_STEP = 4
_EXPECTED_SPREAD_PX, _EXPECTED_SPREAD = 2.0, 0.25
_AGREEMENT_SIGMAS, _MOST_PULL = 1.4, 0.2
_SPLIT_UNCERTAINTIES = (0.02, 0.5)  # the range seen in training


def open_defocus_model(path: PathLike | None = None) -> OnnxModel:
    """A file from `afcore train`, or the model that ships, which is opened only once."""
    return _shipped() if path is None else OnnxModel(path, KIND, CHANNELS_BY_KIND)


@cache
def _shipped() -> OnnxModel:
    return OnnxModel(DEFOCUS_WEIGHTS, KIND, CHANNELS_BY_KIND)


class MobileNetDefocus:
    """Defocus from a dual-pixel pair, or its size from a plain image, by a MobileNetV2.

    The network answers in pixels of blur and of disparity, which the profile's optics and gain turn
    into dioptres. Either will do; with both, blur size overrules a gain that is clearly wrong.
    `model` is an ONNX file from `afcore train`, by default the one that ships.
    """

    def __init__(self, profile: CameraProfile, model: PathLike | None = None) -> None:
        self.profile = profile
        self.model = open_defocus_model(model)
        self.model_sha256 = self.model.sha256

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
        found = self._distribution(tiles)
        defocus, sigma = (found if tiles.paired else found.unsigned()).summary()
        if not tiles.paired:
            sigma = sigma + defocus
        count, whole = math.prod(tiles.grid), (float(defocus[-1]), float(sigma[-1]))
        defocus, sigma = (values[:count].reshape(tiles.grid) for values in (defocus, sigma))
        if count > 1 and tiles.paired:
            defocus, sigma = self._as_neighbours(defocus, sigma)
        return DefocusMap(defocus, sigma, whole, tiles.overlap())

    def distribution(
        self, frame: Frame, grid: tuple[int, int] = (3, 4), window: Window = WHOLE_FRAME
    ) -> DefocusDistribution:
        """The posterior probability of each defocus, for a grid of tiles over `window`."""
        tiles = Tiles(frame, self.profile, grid, Window.checked(window))
        found = self._distribution(tiles)[: math.prod(tiles.grid)]
        return DefocusDistribution(
            found.probability.reshape(*tiles.grid, -1), found.dioptres_per_px.reshape(tiles.grid)
        )

    def _as_neighbours(self, defocus: Floats, sigma: Floats) -> tuple[Floats, Floats]:
        """Smooth weak tiles toward their neighbours, and widen their sigma.

        Their estimates share the network's prior, so a search must not pool them as independent.
        """
        px_per_dioptre = self.profile.blur_px_per_dioptre
        expected = (_EXPECTED_SPREAD_PX / px_per_dioptre) + _EXPECTED_SPREAD * np.abs(defocus)
        own_share = 1 - np.minimum(sigma / expected, 1) ** 2
        scale = px_per_dioptre * USUAL_SPLIT  # to pixels of disparity
        with np.errstate(divide="ignore"):
            return lean_on_neighbours(defocus * scale, sigma * scale) / scale, sigma / own_share

    def _distribution(self, tiles: Tiles) -> DefocusDistribution:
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
            within = np.abs(found.defocus) * px_per_dioptre < _SURE_BLUR_PX * binning
            fits &= np.sum(found.probability * within, axis=1) > 0.5
            if fits.any():
                found = found.replaced(fits, self._ask(tiles, binning))
        return found

    def _ask(self, tiles: Tiles, binning: int) -> DefocusDistribution:
        profile, gains, each = self.profile, tiles.gains(), np.ones(len(tiles.boxes))
        splits, uncertainty = each * USUAL_SPLIT * tiles.paired, UNKNOWN_SPLIT_UNCERTAINTY
        if knows_both := tiles.paired and split_of(profile):
            splits = np.abs(gains) / profile.blur_px_per_dioptre
            uncertainty = min(
                max(profile.gain_uncertainty, _SPLIT_UNCERTAINTIES[0]), _SPLIT_UNCERTAINTIES[1]
            )
        features, signs = network_input(tiles.spectra(binning), splits, each * uncertainty)
        answers = self._run(features)
        if tiles.paired:
            turned = (signs < 0) != (gains < 0)
            answers = np.where(turned[:, None, None], answers[..., ::-1], answers)
        else:
            answers = (answers + answers[..., ::-1]) / 2

        by_size = DefocusDistribution(answers[:, 0], each * binning / profile.blur_px_per_dioptre)
        if not (tiles.paired and profile.disparity_per_dioptre):
            return by_size
        by_gain = DefocusDistribution(answers[:, 1], binning * USUAL_SPLIT / np.abs(gains))
        return _drawn_to_gain(by_size, by_gain) if knows_both else by_gain

    def _run(self, features: Floats) -> Floats:
        logarithms = self.model.run(features=features[:, : CHANNELS_BY_KIND[self.model.kind]])[0]
        if logarithms.shape != (len(features), 2, BLUR_PX.size) or not (logarithms < 1).all():
            raise InputError(f"the model {self.model.path} does not give {KIND} distributions")
        probability: Floats = np.exp(logarithms)
        return probability


def _drawn_to_gain(
    by_size: DefocusDistribution, by_gain: DefocusDistribution
) -> DefocusDistribution:
    """Shift the distribution from blur size to the estimate from disparity and the phase gain.

    A real pupil changes size over the field, so disparity is the better guide unless blur size
    clearly contradicts it. The spread stays that of blur size, which covers both.
    """
    (sized, sigma), matched = by_size.summary(), by_gain.summary()[0]
    agreement = np.exp(-0.5 * ((matched - sized) / (_AGREEMENT_SIGMAS * sigma)) ** 4)
    share = np.clip((matched - sized) / np.where(sized, sized, np.inf), -_MOST_PULL, _MOST_PULL)
    return replace(by_size, dioptres_per_px=by_size.dioptres_per_px * (1 + agreement * share))
