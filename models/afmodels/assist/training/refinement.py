"""From the cells' confidence volume to each pixel's disparity and uncertainty."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from afmodels.assist.tiles import CELL_PX
from afmodels.assist.training.layers import COARSE, FINE, Residual, enlarged, start_near_zero
from afmodels.assist.training.optics import sample_rows
from afmodels.assist.training.volumes import peak


class Refinement(nn.Module):
    """Each pixel tries its own cell's disparity and the farthest and nearest one around it."""

    def __init__(self) -> None:
        super().__init__()
        self.from_fits = nn.Conv2d(9, FINE, 2, 2)
        self.down = nn.Conv2d(FINE, COARSE, 2, 2)
        self.from_cells = nn.Conv2d(5, COARSE, 3, padding=1)
        self.from_context = nn.Conv2d(COARSE, COARSE, 1)
        self.coarse = nn.Sequential(Residual(COARSE, 1), Residual(COARSE, 2))
        self.up = nn.Conv2d(COARSE, FINE, 1)
        self.fine = nn.Sequential(Residual(FINE, 1), Residual(FINE, 1))
        self.choice = start_near_zero(nn.Conv2d(FINE, 12, 1))
        self.nudge = start_near_zero(nn.Conv2d(COARSE, 1, 3, padding=1))
        # The log of the expected error. Stored models hold its weights under this name.
        self.doubt = start_near_zero(nn.Conv2d(FINE, 1, 1))

    def forward(
        self,
        logits: Tensor,
        left: Tensor,
        right: Tensor,
        pattern: Tensor,
        guide: Tensor,
        context: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        cells, mass = peak(logits)
        far, near = -functional.max_pool2d(-cells, 3, 1, 1), functional.max_pool2d(cells, 3, 1, 1)
        gaps = torch.cat([cells - far, near - cells], 1).detach()
        volume_features = torch.cat([gaps.tanh(), (gaps / 8).tanh(), 2 * mass.detach() - 1], 1)
        own = enlarged(cells, CELL_PX, "bilinear")
        far, near = enlarged(far, CELL_PX), enlarged(near, CELL_PX)
        fits = _fits(left, right, pattern, own.detach(), far.detach(), near.detach())

        fine = (self.from_fits(fits) + guide).relu()
        coarse = self.down(fine) + self.from_cells(volume_features) + self.from_context(context)
        coarse = self.coarse(coarse.relu())
        fine = self.fine((fine + enlarged(self.up(coarse), 2)).relu())
        candidates = torch.cat([own, far, near], 1)
        preferences = functional.pixel_shuffle(self.choice(fine), 2)
        # A blend of two surfaces lies on neither, so the choice is nearly a hard one.
        a, b, c = torch.split((3 * preferences.detach().clamp(-12, 12)).exp(), 1, 1)
        chosen = (a * own + b * far + c * near) / (a + b + c)
        # The slices keep onnxruntime from enlarging one channel as a block of sixteen.
        nudge, log_error = self.nudge(coarse)[:, :1], self.doubt(fine)[:, :1]
        disparity = chosen + enlarged(nudge, CELL_PX, "bilinear")
        return candidates, preferences, disparity, enlarged(2 * log_error, 2)


def _fits(
    left: Tensor, right: Tensor, pattern: Tensor, own: Tensor, far: Tensor, near: Tensor
) -> Tensor:
    """How each pixel matches at three disparities, and which way its own should move."""
    columns = left.shape[-1]
    x = torch.arange(columns).float()
    beside = functional.pad(left, (1, 1, 0, 0))
    slope = beside[..., 2:] - beside[..., :-2]
    planes = []
    for other, share in ((right, 1.0), (pattern, 0.5)):
        start = x + (other.shape[-1] - columns)
        seen = sample_rows(other, start - share * own)
        planes += [(left - seen).abs(), slope * (seen - left) / 2]
        for rival in (far, near):
            column = (start + 0.5 - share * rival).long()
            planes.append((left - other.gather(-1, column)).abs())
    return torch.cat([*planes, seen], 1)
