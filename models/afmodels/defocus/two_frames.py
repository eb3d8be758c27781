"""Blur from two plain frames: what a model of the kind `two-frames-1` gives, and how to read it.

The network gives a joint distribution over the blur of both frames. Known lens positions cut a
line through it, along which lies the likelihood of each position of the subject.
"""

import math
from functools import cache

import numpy as np

from afcore.errors import InputError
from afcore.frame import Floats, Frame
from afcore.io.atomic import PathLike
from afcore.measure.estimators import LEAST_WINDOW_PX
from afcore.profile import CameraProfile
from afcore.window import WHOLE_FRAME, Window
from afmodels.defocus import plain
from afmodels.defocus.distribution import DefocusDistribution
from afmodels.defocus.features import BLUR_PX
from afmodels.defocus.tiles import clip_level
from afmodels.session import WEIGHTS, OnnxModel

KIND = "two-frames-1"
TWO_FRAME_WEIGHTS = WEIGHTS / "two_frames.onnx"
PEAKS = 4
"""An answer holds six rows with a number for each peak: its log weight, the centre and width of a
logistic over the sharper frame's `log_blur`, those for the softer frame's, and how the second
centre follows the first. Last comes the probability that the window holds one depth."""
MOST_BLUR_PX = 78.0

_IN_FOCUS_PX = 1.5
MOST_LOG_BLUR = math.log1p((MOST_BLUR_PX / _IN_FOCUS_PX) ** 2)


class TwoFrameDefocus:
    """Signed defocus from two plain frames of one scene, taken at known lens positions.

    `model` is an ONNX file from `afcore train --network two-frames`, by default the one that ships.
    """

    def __init__(self, profile: CameraProfile, model: PathLike | None = None) -> None:
        if not profile.has_optics:
            raise InputError(
                "blur from two frames needs the profile's focal length, f-number and pixel pitch"
            )
        self.profile = profile
        self.model = _shipped() if model is None else OnnxModel(model, KIND)

    def distribution(
        self, first: Frame, second: Frame, window: Window = WHOLE_FRAME
    ) -> DefocusDistribution:
        """The posterior probability of each defocus of the second frame."""
        if not math.isfinite(step := second.lens_position - first.lens_position):
            raise InputError("both frames need their lens_position")
        if first.image is None or second.image is None or first.shape != second.shape:
            raise InputError("both frames need an image, and of one size")
        scale = np.array(1 / self.profile.blur_px_per_dioptre)
        earlier, later = (self.signature(frame, window) for frame in (first, second))
        found, one_depth = np.ones(BLUR_PX.size), 0.0
        if earlier is not None and later is not None:
            defocus = scale * BLUR_PX
            before = defocus + step
            logarithm, one_depth = self.log_likelihood((earlier, later), (before, defocus))
            found = np.exp(logarithm) * np.gradient(BLUR_PX)
        return DefocusDistribution(found / found.sum(), scale).flattened(np.array(1 - one_depth))

    def signature(self, frame: Frame, window: Window = WHOLE_FRAME) -> Floats | None:
        """All that is needed later of the frame's image, or None if it is of no use."""
        if frame.image is None or min(frame.image.shape) < LEAST_WINDOW_PX:
            return None
        box = Window.checked(window).slices(frame.image.shape, LEAST_WINDOW_PX)
        clip = clip_level(self.profile, [frame.image[box]])
        return plain.signature(frame.image, box, self.profile.black_level, clip)

    def sharpness(self, signature: Floats) -> float:
        """A number that rises toward focus."""
        return float(plain.sharpness(signature))

    def log_likelihood(
        self, signatures: tuple[Floats, Floats], defocus: tuple[Floats, Floats]
    ) -> tuple[Floats, float]:
        """See `afcore.measure.estimators.TwoFrameEstimator`."""
        if self.sharpness(signatures[0]) < self.sharpness(signatures[1]):
            signatures, defocus = signatures[::-1], defocus[::-1]
        features = plain.two_frame_input(*(each[None] for each in signatures))
        answer = self.model.run(features=features)[0][0]
        sharper, softer = (each * self.profile.blur_px_per_dioptre for each in defocus)
        return log_likelihood(answer, sharper, softer), float(answer[-1])


@cache
def _shipped() -> OnnxModel:
    return OnnxModel(TWO_FRAME_WEIGHTS, KIND)


def log_blur(blur_px: Floats) -> Floats:
    """The scale on which training's blurs are uniform, so that a density on it is a likelihood."""
    return np.asarray(np.minimum(np.log1p(np.square(blur_px / _IN_FOCUS_PX)), MOST_LOG_BLUR))


def blur_of(place: Floats) -> Floats:
    """The inverse of `log_blur`, in pixels."""
    return np.asarray(_IN_FOCUS_PX * np.sqrt(np.expm1(place)))


def log_likelihood(answer: Floats, sharper_px: Floats, softer_px: Floats) -> Floats:
    """Of these blurs of the two frames, by one pair's answer. A uniform guess would give 0."""
    weight, first, first_width, second, second_width, slope = answer[:-1].reshape(6, PEAKS, 1)
    places = [log_blur(blur.astype(np.float32).ravel()) for blur in (sharper_px, softer_px)]
    second = second + slope * (places[0] - first)
    both = _logistic(places[0], first, first_width) * _logistic(places[1], second, second_width)
    density = (np.exp(weight) * both).sum(axis=0).reshape(sharper_px.shape)
    return np.asarray(np.log(density * MOST_LOG_BLUR**2 + 1e-9))


def _logistic(place: Floats, centre: Floats, width: Floats) -> Floats:
    """The density, cut to the range of `log_blur`."""
    half = 0.5 / width
    within = np.tanh((MOST_LOG_BLUR - centre) * half) + np.tanh(centre * half)
    return np.asarray(half * (1 - np.tanh((place - centre) * half) ** 2) / (within + 2e-4))
