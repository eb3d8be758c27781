"""`deblur`, from a pair to its sharp picture."""

from dataclasses import replace

import cv2
import numpy as np

from afcore.errors import InputError
from afcore.imaging.deblurring.blur_map import find_blurs
from afcore.imaging.deblurring.hot_pixels import mend_hot_pixels
from afcore.imaging.deblurring.kernels import KernelField, KernelGrid, ProfileKernels, PupilModel
from afcore.imaging.deblurring.likelihood import Windows
from afcore.imaging.deblurring.measured import MeasuredKernels
from afcore.imaging.deblurring.noise import Noise
from afcore.imaging.deblurring.survey import Survey
from afcore.imaging.deblurring.tiles import Deconvolution
from afcore.imaging.model import PairModel
from afcore.imaging.pair import DualPixelPair
from afcore.imaging.planes import Plane, enlarged_in_bands, shrunk
from afcore.imaging.threads import serial_algebra
from afcore.profile import CameraProfile

_UNITS = (1, 2, 4)  # all lengths are multiplied by one, for larger pictures or larger blurs
_PIXELS_PER_UNIT = (6e6, 24e6)
_MOST_BEYOND = 0.15
_COVERAGES = (1, 5 / 6, 2 / 3)
_MEASURED_ERROR, _MODELLED_ERROR = 0.06, 0.15
_MODELLED_CAUTION = 2.0  # counted as more noise, it keeps print from ringing
_COLOUR_WINDOW = 9  # in half-size pixels
_LEAST_COLOUR_CONTRAST = 0.03


def deblur(
    pair: DualPixelPair, kernels: MeasuredKernels | None = None, model: PairModel | None = None
) -> Plane:
    """The scene as it would be in focus: upright linear light, with the lens's vignetting left in.

    Without `kernels` they are the profile's, or else are fitted to the picture itself. A `model`
    takes the place of deconvolution.
    """
    pair = pair.vignetted().aligned()
    if model is not None:
        if kernels is not None:
            raise InputError("a network takes no kernels; give one or the other")
        channels = [model.sharp(*pair.light(channel)) for channel in range(pair.channels)]
        return pair.turned(cv2.merge(channels))
    blurred, sharp, unit = _luma_before_and_after(pair, kernels)
    if pair.channels == 1:
        return pair.turned(np.ascontiguousarray(sharp))
    sharp -= blurred
    blurred = shrunk(blurred, 2 * unit)
    return pair.turned(_in_colour(pair, sharp, blurred, 2 * unit))


@serial_algebra()
def _luma_before_and_after(
    pair: DualPixelPair, kernels: MeasuredKernels | None
) -> tuple[Plane, Plane, int]:
    """Also the unit of length that suited its blurs."""
    rows, columns = pair.shape
    guess = kernels.field(pair.shape, pair.is_vertical) if kernels else PupilModel(rows / columns)
    left, right = pair.grey()
    noise = Noise.of(left, right)
    mend_hot_pixels(left, right, noise)
    for unit in _UNITS[np.searchsorted(_PIXELS_PER_UNIT, rows * columns) :]:
        windows = Windows(left, right, noise, unit)
        rough = find_blurs(windows, guess, roughly=True)
        if rough.share_beyond < _MOST_BEYOND:
            break
    field = _likeliest_field(Survey(windows, guess, rough), guess, pair.profile)
    error = _MEASURED_ERROR if kernels else _MODELLED_ERROR
    if not kernels:
        noise = replace(noise, variances=_MODELLED_CAUTION * noise.variances)
    blurs = find_blurs(windows, field)
    sharp = Deconvolution(left, right, pair.clipped(), noise, field, error, blurs, unit).sharp()
    return _mean_of(left, right), sharp, unit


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


def _in_colour(pair: DualPixelPair, detail: Plane, small_luma: Plane, shrink: int) -> Plane:
    """Each channel gains the luma's new detail, as much as it follows the luma thereabouts."""
    colour = pair.combined()
    for channel in range(pair.channels):
        plane = colour[..., channel]
        share = _share_of_luma(shrunk(plane, shrink), small_luma)
        for band, part in enlarged_in_bands(share, pair.shape):
            plane[:, band] += part * detail[:, band]
    return np.maximum(colour, 0, out=colour)


def _share_of_luma(channel: Plane, luma: Plane) -> Plane:
    """The slope of one against the other. Where the luma is flat, that which keeps the hue."""

    def mean(plane: Plane) -> Plane:
        return np.asarray(cv2.blur(plane, (_COLOUR_WINDOW, _COLOUR_WINDOW)))

    level = np.maximum(mean(luma), 1e-4)
    doubt = (_LEAST_COLOUR_CONTRAST * level) ** 2
    variance = np.maximum(mean(luma * luma) - mean(luma) ** 2, 0)
    covariance = mean(channel * luma) - mean(channel) * mean(luma)
    return mean((covariance + doubt * mean(channel) / level) / (variance + doubt))


def _mean_of(left: Plane, right: Plane) -> Plane:
    """In the memory of `left`."""
    return np.asarray(cv2.addWeighted(left, 0.5, right, 0.5, 0, dst=left))
