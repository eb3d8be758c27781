"""`deblur`, from a pair to its sharp picture."""

from dataclasses import replace

import cv2
import numpy as np

from afcore.errors import InputError
from afcore.imaging.deblurring.blur_map import find_blurs
from afcore.imaging.deblurring.kernels import KernelField, ProfileKernels, PupilModel
from afcore.imaging.deblurring.likelihood import Windows
from afcore.imaging.deblurring.measured import MeasuredKernels
from afcore.imaging.deblurring.noise import Noise
from afcore.imaging.deblurring.survey import Survey
from afcore.imaging.deblurring.tiles import Deconvolution
from afcore.imaging.model import PairModel
from afcore.imaging.pair import DualPixelPair
from afcore.imaging.planes import Plane, shrunk

_UNIT_PIXELS = (6e6, 24e6)  # above each, all lengths double
_COVERAGES = (1, 5 / 6, 2 / 3, 1 / 2)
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
    unit = 2 ** int(np.searchsorted(_UNIT_PIXELS, pair.shape[0] * pair.shape[1]))
    blurred, sharp = _luma_before_and_after(pair, kernels, unit)
    return pair.turned(sharp if pair.channels == 1 else _in_colour(pair, blurred, sharp, unit))


def _luma_before_and_after(
    pair: DualPixelPair, kernels: MeasuredKernels | None, unit: int
) -> tuple[Plane, Plane]:
    left, right = pair.grey()
    noise = Noise.of(left, right)
    windows = Windows(left, right, noise, unit)
    field = _field(pair, kernels, windows)
    error = _MODELLED_ERROR if kernels is None else _MEASURED_ERROR
    blurs = find_blurs(windows, field)
    sharp = Deconvolution(left, right, pair.clipped(), noise, field, error, blurs, unit).sharp()
    return np.asarray(cv2.addWeighted(left, 0.5, right, 0.5, 0, dst=left)), sharp


def _field(pair: DualPixelPair, kernels: MeasuredKernels | None, windows: Windows) -> KernelField:
    if kernels is not None:
        # A chart seldom fills the frame, and the arrays do not say how much of it they cover.
        grid = kernels.field(pair.shape, pair.is_vertical)
        return Survey(windows, grid).likeliest(replace(grid, coverage=c) for c in _COVERAGES)
    model = PupilModel(pair.shape[0] / pair.shape[1])
    survey = Survey(windows, model)
    profile = pair.profile
    fields: list[KernelField] = [survey.fitted(model)]
    if profile.traced is not None or (profile.has_optics and profile.disparity_per_dioptre):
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
