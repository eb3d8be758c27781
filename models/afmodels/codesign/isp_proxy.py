"""A differentiable stand-in for a black-box ISP."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pixel_shuffle, pixel_unshuffle

from afmodels.codesign.isp import PARAMETERS, develop, tone

_WIDTH = 24


class IspProxy(nn.Module):
    """Our differentiable ISP, with parameters from a small network, plus a residual network.

    Starting from a working ISP, it learns to imitate the black box in seconds.
    """

    def __init__(self, settings: int) -> None:
        super().__init__()
        self.steering = nn.Sequential(nn.Linear(settings, 64), nn.SiLU(), nn.Linear(64, PARAMETERS))
        self.rest = nn.Sequential(
            nn.Conv2d(16 + settings, _WIDTH, 3, padding=1),
            nn.SiLU(),
            nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1),
            nn.SiLU(),
            nn.Conv2d(_WIDTH, 12, 3, padding=1),
        ).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, raw: Tensor, shares: Tensor) -> Tensor:
        """Pictures from RGGB patches (n, rows, columns), and settings (n, settings) from 0 to 1."""
        settings = 4 * shares - 2
        picture = develop(raw, self.steering(settings))
        quads = pixel_unshuffle(4 * torch.cat([picture, tone(raw[:, None])], 1) - 2, 2)
        planes = settings[..., None, None].expand(-1, -1, *quads.shape[2:])
        return picture + 0.05 * pixel_shuffle(self.rest(torch.cat([quads, planes], 1)), 2)
