"""The losses of the network for depth and deblurring."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional


def affine_invariant_error(found: Tensor, truth: Tensor) -> Tensor:
    """Mean error of each map after its best gain and offset (Garg et al. 2019).

    The gain is drawn towards 1, so that a level scene cannot be fitted by a gain of 0.
    """
    found, truth = (maps - maps.mean(dim=(-2, -1), keepdim=True) for maps in (found, truth))
    both, own = ((found * maps).mean(dim=(-2, -1), keepdim=True) + 0.05 for maps in (truth, found))
    return (found * (both / own).detach() - truth).abs().mean(dim=(-2, -1))


def reblurred(sharp: Tensor, disparity: Tensor, nodes: Tensor, kernels: Sequence[Tensor]) -> Tensor:
    """Both views of a sharp picture: a differentiable twin of one layer of `render_layers`.

    `kernels` holds a left and a right one for each of the evenly spaced disparities in `nodes`.
    The picture wraps round, so its border is wrong as far as a kernel reaches.
    """
    placed = torch.stack([_at_origin(pair, sharp.shape) for pair in kernels])
    views: Tensor = torch.fft.irfft2(torch.fft.rfft2(sharp) * torch.fft.rfft2(placed), sharp.shape)
    place = ((disparity - nodes[0]) / (nodes[1] - nodes[0])).clamp(0, len(nodes) - 1)
    weights = torch.relu(1 - (place - torch.arange(len(nodes))[:, None, None]).abs())
    return (views * weights[:, None]).sum(dim=0)


def _at_origin(kernels: Tensor, shape: Sequence[int]) -> Tensor:
    side = kernels.shape[-1]
    padded = functional.pad(kernels, (0, shape[1] - side, 0, shape[0] - side))
    return padded.roll((-(side // 2),) * 2, (-2, -1))
