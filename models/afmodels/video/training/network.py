"""The pair network with a convolutional GRU, after the recurrent U-Net of Abuolaim et al. 2021."""

import torch
from torch import Tensor, nn

from afmodels.pair.inference import CELL_PX
from afmodels.pair.training.run import DepthAndDeblurNetwork
from afmodels.video.inference import STATE_CHANNELS

_HISTORY_CHANNELS = 2


class RecurrentNetwork(nn.Module):
    """Its output is a correction for each pixel of a cell, and then the next state.

    It starts out as the pair network, with a little of the previous result mixed in.
    """

    def __init__(self) -> None:
        super().__init__()
        self.body = DepthAndDeblurNetwork()
        width = self.body.first.out_channels
        recalled = _HISTORY_CHANNELS + CELL_PX**2 + STATE_CHANNELS
        self.recall = nn.Conv2d(recalled, width, 1, bias=False)
        self.update = nn.Conv2d(width + _HISTORY_CHANNELS + STATE_CHANNELS, 2 * STATE_CHANNELS, 1)
        self.mix = nn.Conv2d(STATE_CHANNELS, 1, 1)
        nn.init.zeros_(self.recall.weight)
        nn.init.constant_(self.mix.get_parameter("bias"), -1)

    def forward(self, features: Tensor, history: Tensor, detail: Tensor, state: Tensor) -> Tensor:
        """`detail` is the previous correction and `state` the previous state, both aligned."""
        kept = history[:, 1:]
        state = state * kept
        recalled = self.recall(torch.cat([history, detail, state], dim=1))
        signal, context = self.body.refined(self.body.first(features) + recalled)
        gate, candidate = self.update(torch.cat([context, history, state], dim=1)).chunk(2, dim=1)
        state = state + torch.sigmoid(gate) * (torch.tanh(candidate) - state)
        fresh = self.body.last(signal).float()
        share = torch.sigmoid(self.mix(state)) * kept
        return torch.cat([fresh + share * (detail - fresh), state], dim=1)
