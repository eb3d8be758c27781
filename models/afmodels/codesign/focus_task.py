"""The error of dual-pixel autofocus on its last step, when the subject is nearly sharp."""

from types import MappingProxyType

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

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


class FocusAccuracy(Task):
    """The mean error in focus, in um at the sensor, that ANCC makes on one window.

    The views are Bayer quads, binned with a weight for each colour. Each focus point has a
    calibrated gain and offset, so only what changes from scene to scene counts as error.
    """

    name, unit = "autofocus", "um"
    patches_to_step, patches_to_tune, patches_to_judge = 24, 864, 2592
    most_spot_growth = 1.5
    usual_grey_e = 1000.0  # mid grey at unit gain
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
        found = _calibrated(disparity, known, calibration.truth)
        return (found - shots.truth).abs().flatten().numpy()


def _views(shots: Shots, shares: Tensor) -> Tensor:
    weights = torch.stack([2 * shares[0], torch.tensor(1.0), 2 * shares[1]])
    return (shots.raw * weights[:, None, None]).sum(-3)


def _ancc_disparity(shots: Shots, shares: Floats) -> Tensor:
    pairs = _views(shots, torch.from_numpy(shares).float()).flatten(0, 1).numpy()
    found = [
        measure_phase(left, right, (1, 1), search_px=_SEARCH_PX, white_level=1e9).disparity.item()
        for left, right in pairs
    ]
    return torch.tensor(found).view_as(shots.truth)


def _smooth_disparity(views: Tensor) -> Tensor:
    """What ANCC's finest level finds for a small shift, in closed form."""
    lanes = views.unflatten(-2, (-1, 4)).mean(-2).clamp(min=1).sqrt()
    level = _smoothed(_smoothed(_smoothed(lanes.diff()))[..., ::2])
    energy = level.square()
    floor = _EVEN_FLOOR * energy.mean((-2, -1), keepdim=True)
    level = (
        level / (avg_pool1d(energy.flatten(0, -3), 3, 1, 1).view_as(energy) + floor + 1e-9).sqrt()
    )
    level = level - level.mean((-2, -1), keepdim=True)
    left, right = (level / (level.square().mean((-2, -1), keepdim=True) + 1e-9).sqrt()).unbind(-3)
    curvature = (left.diff() * right.diff()).mean((-2, -1))
    lead = (left[..., :-1] * right[..., 1:] - left[..., 1:] * right[..., :-1]).mean((-2, -1))
    return lead / curvature.clamp(min=0.05)


def _smoothed(lanes: Tensor) -> Tensor:
    return lanes[..., :-2] + 2 * lanes[..., 1:-1] + lanes[..., 2:]


def _calibrated(disparity: Tensor, known: Tensor, known_um: Tensor) -> Tensor:
    """Defocus (point, patch), by a line through each point's `known` disparities."""
    # A reading of twice the range is a mismatch, which the search would not follow further.
    usual = known.detach().median(1, keepdim=True).values
    most = 4 * (known.detach() - usual).abs().median(1, keepdim=True).values
    disparity, known = (values.clamp(usual - most, usual + most) for values in (disparity, known))
    middle, middle_um = known.mean(1, keepdim=True), known_um.mean(1, keepdim=True)
    spread_um = known_um - middle_um
    px_per_um = torch.linalg.vecdot(known - middle, spread_um) / spread_um.square().sum(1)
    found_um: Tensor = middle_um + (disparity - middle) / px_per_um[:, None]
    return found_um
