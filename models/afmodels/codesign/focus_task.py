"""The error of dual-pixel autofocus on its last step, when the subject is nearly sharp."""

from types import MappingProxyType

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, layer_norm

from afcore.frame import Floats
from afcore.measure.phase import measure_phase
from afmodels.codesign import imaging, isp
from afmodels.codesign.scenes import MID_GREY, draw_patches
from afmodels.codesign.sensor import sense
from afmodels.codesign.task import Shots, Stage, Task
from afsim.lenses.microlens import Microlens

_BINNING = 2
_WINDOW_PX = 48
_PSF_SIDE_PX = 17
_MOST_BLUR_PX = 2.0
_POINTS = np.array([(x, y) for x in (0.0, 0.3, 0.6) for y in (0.0, 0.225, 0.45)])
"""Focus points, in shares of the half diagonal. The other quadrants mirror these."""
_PIXELS_IN_A_QUAD = torch.tensor([1.0, 2.0, 1.0])[:, None, None]
_DEFOCUSES = 12
_SEARCH_PX = 4
_EVEN_FLOOR = 2.0
_COARSE_SHARE = 0.2


class FocusAccuracy(Task):
    """The mean error in focus, in um at the sensor, that ANCC makes on one window.

    The views are Bayer quads, binned with a weight for each colour. Each focus point has a
    calibrated gain and offset, so only what changes from scene to scene counts as error. Where
    ANCC finds no phase, the lens stays where it is.
    """

    name, unit = "autofocus", "um"
    patches_to_step, patches_to_tune, patches_to_judge = 24, 1296, 3456
    most_spot_growth = 1.5
    usual_grey_e = 1000.0  # mid grey at an analogue gain of 1
    ranges = MappingProxyType({"red_weight": (0.0, 2.0), "blue_weight": (0.0, 2.0)})

    def shoot(self, stage: Stage, rng: np.random.Generator, count: int) -> Shots:
        """`raw` is (point, patch, view, colour, rows, columns), and `truth` the defocus in um."""
        points = min(max(count // _DEFOCUSES, 1), len(_POINTS))
        x, y = _POINTS[np.sort(rng.permutation(len(_POINTS))[:points])].T
        rays = imaging.turned(stage.optics(np.hypot(x, y)), torch.tensor(np.arctan2(x, y)).float())
        shots = [self._at_point(stage, bundle, rng, count // points) for bundle in rays]
        return Shots(*map(torch.stack, zip(*shots, strict=True)))

    def _at_point(self, stage: Stage, rays: Tensor, rng: np.random.Generator, count: int) -> Shots:
        camera, pixel_um = stage.camera, _BINNING * stage.camera.pixel_um
        evenly = (torch.arange(_DEFOCUSES) + rng.random()) * 2 / _DEFOCUSES - 1
        defocus_um = evenly * _MOST_BLUR_PX * pixel_um * camera.f_number
        # The sensor's microlenses are taken to be shifted to match the lens's chief rays.
        views = rays.repeat(2, 1, 1, 1)
        shares = Microlens().shares(rays[..., imaging.SLOPE][..., 0].detach().numpy())
        views[..., imaging.LIGHT] = rays[..., imaging.LIGHT] * torch.from_numpy(shares).float()
        swept = torch.stack([imaging.refocused(views, shift_um) for shift_um in defocus_um])
        psfs = imaging.render_psfs(swept, camera.f_number, pixel_um, _PSF_SIDE_PX)

        which = torch.arange(count) % _DEFOCUSES
        scenes = draw_patches(stage.scenes, rng, count, _WINDOW_PX + _PSF_SIDE_PX - 1)
        seen = isp.mixed(scenes, isp.SENSOR_FROM_RGB)[:, None]
        planes = imaging.image_patches(seen, psfs[which], views[..., imaging.LIGHT].sum(-1))
        electrons = planes * _PIXELS_IN_A_QUAD * self.grey_e / MID_GREY
        return Shots(sense(camera.sensor, electrons, self.grey_e, rng), defocus_um[which])

    def loss(self, shots: Shots, shares: Tensor) -> Tensor:
        disparity = _smooth_disparity(_views(shots, shares))
        return (_calibrated(disparity, disparity, shots.truth) - shots.truth).abs().mean()

    def errors(self, shots: Shots, shares: Floats, calibration: Shots) -> Floats:
        disparity = _ancc_disparity(shots, shares)
        known = disparity if calibration is shots else _ancc_disparity(calibration, shares)
        found = _calibrated(disparity, known, calibration.truth).nan_to_num(0, 0, 0)
        return (found - shots.truth).abs().flatten().numpy()


def _views(shots: Shots, shares: Tensor) -> Tensor:
    weights = torch.stack([2 * shares[0], torch.tensor(1.0), 2 * shares[1]])
    return (shots.raw * weights[:, None, None]).sum(-3)


def _ancc_disparity(shots: Shots, shares: Floats) -> Tensor:
    """NaN where ANCC finds no phase."""
    pairs = _views(shots, torch.from_numpy(shares).float()).flatten(0, 1).numpy()
    phases = (
        measure_phase(left, right, (1, 1), search_px=_SEARCH_PX, white_level=1e9)
        for left, right in pairs
    )
    found = [phase.disparity.item() if phase.confidence.item() else np.nan for phase in phases]
    return torch.tensor(found).view_as(shots.truth)


def _smooth_disparity(views: Tensor) -> Tensor:
    """ANCC's answer for a small shift, in closed form, from its two finest levels."""
    lanes = torch.unflatten(views, -2, (-1, 4)).mean(-2).clamp(min=1).sqrt()
    fine = _halved(_smoothed(lanes.diff()))
    coarse = _halved(torch.unflatten(fine, -2, (-1, 2)).mean(-2))
    return torch.lerp(2 * _shift(fine), 4 * _shift(coarse), _COARSE_SHARE)


def _shift(level: Tensor) -> Tensor:
    """The peak of a parabola through the views' correlations, with strong detail weighed down."""
    energy = level.square()
    nearby = avg_pool1d(energy.flatten(0, -3), 3, 1, 1).view_as(energy)
    level = level / (nearby + _EVEN_FLOOR * energy.mean((-2, -1), keepdim=True) + 1e-9).sqrt()
    left, right = layer_norm(level, level.shape[-2:]).unbind(-3)
    curvature = (left.diff() * right.diff()).mean((-2, -1))
    lead = (left[..., :-1] * right[..., 1:] - left[..., 1:] * right[..., :-1]).mean((-2, -1))
    return lead / 2 / curvature.clamp(min=0.05)


def _halved(lanes: Tensor) -> Tensor:
    return _smoothed(_smoothed(lanes)[..., ::2])


def _smoothed(lanes: Tensor) -> Tensor:
    return lanes[..., :-2] + 2 * lanes[..., 1:-1] + lanes[..., 2:]


def _calibrated(disparity: Tensor, known: Tensor, known_um: Tensor) -> Tensor:
    """Defocus (point, patch), by a line through each point's `known` disparities."""
    # A reading of twice the range is a mismatch, which the search would not follow further.
    usual = known.detach().nanmedian(1, keepdim=True).values
    most = 4 * (known.detach() - usual).abs().nanmedian(1, keepdim=True).values
    disparity, known = (values.clamp(usual - most, usual + most) for values in (disparity, known))
    known_um = known_um.where(known.isfinite(), np.nan)
    middle, middle_um = known.nanmean(1, keepdim=True), known_um.nanmean(1, keepdim=True)
    spread_um = known_um - middle_um
    px_per_um = ((known - middle) * spread_um).nansum(1) / spread_um.square().nansum(1)
    return middle_um + (disparity - middle) / px_per_um[:, None]
