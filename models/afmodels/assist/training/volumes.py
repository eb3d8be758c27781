"""Operations on cost volumes, which are (batch, rows, columns, levels) over cells."""

import torch
from torch import Tensor

from afmodels.assist.tiles import BLOCK_PX, CELL_PX, LEVEL_PX

_BLOCK = BLOCK_PX // CELL_PX
_LEAST_LOGIT = -25.0  # keeps clear of slow subnormal numbers
_PEAK_LEVELS = 2


def correlate(left: Tensor, other: Tensor, per_cell: int, levels: int) -> Tensor:
    """Dot products of features (batch, rows, columns, channels), at each level of disparity.

    `other` has `per_cell` columns for each of `left`, and `levels` more before the first. Each
    block of cells is one matrix product, of which a slanted band is kept.
    """
    batch, rows, columns, channels = left.shape
    blocks, span = columns // _BLOCK, _BLOCK * per_cell + levels
    starts = torch.arange(blocks)[:, None] * (_BLOCK * per_cell)
    windows = other.index_select(2, (starts + torch.arange(span)).flatten()).view(
        -1, span, channels
    )
    products = left.reshape(-1, _BLOCK, channels) @ windows.transpose(1, 2)
    cells = torch.arange(_BLOCK)[:, None]
    band = (cells * (span + per_cell) + levels - torch.arange(levels)).flatten()
    products = products.flatten(1)
    return products.gather(1, band.expand(products.shape[0], -1)).view(batch, rows, columns, levels)


def as_left_sees(volume: Tensor, columns: int) -> Tensor:
    """Warp a volume over the right camera's cells, with its levels reversed, to the left's."""
    batch, rows, _, levels = volume.shape
    level = torch.arange(levels)
    cell = torch.arange(columns)[:, None] + (levels - level) * LEVEL_PX // CELL_PX
    index = (cell * levels + levels - 1 - level).flatten().expand(batch, rows, -1)
    return volume.flatten(2).gather(2, index).view(batch, rows, columns, levels)


def affinities(places: Tensor, trust: Tensor) -> Tensor:
    """Weights (..., n, n) that fall with the distance between `places` (..., n, dimensions)."""
    square, one = places.square().sum(-1, keepdim=True), torch.ones_like(trust)
    asking = torch.cat([2 * places, -square, one], -1)
    answering = torch.cat([places, one, trust - square], -1)
    return (asking @ answering.transpose(-1, -2)).clamp(min=_LEAST_LOGIT).softmax(-1)


def spread(volume: Tensor, along_rows: Tensor, along_columns: Tensor) -> Tensor:
    """The volume averaged along rows and then along columns, with those `affinities`."""
    return (along_columns @ (along_rows @ volume).transpose(1, 2)).transpose(1, 2)


def blurred(volume: Tensor, sigma_cells: float) -> Tensor:
    """Each level under a Gaussian."""
    batch, rows, columns, levels = volume.shape
    down, across = (
        affinities(torch.arange(n)[:, None] / (2**0.5 * sigma_cells), torch.zeros(n, 1))
        for n in (rows, columns)
    )
    return (down @ (across @ volume).flatten(2)).view(batch, rows, columns, levels)


def picked(volume: Tensor, levels: Tensor) -> Tensor:
    """Each cell's values at some of its `levels`. onnxruntime is quickest with one long gather."""
    _, rows, columns, count = volume.shape
    starts = count * torch.arange(rows * columns).view(rows, columns, 1)
    return volume.flatten(1).gather(1, (starts + levels).flatten(1)).view(levels.shape)


def peaks(logits: Tensor) -> tuple[Tensor, Tensor]:
    """The best peak and the second, along the second axis: soft argmax in pixels, and probability.

    The second is that of a thin thing or a small gap, which holds the lesser part of its cell.
    """
    probabilities = logits.softmax(-1)
    count = logits.shape[-1]
    best = logits.argmax(-1, keepdim=True)
    apart = (torch.arange(count)[:, None] - torch.arange(count)).abs() > _PEAK_LEVELS
    second = (probabilities.detach() * apart.float()[best[..., 0]]).argmax(-1, keepdim=True)
    near = torch.cat([best - 1, best, best + 1, second - 1, second, second + 1], -1)
    within = near.clamp(min=0).minimum(torch.as_tensor(count - 1))
    shares = picked(probabilities, within) * (near == within) + 1e-9
    # Stacked, since onnxruntime would move a transposition back onto the whole volume.
    below, at, above = (torch.stack([shares[..., n], shares[..., n + 3]], 1) for n in range(3))
    mass = below + at + above
    level = torch.stack([best[..., 0], second[..., 0]], 1)
    return LEVEL_PX * (level + (above - below) / mass), mass
