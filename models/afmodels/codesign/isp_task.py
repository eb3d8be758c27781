"""What the tasks behind an ISP share: exposing patches, the real ISP and its proxy."""

from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from afcore.frame import Floats
from afmodels.codesign import imaging, isp
from afmodels.codesign.black_box import OPENCV_ISP, BlackBoxIsp
from afmodels.codesign.isp_proxy import IspProxy
from afmodels.codesign.scenes import MID_GREY
from afmodels.codesign.sensor import sense
from afmodels.codesign.task import Shots, Stage, Task
from afmodels.training.loop import Schedule, fit

_SETTINGS_SPREAD = 0.12


class IspTask(Task):
    """A task that is scored on the pictures of a black-box ISP, over a 4:3 frame."""

    border_px: ClassVar[int]
    """Cut from each side of a developed patch, where the ISP's filters lack neighbours."""

    def __init__(self, grey_e: float | None = None, black_box: BlackBoxIsp = OPENCV_ISP) -> None:
        super().__init__(grey_e)
        self.black_box, self.ranges = black_box, black_box.ranges
        self.proxy = self._new_proxy()

    def _new_proxy(self) -> IspProxy:
        with torch.random.fork_rng():
            torch.manual_seed(0)
            return IspProxy(len(self.ranges))

    def expose(
        self, stage: Stage, scenes: Tensor, psfs: Tensor, light: Tensor, rng: np.random.Generator
    ) -> Tensor:
        """Raw patches with white at 1, each through its own PSF."""
        planes = imaging.image_patches(isp.mixed(scenes, isp.SENSOR_FROM_RGB), psfs, light)
        white_e = self.grey_e / MID_GREY
        electrons = sense(stage.camera.sensor, white_e * isp.mosaic(planes), self.grey_e, rng)
        # Shading is corrected before the ISP, so vignetting shows as noise.
        return electrons / (white_e * light[:, 1, None, None])

    def develop(self, shots: Shots, shares: Floats) -> Tensor:
        """The real ISP's pictures."""
        return imaging.trimmed(self.black_box.develop(shots.raw, shares), self.border_px)

    def imitate(self, shots: Shots, shares: Tensor) -> Tensor:
        """The proxy's version of `develop`."""
        pictures = self.proxy(shots.raw, shares.expand(len(shots.raw), -1))
        return imaging.trimmed(pictures, self.border_px)

    def learn(
        self,
        shoot: Callable[[np.random.Generator], Shots],
        shares: Floats,
        steps: int,
        checkpoint: Path,
    ) -> None:
        def mismatch(rng: np.random.Generator) -> Tensor:
            shots, tried = shoot(rng), settings_near(shares, rng)
            apart = self.imitate(shots, torch.from_numpy(tried)) - self.develop(shots, tried)
            return apart.square().mean().log()

        self.proxy = self._new_proxy()  # or a run would depend on the runs before it
        fit(self.proxy, mismatch, Schedule(steps=steps, learning_rate=0.012), checkpoint)
        self.proxy.requires_grad_(False)


def settings_near(shares: Floats, rng: np.random.Generator) -> Floats:
    """Random settings, as far away as tuning is likely to go."""
    return np.clip(rng.normal(shares, _SETTINGS_SPREAD), 0, 1).astype(np.float32)


def frame_places(rng: np.random.Generator, count: int) -> tuple[Floats, Tensor]:
    """Fields and azimuths of points that stand for equal areas of a quadrant, from the middle."""
    x, y = imaging.frame_points().T
    ranks = (np.arange(count) + rng.random(count)) * len(x) / count
    chosen = np.argsort(np.hypot(x, y))[ranks.astype(int)]
    return np.hypot(x, y)[chosen], torch.from_numpy(np.arctan2(x, y)[chosen]).float()


def psfs_at(stage: Stage, fields: Floats, azimuths: Tensor) -> tuple[Tensor, Tensor]:
    """The PSF of each place, and all the light that reaches it in each colour."""
    camera = stage.camera
    rays = imaging.centred_on_core(imaging.turned(stage.optics(fields), azimuths), camera.pixel_um)
    psfs = imaging.render_psfs(rays, camera.f_number, camera.pixel_um)
    return psfs, rays[..., imaging.LIGHT].sum(-1)
