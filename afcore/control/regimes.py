"""What each source's readings look like, when it is healthy and when it is at fault.

Phase is `offset + gain * d + bend * d * |d|` for a defocus of d. The logarithm of a focus value is
its peak less three dips, `d**2 / (d**2 + width**2)`, whose depths set the curve's shape. Only
symmetry about the subject is taken for granted.
"""

from enum import IntEnum

from afcore.control.camera import LearnedCamera
from afcore.control.source import Regime
from afcore.profile import CameraProfile

BAND_WIDTHS_PX = (4.2, 7.2, 12.5, 23.0)
"""The blur diameter at which each band of contrast has fallen to about a third."""
VALUE_WIDTH_PX = 6.0
"""The same for an ISP's focus value, which is taken after denoising."""
NOMINAL_HALF_WIDTH_PX = 4.5
"""Without optics, the blur at which a focus value has halved is taken to be this."""
DIP_WIDTHS = (1.15, 3.2, 9.0)
"""As multiples of those."""
FLICKER_HZ = (100.0, 120.0)

_PEAK = (2.0, 8.0)  # above the first reading: anywhere
_DISC = (1.5, 3.8, 3.5)  # a disc of blur passes power that falls as the cube of its diameter
_DEFOCUS = 4
_EXPOSURE, _FLICKER = 5, 6  # the regressors of a focus value, with a cosine and sine for each rate
_LAG = {5: (0.7, 0.4)}  # temporal denoising holds a band back by some of its last change
_SUBJECT_SPEED_S = 0.3  # acceleration times this is the speed to expect of a subject that moves


class Phase(IntEnum):
    """The regimes of phase, in order."""

    HEALTHY, REVERSED, MOVING, COMPRESSED, OFFSET, UNRELATED, STUCK, RANDOM = range(8)


def phase_regimes(profile: CameraProfile, camera: LearnedCamera) -> list[Regime]:
    """In dioptres at the profile's gain. The regressors are time and its square."""
    tuning, tolerance = profile.tuning, profile.focus_tolerance
    offset, gain, bend = zip(camera.phase, camera.phase_sigma, strict=True)
    fault, travel = tuning.phase_fault_probability, profile.lens_range[1] - profile.lens_range[0]
    any_gain = (0.0, 1.2)
    rough_gain = (gain[0], max(gain[1], 0.1)) if camera.knows_sign else any_gain
    acceleration = tuning.subject_acceleration_px / profile.blur_px_per_dioptre
    motion = {5: (0.0, acceleration * _SUBJECT_SPEED_S), 6: (0.0, acceleration / 2)}
    return [
        Regime(1.0, {0: offset, _DEFOCUS: gain, 1: bend}),
        Regime(
            fault if camera.knows_sign else 1.0,
            {0: offset, _DEFOCUS: (-gain[0], 0.4), 1: (0, bend[1])},
        ),
        Regime(tuning.moving_probability, {0: offset, _DEFOCUS: rough_gain, **motion}),
        # Saturated lamps shift little between the views, but still not at all in focus.
        Regime(
            3 * fault,
            {0: offset, _DEFOCUS: (0.45 * gain[0], 0.15), 1: (-0.03 * gain[0], 0.02)},
            model_error=0.25,
        ),
        Regime(camera.offset_doubt, {0: (offset[0], 4 * tolerance), _DEFOCUS: rough_gain, 1: bend}),
        Regime(fault, {0: (0.0, travel / 6), _DEFOCUS: any_gain}),
        Regime(fault, {0: (0.0, tolerance / 4)}),  # as with column noise, or one view sent twice
        Regime(fault, {0: (0.0, travel / 6)}, noise=travel / 8),
    ]


def _curve(
    depths: tuple[float, ...], sigmas: tuple[float, ...], tilt: float = 0.002
) -> dict[int, tuple[float, float]]:
    """Breathing changes what the ROI holds, which tilts a curve by `tilt` a pixel of blur."""
    return {0: _PEAK, **dict(enumerate(zip(depths, sigmas, strict=True), 1)), _DEFOCUS: (0, tilt)}


def _band_regimes(noise: float) -> list[Regime]:
    disc = _curve((1.5, 3.8, 4.2), (0.3, 0.6, 0.7))
    floored = _curve((1.0, 1.8, 1.2), (0.7, 1.5, 1.5)) | {5: (0.7, 0.3)}
    lobed = _curve(_DISC, (1.2, 2, 2)) | {5: (0.2, 0.4)}
    return [
        Regime(0.15, {0: _PEAK} | _LAG, noise=noise, drift=0.015),
        Regime(0.6, disc, 0.1, noise, 0.05, drift=0.008, sign=1, lobes=0.04),
        # A soft lens, or noise that an ISP has smoothed into a floor under the detail.
        Regime(0.5, floored, 0.4, 1.5 * noise, 0.08, drift=0.015, sign=1, lobes=0.15),
        # Stripes, which have false peaks, or motion that blurs some frames.
        Regime(0.2, lobed, 0.3, 0.08, 0.05, drift=0.05, sign=1, lobes=0.3),
    ]


BAND_REGIMES = tuple(_band_regimes(noise) for noise in (0.03, 0.03, 0.04, 0.06))
"""For each band. Here and in `VALUE_REGIMES`, the first regime is a picture with no detail."""

_POWER = {_EXPOSURE: (1.7, 0.7)}  # an ISP's value grows as some power of the exposure


def _value_regimes(first: dict[int, tuple[float, float]]) -> list[Regime]:
    """`first` is the prior of the first regressor."""
    strong = _curve((0.5, 1.7, 1.3), (0.35, 1.0, 1.7), 0.001) | first
    faint = _curve((0.12, 0.08, 0), (0.06, 0.1, 0.05), 5e-4) | first
    lobed = _curve((1.5, 5.0, 0.0), (1.5, 3.0, 3.0)) | first
    valley = _curve((-0.6, -1.0, 0.0), (0.4, 0.8, 1.5)) | first
    flickers = [strong | {k: (0, 0.25), k + 1: (0, 0.25)} for k in (_FLICKER, _FLICKER + 2)]
    return [
        Regime(0.15, {0: _PEAK} | first, noise=0.012, drift=0.003),
        Regime(0.45, strong, 0.45, 0.007, 0.03, sign=1, lobes=0.04),
        # A faint peak on a floor of noise; then a held camera, a carried one, and stripes.
        Regime(0.15, faint, 0.7, 0.01, 0.08, sign=1),
        Regime(0.15, strong, 0.45, 0.03, 0.035, drift=0.025, sign=1, lobes=0.04),
        Regime(0.04, strong, 0.45, 0.12, 0.035, drift=0.05, sign=1),
        Regime(0.03, lobed, 0.3, 0.02, sign=1, lobes=0.4),
        # Saturated lamps grow with defocus, and make a valley of the peak.
        Regime(0.02, valley, 0.4, 0.01, 0.02, sign=-1),
        # Mains flicker, whose phase wanders: on a steady camera, and on a held one.
        *(
            Regime(0.05, terms, 0.45, noise, 0.035, drift=drift, sign=1, wander=0.022)
            for terms in flickers
            for noise, drift in ((0.012, 0.003), (0.04, 0.025))
        ),
    ]


VALUE_REGIMES = _value_regimes(_POWER)
PIXEL_VALUE_REGIMES = _value_regimes({5: (0.3, 0.5)})
"""For a focus value that is taken from pixels, which may have been denoised over time."""
