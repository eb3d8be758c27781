"""`deblur`, from a pair to its sharp picture."""

import cv2
import numpy as np

from afcore.errors import InputError
from afcore.imaging.deblurring.blur_map import find_blurs
from afcore.imaging.deblurring.colour import with_detail
from afcore.imaging.deblurring.hot_pixels import mend_hot_pixels
from afcore.imaging.deblurring.lens import fit_lens
from afcore.imaging.deblurring.measured import MeasuredKernels
from afcore.imaging.deblurring.noise import Noise
from afcore.imaging.deblurring.tiles import Deconvolution, Exposure
from afcore.imaging.model import PairModel
from afcore.imaging.pair import DualPixelPair
from afcore.imaging.planes import Plane, shrunk
from afcore.imaging.threads import serial_algebra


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
    return pair.turned(with_detail(pair.combined(), sharp, blurred, 2 * unit))


@serial_algebra()
def _luma_before_and_after(
    pair: DualPixelPair, kernels: MeasuredKernels | None
) -> tuple[Plane, Plane, int]:
    """Also the unit of length that suited its blurs."""
    left, right = pair.grey()
    noise, views = Noise.of(left, right), Exposure(left, right)
    mend_hot_pixels(left, right, noise)
    lens, windows = fit_lens(pair, views, noise, kernels)
    blurs = find_blurs(windows, lens.field)
    noise = lens.cautious(noise)
    sharp = Deconvolution(
        [views], pair.clipped(), noise, lens.field, lens.kernel_error, blurs, lens.unit
    ).sharp()
    return _mean_of(left, right), sharp, lens.unit


def _mean_of(left: Plane, right: Plane) -> Plane:
    """In the memory of `left`."""
    return np.asarray(cv2.addWeighted(left, 0.5, right, 0.5, 0, dst=left))
