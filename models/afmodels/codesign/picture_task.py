"""Picture quality in low light, by PSNR or by the user's own loss."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from afcore.errors import InputError
from afcore.frame import Floats
from afmodels.codesign import imaging, isp
from afmodels.codesign.black_box import OPENCV_ISP, BlackBoxIsp
from afmodels.codesign.isp_task import IspTask, frame_places, psfs_at
from afmodels.codesign.scenes import draw_patches
from afmodels.codesign.task import Shots, Stage, Task

Loss = Callable[[Tensor, Tensor], Tensor]
"""One number, lower for better, from pictures and their truth: (n, 3, 36, 36) display values."""

_PATCH_PX = 48
_BORDER_PX = 6
_MOST_PLACES = 32


class PictureQuality(IspTask):
    """PSNR of the developed picture against the scene, over a 4:3 frame."""

    name, unit = "picture", "dB"
    patches_to_step, patches_to_tune, patches_to_judge = 16, 192, 768
    most_spot_growth = 2.0
    usual_grey_e = 60.0  # the least light that an analogue gain of 16 makes mid grey
    border_px = _BORDER_PX

    def shoot(self, stage: Stage, rng: np.random.Generator, count: int) -> Shots:
        psfs, light = psfs_at(stage, *frame_places(rng, min(count, _MOST_PLACES)))
        place = torch.arange(count) % len(psfs)
        scenes = draw_patches(stage.scenes, rng, count, _PATCH_PX + imaging.PSF_SIDE_PX - 1)
        raw = self.expose(stage, scenes, psfs[place], light[place], rng)
        return Shots(raw, isp.tone(imaging.trimmed(scenes, imaging.PSF_SIDE_PX // 2 + _BORDER_PX)))

    def loss(self, shots: Shots, shares: Tensor) -> Tensor:
        return (self.imitate(shots, shares) - shots.truth).square().mean()

    def errors(self, shots: Shots, shares: Floats, calibration: Shots) -> Floats:
        return (self.develop(shots, shares) - shots.truth).square().mean((1, 2, 3)).numpy()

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
