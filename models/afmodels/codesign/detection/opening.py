"""A lens for fine detail, designed on the real tracer with no scenes and so with no noise."""

from functools import lru_cache

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn import functional

from afcore.errors import InputError
from afcore.frame import Floats
from afmodels.codesign.bench import NUDGE, Bench
from afmodels.codesign.imaging import LIGHT, PSF_SIDE_PX, Camera, centred_on_core, render_psfs
from afmodels.codesign.spot import SPARE, movable_limits, whitening
from afmodels.codesign.survey import mirrored

_SIDE_PX = 32
_BAND, _BAND_SIGMA = 0.2, 0.04  # cycles per pixel: strokes two or three pixels wide
_LOST_CONTRAST = 0.03  # below this a field is hopeless, and must not hold the others back
_COLOUR_WEIGHTS = torch.tensor([0.25, 0.5, 0.25])  # the shares of Bayer pixels
_STEP_SPOTS, _STEP_REACH = 0.3, 0.05  # a unit step moves the rays, or the variables, this far
_INVALID = 1e3


def fine_contrast(rays: Tensor, camera: Camera) -> Tensor:
    """For each bundle, the contrast of fine detail over the shot noise. A perfect point gives 1.

    It is the real part of the OTF, not the MTF: a detector that does not know where in the frame
    it looks cannot use detail whose phase changes from place to place.
    """
    psfs = render_psfs(centred_on_core(rays, camera.pixel_um), camera.f_number, camera.pixel_um)
    padded = functional.pad(psfs, (0, _SIDE_PX - PSF_SIDE_PX) * 2)
    transfer: Tensor = torch.fft.fft2(padded.roll((-(PSF_SIDE_PX // 2),) * 2, (-2, -1))).real
    frequencies = torch.fft.fftfreq(_SIDE_PX)
    radial = torch.hypot(frequencies[:, None], frequencies)
    band = torch.exp(-(((radial - _BAND) / _BAND_SIGMA) ** 2) / 2)
    signal = (transfer * band).sum((-2, -1)) / band.sum()
    return (signal / rays[..., LIGHT].sum(-1).sqrt()) @ _COLOUR_WEIGHTS


def sharpest_core(
    bench: Bench, camera: Camera, least: Floats, most_spot_um: float, iterations: int
) -> Floats:
    """The design within the limits with the most `fine_contrast`, by SLSQP from the least spot."""
    slopes, unit_um = bench.linearise(least), _STEP_SPOTS * bench.spot_um(least)
    axes = unit_um * whitening(slopes, (unit_um / _STEP_REACH) ** 2)
    movable = np.append(movable_limits(slopes.margins @ axes), True)
    areas, allowed = torch.from_numpy(bench.areas).float(), {np.inf: least}

    def measure(designs: Floats) -> tuple[Floats, Floats]:
        rays, margins = bench.measure(designs)
        spots_um = np.linalg.norm(bench.landings_um(rays), axis=1)
        return rays, np.column_stack([margins, 1 - spots_um / most_spot_um])

    @lru_cache(maxsize=1)
    def values(*offset: float) -> tuple[float, Floats, Floats]:
        """The loss, the margins, and the loss's gradient in the rays."""
        design = least + axes @ offset
        try:
            (traced,), (margins,) = measure(design[None])
        except InputError:  # the step gives no valid lens
            traced, margins = np.zeros(0), np.full(len(movable), np.nan)
        if not np.isfinite(margins).all():
            return _INVALID, -np.ones(movable.sum()), np.zeros(0)
        rays = torch.tensor(traced, dtype=torch.float32, requires_grad=True)
        loss = -(fine_contrast(mirrored(rays), camera).relu() + _LOST_CONTRAST).log() @ areas
        if margins.min() > -1e-9:
            allowed[loss.item()] = design
        return loss.item(), margins[movable] - SPARE, torch.autograd.grad(loss, rays)[0].numpy()

    @lru_cache(maxsize=1)
    def gradients(*offset: float) -> tuple[Floats, Floats]:
        loss, _, in_rays = values(*offset)
        if loss == _INVALID:  # with no slope the search ends
            return np.zeros(len(least)), np.zeros((movable.sum(), len(least)))
        nudges = NUDGE * np.eye(len(least) + 1, len(least), -1)
        rays, margins = measure(least + axes @ offset + nudges)
        losses = rays.reshape(len(rays), -1) @ in_rays.ravel()
        of_loss, of_margins = (
            np.nan_to_num(rows[1:] - rows[0]).T / NUDGE @ axes
            for rows in (losses, margins[:, movable])
        )
        return of_loss, of_margins

    minimize(
        lambda offset: values(*offset)[0],
        np.zeros(len(least)),
        jac=lambda offset: gradients(*offset)[0],
        method="SLSQP",
        constraints={
            "type": "ineq",
            "fun": lambda offset: values(*offset)[1],
            "jac": lambda offset: gradients(*offset)[1],
        },
        options={"maxiter": iterations, "ftol": 1e-5},
    )
    return allowed[min(allowed)]
