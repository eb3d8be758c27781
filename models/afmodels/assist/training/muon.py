"""Muon (Jordan et al. 2024) for the hidden convolutions, and AdamW for the other parameters."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
_LEAST_CHANNELS = 16
_STEP_RMS = 0.3
"""As a share of the learning rate: about what AdamW's steps come to."""
_FAINTEST_SHARE = 1e-4


class Muon(torch.optim.AdamW):
    """Steps along the momentum with its singular values evened out. torch's takes only matrices."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                if weight.ndim == 4 and min(len(weight), weight[0].numel()) >= _LEAST_CHANNELS:
                    by_shape[weight.shape].append(weight)
            for weights in by_shape.values():
                steps = _orthogonalised(torch.stack([self._heading(w) for w in weights]))
                for weight, step in zip(weights, steps, strict=True):
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    weight.sub_(step.view(weight.shape), alpha=_STEP_RMS * group["lr"])
        super().step()

    def _heading(self, weight: Tensor) -> Tensor:
        """Nesterov's momentum, as a matrix. It takes the gradient, so AdamW passes this one by."""
        assert weight.grad is not None
        gradient, weight.grad = weight.grad.flatten(1), None
        if not (state := self.state[weight]):
            # AdamW reads a `step` from every state that it loads.
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(gradient))
        return gradient.lerp(state["momentum"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)


def _orthogonalised(matrices: Tensor) -> Tensor:
    """The same singular vectors, with entries whose root mean square is about 1."""
    powers, vectors = torch.linalg.eigh(matrices @ matrices.mT)
    scales = (powers.abs() + _FAINTEST_SHARE * powers[:, -1:] + 1e-30).rsqrt()
    whitened: Tensor = (vectors * scales[:, None]) @ vectors.mT @ matrices
    return whitened * math.sqrt(max(matrices.shape[1:]))
