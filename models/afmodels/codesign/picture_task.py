"""Picture quality in low light, by PSNR or by the user's own loss."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from afcore.errors import InputError
from afcore.frame import Floats
from afmodels.codesign import imaging, isp
from afmodels.codesign.black_box import OPENCV_ISP, BlackBoxIsp
from afmodels.codesign.isp_proxy import IspProxy
from afmodels.codesign.scenes import MID_GREY, draw_patches
from afmodels.codesign.sensor import sense
from afmodels.codesign.task import Shots, Stage, Task
from afmodels.training.loop import Schedule, fit

Loss = Callable[[Tensor, Tensor], Tensor]
"""One number, lower for better, from pictures and their truth: (n, 3, 36, 36) display values."""

_PATCH_PX = 48
_BORDER_PX = 6
_MOST_PLACES = 32
_SETTINGS_SPREAD = 0.12


class PictureQuality(Task):
    """PSNR of the developed picture against the scene, over a 4:3 frame."""

    name, unit = "picture", "dB"
    patches_to_step, patches_to_tune, patches_to_judge = 16, 192, 768
    most_spot_growth = 2.0
    usual_grey_e = 60.0  # the least light that an analogue gain of 16 makes mid grey

    def __init__(self, grey_e: float | None = None, black_box: BlackBoxIsp = OPENCV_ISP) -> None:
        super().__init__(grey_e)
        self.black_box, self.ranges = black_box, black_box.ranges
        self.proxy = self._new_proxy()

    def _new_proxy(self) -> IspProxy:
        with torch.random.fork_rng():
            torch.manual_seed(0)
            return IspProxy(len(self.ranges))

    def shoot(self, stage: Stage, rng: np.random.Generator, count: int) -> Shots:
        camera = stage.camera
        fields, azimuths = _places(rng, min(count, _MOST_PLACES))
        rays = imaging.centred_on_core(
            imaging.turned(stage.optics(fields), azimuths), camera.pixel_um
        )
        place = torch.arange(count) % len(fields)
        psfs = imaging.render_psfs(rays, camera.f_number, camera.pixel_um)[place]
        light = rays[..., imaging.LIGHT].sum(-1)[place]
        scenes = draw_patches(stage.scenes, rng, count, _PATCH_PX + imaging.PSF_SIDE_PX - 1)
        planes = imaging.image_patches(isp.mixed(scenes, isp.SENSOR_FROM_RGB), psfs, light)
        white_e = self.grey_e / MID_GREY
        electrons = sense(camera.sensor, white_e * isp.mosaic(planes), self.grey_e, rng)
        # Shading is corrected before the ISP, so vignetting shows as noise.
        raw = electrons / (white_e * light[:, 1, None, None])
        return Shots(raw, isp.tone(imaging.trimmed(scenes, imaging.PSF_SIDE_PX // 2 + _BORDER_PX)))

    def develop(self, shots: Shots, shares: Floats) -> Tensor:
        """The real ISP's pictures, the size of the truth."""
        return imaging.trimmed(self.black_box.develop(shots.raw, shares), _BORDER_PX)

    def imitate(self, shots: Shots, shares: Tensor) -> Tensor:
        """The proxy's version of `develop`."""
        pictures = self.proxy(shots.raw, shares.expand(len(shots.raw), -1))
        return imaging.trimmed(pictures, _BORDER_PX)

    def loss(self, shots: Shots, shares: Tensor) -> Tensor:
        return (self.imitate(shots, shares) - shots.truth).square().mean()

    def errors(self, shots: Shots, shares: Floats, calibration: Shots) -> Floats:
        return (self.develop(shots, shares) - shots.truth).square().mean((1, 2, 3)).numpy()

    def learn(
        self,
        shoot: Callable[[np.random.Generator], Shots],
        shares: Floats,
        steps: int,
        checkpoint: Path,
    ) -> None:
        def mismatch(rng: np.random.Generator) -> Tensor:
            shots = shoot(rng)
            tried = np.clip(rng.normal(shares, _SETTINGS_SPREAD), 0, 1).astype(np.float32)
            apart = self.imitate(shots, torch.from_numpy(tried)) - self.develop(shots, tried)
            return apart.square().mean().log()

        self.proxy = self._new_proxy()  # or a run would depend on the runs before it
        fit(self.proxy, mismatch, Schedule(steps=steps, learning_rate=0.012), checkpoint)
        self.proxy.requires_grad_(False)

    def score(self, error: float) -> float:
        return -10 * math.log10(error)

    def gain(self, before: float, after: float) -> float:
        return self.score(after) - self.score(before)


class OwnLoss(PictureQuality):
    """The same pictures, scored by the user's torch function."""

    unit = "loss"
    score, gain = Task.score, Task.gain

    def __init__(
        self, loss: Loss, grey_e: float | None = None, black_box: BlackBoxIsp = OPENCV_ISP
    ) -> None:
        super().__init__(grey_e, black_box)
        self.name, self._loss = getattr(loss, "__name__", type(loss).__name__), loss
        side = _PATCH_PX - 2 * _BORDER_PX
        truth = torch.linspace(0.2, 0.8, 3 * side * side).view(1, 3, side, side)
        if not self._checked(truth.flip(-1).requires_grad_(), truth).requires_grad:
            raise InputError(f"the loss {self.name} has no gradient: write it in torch throughout")

    def loss(self, shots: Shots, shares: Tensor) -> Tensor:
        return self._checked(self.imitate(shots, shares), shots.truth)

    def errors(self, shots: Shots, shares: Floats, calibration: Shots) -> Floats:
        pairs = zip(self.develop(shots, shares), shots.truth, strict=True)
        return np.array([self._checked(seen[None], truth[None]).item() for seen, truth in pairs])

    def _checked(self, pictures: Tensor, truth: Tensor) -> Tensor:
        try:
            value = self._loss(pictures, truth)
        except Exception as error:
            raise InputError(f"the loss {self.name} failed: {error!r}") from error
        if not (isinstance(value, Tensor) and value.numel() == 1 and value.isfinite()):
            raise InputError(f"the loss {self.name} must return a tensor of one finite number")
        return value.squeeze()


def _places(rng: np.random.Generator, count: int) -> tuple[Floats, Tensor]:
    """Fields and azimuths of points that stand for equal areas, from the middle outwards."""
    x, y = imaging.frame_points().T
    ranks = (np.arange(count) + rng.random(count)) * len(x) / count
    chosen = np.argsort(np.hypot(x, y))[ranks.astype(int)]
    return np.hypot(x, y)[chosen], torch.from_numpy(np.arctan2(x, y)[chosen]).float()
