"""The built-in detector."""

import torch
from torch import Tensor, nn

_LAYERS = ((3, 16, 4, 2), (16, 48, 4, 2), (48, 32, 3, 1), (32, 48, 3, 1))  # in, out, side, stride
_EMPTY_LOGIT = -6.5  # about how rare an object's centre is among cells and classes


class SmallDetector(nn.Module):
    """Five convolutions that give a logit for each class in each cell of 4 x 4 pixels."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.features = nn.Sequential()
        for inputs, outputs, side, stride in _LAYERS:
            convolution = nn.Conv2d(inputs, outputs, side, stride, padding=1, bias=False)
            self.features.extend([convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)])
        self.head = nn.Conv2d(_LAYERS[-1][1], classes, 1)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias, _EMPTY_LOGIT)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, pictures: Tensor) -> Tensor:
        """Logits (n, classes, rows / 4, columns / 4) from display values (n, 3, rows, columns)."""
        centred = (pictures - 0.35).contiguous(memory_format=torch.channels_last)
        logits: Tensor = self.head(self.features(centred))
        return logits
