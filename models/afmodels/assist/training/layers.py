"""Small parts that the network's stages share."""

from torch import Tensor, nn
from torch.nn import functional

from afmodels.assist.tiles import CELL_PX

FINE, COARSE = 16, 32
"""Channels at half the resolution, and at that of the cells."""


class Residual(nn.Module):
    """One convolution, added to its input."""

    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(channels, channels, 3, padding=dilation, dilation=dilation, bias=False)
        self.norm = nn.BatchNorm2d(channels, momentum=0.02)
        nn.init.constant_(self.norm.weight, 0.3)

    def forward(self, planes: Tensor) -> Tensor:
        return functional.relu(planes + self.norm(self.mix(planes)))


def start_near_zero(layer: nn.Conv2d) -> nn.Conv2d:
    """Initialise a layer so that its output starts near zero."""
    for parameter in layer.parameters():
        parameter.data *= 0.1
    return layer


def freeze_statistics(network: nn.Module) -> None:
    """Normalise as in use, by the statistics so far: those of a few crops are noisy."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.eval()


def enlarged(planes: Tensor, factor: int, how: str = "nearest") -> Tensor:
    """Upsample by a whole factor."""
    return functional.interpolate(planes, scale_factor=factor, mode=how)


def normalised(planes: Tensor) -> tuple[Tensor, Tensor]:
    """The planes less their local mean and over their local contrast, and that for each cell."""
    detail = planes - enlarged(functional.avg_pool2d(planes, CELL_PX), CELL_PX, "bilinear")
    power = functional.avg_pool2d(detail.square(), CELL_PX)
    contrast = (functional.avg_pool2d(power, 3, 1, 1) + 1e-4).sqrt()
    return detail * enlarged(1 / contrast, CELL_PX), contrast
