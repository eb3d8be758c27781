"""What deblurring needs to know of the lens, from the pair, its profile and measured kernels."""

from dataclasses import dataclass, replace

import numpy as np

from afcore.imaging.deblurring.blur_map import find_blurs
from afcore.imaging.deblurring.kernels import KernelField, KernelGrid, ProfileKernels, PupilModel
from afcore.imaging.deblurring.likelihood import Windows
from afcore.imaging.deblurring.measured import MeasuredKernels
from afcore.imaging.deblurring.noise import Noise
from afcore.imaging.deblurring.survey import Survey
from afcore.imaging.deblurring.tiles import Exposure
from afcore.imaging.pair import DualPixelPair
from afcore.profile import CameraProfile

_UNITS = (1, 2, 4)  # all lengths are multiplied by one, for larger pictures or larger blurs
_PIXELS_PER_UNIT = (6e6, 24e6)
_MOST_BEYOND = 0.15
_COVERAGES = (1, 5 / 6, 2 / 3)
_MEASURED_ERROR, _MODELLED_ERROR = 0.06, 0.15
_MODELLED_CAUTION = 2.0  # counted as more noise, it keeps print from ringing


@dataclass(frozen=True, eq=False)
class LensFit:
    """The kernels that explain a picture best."""

    field: KernelField
    unit: int
    """The unit of length that suits its blurs."""
    is_measured: bool

    @property
    def kernel_error(self) -> float:
        """The share of a strong edge's contrast by which wide kernels may blur it wrongly."""
        return _MEASURED_ERROR if self.is_measured else _MODELLED_ERROR

    def cautious(self, noise: Noise) -> Noise:
        """The noise that deconvolution should assume."""
        caution = 1.0 if self.is_measured else _MODELLED_CAUTION
        return replace(noise, variances=caution * noise.variances)


def fit_lens(
    pair: DualPixelPair, views: Exposure, noise: Noise, kernels: MeasuredKernels | None
) -> tuple[LensFit, Windows]:
    """From grey views of the pair's scene. Also their windows, from which to map the blurs."""
    rows, columns = pair.shape
    guess = kernels.field(pair.shape, pair.is_vertical) if kernels else PupilModel(rows / columns)
    for unit in _UNITS[np.searchsorted(_PIXELS_PER_UNIT, rows * columns) :]:
        windows = Windows(views.left, views.right, noise, unit, views.frames)
        rough = find_blurs(windows, guess, roughly=True)
        if rough.share_beyond < _MOST_BEYOND:
            break
    is_averaged = views.frames is not None and views.frames.mean() > 2
    field = _likeliest_field(Survey(windows, guess, rough), guess, pair.profile, is_averaged)
    return LensFit(field, unit, kernels is not None), windows


def _likeliest_field(
    survey: Survey, guess: KernelGrid | PupilModel, profile: CameraProfile, finely: bool
) -> KernelField:
    if isinstance(guess, KernelGrid):
        # A chart seldom fills the frame, and the arrays do not say how much of it they cover.
        return survey.likeliest(replace(guess, coverage=share) for share in _COVERAGES)
    fields: list[KernelField] = [survey.fitted(guess, finely)]
    if profile.traced or (profile.has_optics and profile.disparity_per_dioptre):
        fields.insert(0, ProfileKernels(profile))
    return survey.likeliest(fields)
