"""Muon (Jordan et al. 2024): momentum whose steps are made orthogonal.

Every direction of a kernel then learns at one pace, so faint, fine detail is learned several times
sooner than with AdamW. torch's own Muon takes no convolutions.
"""

from typing import Any

import torch
from torch import Tensor, nn

_PACE = 5.0  # the kernels' learning rate, over AdamW's
_MOMENTUM, _WEIGHT_DECAY = 0.9, 0.03
_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.775, 2.0315), 5


class Muon(torch.optim.AdamW):
    """Muon for the convolutions of `hidden`, and AdamW for the rest of `network`."""

    def __init__(self, network: nn.Module, hidden: nn.Module) -> None:
        self._momenta = {p: torch.zeros_like(p) for p in hidden.parameters() if p.ndim > 1}
        rest = [p for p in network.parameters() if p not in self._momenta]
        super().__init__(rest, betas=(0.9, 0.98), fused=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Move every parameter, and clear the kernels' gradients, which `zero_grad` cannot see."""
        super().step(closure)
        rate = _PACE * self.param_groups[0]["lr"]
        for kernel, momentum in self._momenta.items():
            if kernel.grad is not None:
                momentum.lerp_(kernel.grad, 1 - _MOMENTUM)
                heading = orthogonalised(kernel.grad.lerp(momentum, _MOMENTUM).flatten(1))
                kernel.mul_(1 - rate * _WEIGHT_DECAY).sub_(heading.view_as(kernel), alpha=rate)
                kernel.grad = None


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near to 1."""
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (matrix.square().sum().sqrt() + 1e-9)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        blend = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, blend, matrix, beta=linear)
    return matrix
