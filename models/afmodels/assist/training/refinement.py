"""From the cells' confidence volume to each pixel's disparity and uncertainty."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from afmodels.assist.tiles import CELL_PX
from afmodels.assist.training.layers import COARSE, FINE, Residual, enlarged, start_near_zero
from afmodels.assist.training.optics import sample_rows
from afmodels.assist.training.volumes import peaks

_FLAT_VARIANCE = 0.004


class Refinement(nn.Module):
    """Each pixel tries its cell's two peaks, and the farthest and nearest disparity around it."""

    def __init__(self) -> None:
        super().__init__()
        self.from_fits = nn.Conv2d(11, FINE, 2, 2)
        self.from_shade = nn.Conv2d(2, FINE, 1)
        self.down = nn.Conv2d(FINE, COARSE, 2, 2)
        self.from_cells = nn.Conv2d(8, COARSE, 3, padding=1)
        self.from_context = nn.Conv2d(COARSE, COARSE, 1)
        self.coarse = nn.Sequential(Residual(COARSE, 1), Residual(COARSE, 2))
        self.up = nn.Conv2d(COARSE, FINE, 1)
        self.fine = nn.Sequential(Residual(FINE, 1), Residual(FINE, 1))
        self.choice = start_near_zero(nn.Conv2d(FINE, 16, 1))
        self.choice.bias.data[-4:] -= 2  # type: ignore[union-attr]  # against the second peak
        self.nudge = start_near_zero(nn.Conv2d(COARSE, 1, 3, padding=1))
        self.log_error = start_near_zero(nn.Conv2d(FINE, 1, 1))

    def forward(
        self,
        logits: Tensor,
        left: Tensor,
        right: Tensor,
        pattern: Tensor,
        shade: Tensor,
        guide: Tensor,
        context: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        both, mass = peaks(logits)
        cells, second = both[:, :1], both[:, 1:].detach()
        far, near = -functional.max_pool2d(-cells, 3, 1, 1), functional.max_pool2d(cells, 3, 1, 1)
        gaps = torch.cat([cells - far, near - cells, (second - cells) / 2], 1).detach()
        volume_features = torch.cat(
            [gaps.tanh(), (gaps / 8).tanh(), 4 * mass.detach().sqrt() - 2], 1
        )
        own = enlarged(cells, CELL_PX, "bilinear")
        far, near, second = (enlarged(plane, CELL_PX) for plane in (far, near, second))
        fits = _fits(left, right, pattern, own.detach(), [far.detach(), near.detach(), second])

        by_shade = self.from_shade(_guided(cells.detach(), shade.detach()))
        fine = (self.from_fits(fits) + by_shade + guide).relu()
        coarse = self.down(fine) + self.from_cells(volume_features) + self.from_context(context)
        coarse = self.coarse(coarse.relu())
        fine = self.fine((fine + enlarged(self.up(coarse), 2)).relu())
        candidates = torch.cat([own, far, near, second], 1)
        preferences = functional.pixel_shuffle(self.choice(fine).contiguous(), 2)
        # A blend of two surfaces lies on neither, so the choice is nearly a hard one.
        a, b, c, d = torch.split((3 * preferences.detach().clamp(-12, 12)).exp(), 1, 1)
        chosen = (a * own + b * far + c * near + d * second) / (a + b + c + d)
        # The slices keep onnxruntime from enlarging one channel as a block of sixteen.
        nudge, log_error = self.nudge(coarse)[:, :1], self.log_error(fine)[:, :1]
        disparity = chosen + enlarged(nudge, CELL_PX, "bilinear")
        return candidates, preferences, disparity, enlarged(2 * log_error, 2)


def _guided(cells: Tensor, shade: Tensor) -> Tensor:
    """At half resolution: how much nearer than its cell a pixel's brightness says it is.

    This is the guided filter's regression of disparity on brightness (He et al. 2010).
    """
    coarse = functional.avg_pool2d(shade, 2)
    moments = torch.cat([coarse, cells, coarse * coarse, coarse * cells], 1)
    means = functional.avg_pool2d(moments, 3, 1, 1, count_include_pad=False)
    brightness, disparity, power, product = torch.split(means, 1, 1)
    slope = (product - brightness * disparity) / (power - brightness * brightness + _FLAT_VARIANCE)
    offset = disparity - cells - slope * brightness
    nearer = enlarged(slope, 2) * shade + enlarged(offset, 2)
    return torch.cat([(nearer / 2).tanh(), (nearer / 10).tanh()], 1)


def _fits(
    left: Tensor, right: Tensor, pattern: Tensor, own: Tensor, rivals: list[Tensor]
) -> Tensor:
    """How each pixel matches at each disparity, and which way its own should move."""
    columns = left.shape[-1]
    x = torch.arange(columns).float()
    beside = functional.pad(left, (1, 1, 0, 0))
    slope = beside[..., 2:] - beside[..., :-2]
    planes = []
    for other, share in ((right, 1.0), (pattern, 0.5)):
        start = x + (other.shape[-1] - columns)
        seen = sample_rows(other, start - share * own)
        planes += [(left - seen).abs(), slope * (seen - left) / 2]
        for rival in rivals:
            column = (start + 0.5 - share * rival).long()
            planes.append((left - other.gather(-1, column)).abs())
    return torch.cat([*planes, seen], 1)
