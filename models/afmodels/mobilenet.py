"""Defocus from the network."""

import math
from functools import cache

import numpy as np

from afcore.errors import InputError
from afcore.estimators import AnccDefocus
from afcore.frame import DefocusMap, Floats, Frame
from afcore.io.atomic import PathLike
from afcore.measure.peaks import lean_on_neighbours
from afcore.profile import CameraProfile
from afcore.window import WHOLE_FRAME, Window
from afmodels.distribution import DefocusDistribution
from afmodels.features import BLUR_PX, KIND, UNKNOWN_SPLIT_DOUBT, USUAL_SPLIT, network_input
from afmodels.session import WEIGHTS, OnnxModel
from afmodels.tiles import Tiles, split_of

DEFOCUS_WEIGHTS = WEIGHTS / "defocus.onnx"

_MOST_BLUR_PX = 72.0
_SURE_BLUR_PX = 55.0
_MOST_BINNING_STEP = 4
_SPLIT_DOUBTS = (0.02, 0.5)  # as trained


def open_defocus_model(path: PathLike | None = None) -> OnnxModel:
    """A file from `afcore train`, or the model that ships, which is opened only once."""
    return _shipped() if path is None else OnnxModel(path, KIND)


@cache
def _shipped() -> OnnxModel:
    return OnnxModel(DEFOCUS_WEIGHTS, KIND)


class MobileNetDefocus:
    """Defocus from a dual-pixel pair, or its size from a plain image, by a MobileNetV2.

    The network answers in pixels of blur, which the profile's optics turn into dioptres. Without
    optics its answer for disparity is used, with the profile's gain. `model` is an ONNX file from
    `afcore train`, by default the one that ships.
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
        scale = self.profile.blur_px_per_dioptre * USUAL_SPLIT  # it works in pixels of disparity
        return DefocusMap(lean_on_neighbours(defocus * scale, sigma * scale) / scale, sigma, whole)

    def distribution(
        self, frame: Frame, grid: tuple[int, int] = (3, 4), window: Window = WHOLE_FRAME
    ) -> DefocusDistribution:
        """How likely each defocus is, for a grid of tiles over `window`."""
        tiles = Tiles(frame, self.profile, grid, Window.checked(window))
        found = self._distribution(tiles)[: math.prod(tiles.grid)]
        return DefocusDistribution(
            found.probability.reshape(*tiles.grid, -1), found.dioptres_per_px.reshape(tiles.grid)
        )

    def _distribution(self, tiles: Tiles) -> DefocusDistribution:
        profile, gains, count = self.profile, tiles.gains(), len(tiles.boxes)
        px_per_dioptre = np.full(count, profile.blur_px_per_dioptre)
        splits, doubt, output = np.full(count, USUAL_SPLIT * tiles.paired), UNKNOWN_SPLIT_DOUBT, 0
        if tiles.paired and split_of(profile):
            splits = np.abs(gains) / px_per_dioptre
            doubt = min(max(profile.gain_uncertainty, _SPLIT_DOUBTS[0]), _SPLIT_DOUBTS[1])
        elif tiles.paired and profile.disparity_per_dioptre:
            px_per_dioptre, output = np.abs(gains) / USUAL_SPLIT, 1

        def ask(binning: int) -> Floats:
            features, signs = network_input(tiles.spectra(binning), splits, np.full(count, doubt))
            answer = self._run(features)[:, output]
            if not tiles.paired:
                return (answer + answer[:, ::-1]) / 2
            return np.where(((signs < 0) != (gains < 0))[:, None], answer[:, ::-1], answer)

        # A lens that can blur more than the network knows is looked at binned first, and then more
        # finely wherever the blur allows.
        travel_px = px_per_dioptre[-1] * (profile.lens_range[1] - profile.lens_range[0])
        binning = min(math.ceil(travel_px / _MOST_BLUR_PX), tiles.most_binning())
        probability, binnings = ask(binning), np.full(count, binning)
        while binning > 1:
            finer = math.ceil(binning / _MOST_BINNING_STEP)
            fits = probability @ (np.abs(BLUR_PX) * binning < _SURE_BLUR_PX * finer) > 0.5
            fits &= binnings == binning
            if fits.any():
                probability[fits], binnings[fits] = ask(finer)[fits], finer
            binning = finer
        return DefocusDistribution(probability, binnings / px_per_dioptre)

    def _run(self, features: Floats) -> Floats:
        logarithms = self.model.run(features=features)[0]
        if logarithms.shape != (len(features), 2, BLUR_PX.size) or not (logarithms < 1).all():
            raise InputError(f"the model {self.model.path} does not give {KIND} distributions")
        probability: Floats = np.exp(logarithms)
        return probability
