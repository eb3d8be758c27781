"""`deblur`, from a pair to its sharp picture."""

from dataclasses import replace

import cv2
import numpy as np

from afcore.errors import InputError
from afcore.imaging.deblurring.blur_map import find_blurs
from afcore.imaging.deblurring.kernels import KernelField, KernelGrid, ProfileKernels, PupilModel
from afcore.imaging.deblurring.likelihood import Windows
from afcore.imaging.deblurring.measured import MeasuredKernels
from afcore.imaging.deblurring.noise import Noise
from afcore.imaging.deblurring.survey import Survey
from afcore.imaging.deblurring.tiles import Deconvolution
from afcore.imaging.model import PairModel
from afcore.imaging.pair import DualPixelPair
from afcore.imaging.planes import Plane, shrunk
from afcore.profile import CameraProfile

_UNITS = (1, 2, 4)  # all lengths are multiplied by one, for larger pictures or larger blurs
_PIXELS_PER_UNIT = (6e6, 24e6)
_MOST_BEYOND = 0.15
_COVERAGES = (1, 5 / 6, 2 / 3)
_MEASURED_ERROR, _MODELLED_ERROR = 0.06, 0.15
_COLOUR_WINDOW = 9  # in half-size pixels
_LEAST_COLOUR_CONTRAST = 0.03


def deblur(
    pair: DualPixelPair, kernels: MeasuredKernels | None = None, model: PairModel | None = None
) -> Plane:
    """The scene as it would be in focus: upright linear light, with the lens's vignetting left in.

    Without `kernels` they are the profile's, or else are fitted to the picture itself. A `model`
    takes the place of deconvolution.
    """
    pair = pair.vignetted()
    if model is not None:
        if kernels is not None:
            raise InputError("a network takes no kernels; give one or the other")
        channels = [model.sharp(*pair.light(channel)) for channel in range(pair.channels)]
        return pair.turned(cv2.merge(channels))
    blurred, sharp, unit = _luma_before_and_after(pair, kernels)
    return pair.turned(sharp if pair.channels == 1 else _in_colour(pair, blurred, sharp, unit))


def _luma_before_and_after(
    pair: DualPixelPair, kernels: MeasuredKernels | None
) -> tuple[Plane, Plane, int]:
    """Also the unit of length that suited its blurs."""
    rows, columns = pair.shape
    guess = kernels.field(pair.shape, pair.is_vertical) if kernels else PupilModel(rows / columns)
    left, right = pair.grey()
    noise = Noise.of(left, right)
    for unit in _UNITS[np.searchsorted(_PIXELS_PER_UNIT, rows * columns) :]:
        windows = Windows(left, right, noise, unit)
        rough = find_blurs(windows, guess, roughly=True)
        if rough.share_beyond < _MOST_BEYOND:
            break
    field = _likeliest_field(Survey(windows, guess, rough), guess, pair.profile)
    error = _MEASURED_ERROR if kernels else _MODELLED_ERROR
    blurs = find_blurs(windows, field)
    sharp = Deconvolution(left, right, pair.clipped(), noise, field, error, blurs, unit).sharp()
    return np.asarray(cv2.addWeighted(left, 0.5, right, 0.5, 0, dst=left)), sharp, unit


def _likeliest_field(
    survey: Survey, guess: KernelGrid | PupilModel, profile: CameraProfile
) -> KernelField:
    if isinstance(guess, KernelGrid):
        # A chart seldom fills the frame, and the arrays do not say how much of it they cover.
        return survey.likeliest(replace(guess, coverage=share) for share in _COVERAGES)
    fields: list[KernelField] = [survey.fitted(guess)]
    if profile.traced or (profile.has_optics and profile.disparity_per_dioptre):
        fields.insert(0, ProfileKernels(profile))
    return survey.likeliest(fields)


def _in_colour(pair: DualPixelPair, blurred: Plane, sharp: Plane, unit: int) -> Plane:
    """Each channel gains the luma's new detail, as much as it follows the luma thereabouts."""

    def mean(plane: Plane) -> Plane:
        return np.asarray(cv2.blur(plane, (_COLOUR_WINDOW, _COLOUR_WINDOW)))

    detail, luma = np.subtract(sharp, blurred, out=sharp), shrunk(blurred, 2 * unit)
    level = np.maximum(mean(luma), 1e-4)
    doubt = (_LEAST_COLOUR_CONTRAST * level) ** 2
    variance = np.maximum(mean(luma * luma) - mean(luma) ** 2, 0)
    colour = np.empty((*pair.shape, pair.channels), np.float32)
    for channel in range(pair.channels):
        light = np.add(*pair.light(channel)) / 2
        small = shrunk(light, 2 * unit)
        covariance = mean(small * luma) - mean(small) * mean(luma)
        # Where the luma is flat, keep the hue.
        slope = mean((covariance + doubt * mean(small) / level) / (variance + doubt))
        gained = light + cv2.resize(slope, pair.shape[::-1]) * detail
        colour[..., channel] = np.maximum(gained, np.minimum(light, 0))
    return colour
