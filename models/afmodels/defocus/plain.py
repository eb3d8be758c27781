"""What is kept of a plain frame, and the input that two such frames give the network.

The scene's own spectrum is the same in both, so it cancels in their ratio, however soft it is.
"""

import math
from functools import cache
from itertools import product

import numpy as np
from scipy import fft

from afcore.frame import Floats, Pixels
from afmodels.defocus.spectra import (
    ANGLES,
    BLOCK_PX,
    FREQUENCIES,
    Box,
    block_spans,
    polar_bins,
    taper,
)

_MOST_BLOCKS_EACH_WAY = 3
_OCTAVES, _CELLS = 3, 4 * _MOST_BLOCKS_EACH_WAY**2
_POWER = slice(0, ANGLES * FREQUENCIES.size)
_ENERGY = slice(_POWER.stop, _POWER.stop + _OCTAVES * _CELLS)
_LEVEL, _CLIPPED, _AREA = range(_ENERGY.stop, _ENERGY.stop + 3)
SIGNATURE_SIZE = _AREA + 1
INPUTS = 7 * FREQUENCIES.size + 3 * _OCTAVES + 4

_FLOOR = 1e-9  # of power, as a share of the level squared
_MOST_AREA = 45_000.0  # of any training frame
_MIDDLE_FREQUENCIES = slice(10, 24)


def signature(image: Pixels, box: Box, black_level: float, clip_level: float) -> Floats | None:
    """A box's log spectrum, the energy of its parts, and three statistics, as one vector.

    None if the box is black, or has pixels that are not numbers.
    """
    spans = (
        block_spans(span, side, _MOST_BLOCKS_EACH_WAY)
        for span, side in zip(box, image.shape, strict=True)
    )
    found = np.zeros(SIGNATURE_SIZE, np.float32)
    with np.errstate(all="ignore"):
        blocks = np.array([image[block] for block in product(*spans)], np.float32)
        level = float(blocks.mean()) - black_level
        if not 1e-20 < level < 1e20:
            return None
        found[_LEVEL] = math.log(level)
        found[_CLIPPED] = np.count_nonzero(blocks >= clip_level) / blocks.size
        found[_AREA] = min(blocks.size, _MOST_AREA)
        blocks *= np.float32(1 / level)
        found[_POWER] = np.log(_power(blocks) + _FLOOR)
        found[_ENERGY] = _energies(blocks).ravel()
    return found if np.isfinite(found).all() else None


def sharpness(signatures: Floats) -> Floats:
    """A number for each frame that rises toward focus, by which two frames are put in order."""
    power = _spectra(signatures)[..., _MIDDLE_FREQUENCIES]
    return np.asarray(power.mean(axis=(-2, -1)))


def two_frame_input(sharper: Floats, softer: Floats) -> Floats:
    """[pair, feature], from the signatures of each pair's frames."""
    first, second = _spectra(sharper), _spectra(softer)
    means = [np.log(np.exp(each).mean(axis=1)) for each in (first, second)]
    ratio = np.sort(first - second, axis=1)
    # Camera shake blurs along one angle, and defocus along all.
    curves = [ratio.mean(axis=1), ratio[:, 0], ratio[:, -1], means[0] - means[1]]
    curves = [np.arcsinh(2 * curve) / 2 for curve in curves]
    trend = 5 + np.linspace(-4, 3, FREQUENCIES.size, dtype=np.float32)
    curves += [(mean + trend) / 3 for mean in means] + [np.ptp(first, axis=1) / 2 - 0.5]
    numbers = [
        3 * np.tanh(sharper[:, _LEVEL] - softer[:, _LEVEL]),
        np.log(sharper[:, _AREA] / 20_000),
        *(np.log1p(1000 * each[:, _CLIPPED]) / 2 for each in (sharper, softer)),
    ]
    features = np.hstack([*curves, _disagreement(sharper, softer), np.transpose(numbers)])
    return np.clip(features, -6, 6).astype(np.float32)


def _spectra(signatures: Floats) -> Floats:
    return signatures[..., _POWER].reshape(*signatures.shape[:-1], ANGLES, -1)


def _disagreement(sharper: Floats, softer: Floats) -> Floats:
    """How unevenly the parts change from one frame to the other, which tells of two depths."""
    first, second = (
        each[:, _ENERGY].reshape(-1, _OCTAVES, _CELLS) + np.float32(1e-30)
        for each in (sharper, softer)
    )
    weights = (first + second) ** 0.35
    weights /= weights.sum(axis=2, keepdims=True)
    ratio = np.log(first) - np.log(second)
    mean = (weights * ratio).sum(axis=2)
    apart = ratio - mean[..., None]
    moments = [np.cbrt((weights * apart * apart * apart).sum(axis=2)), mean / 2]
    return np.hstack([np.log((weights * apart * apart).sum(axis=2) + 1e-3) / 2 + 1, *moments])


def _laplacian(blocks: Floats) -> Floats:
    found: Floats = blocks[:, :-2, 1:-1] + blocks[:, 2:, 1:-1]
    found += blocks[:, 1:-1, :-2]
    found += blocks[:, 1:-1, 2:]
    found -= 4 * blocks[:, 1:-1, 1:-1]
    return found


def _power(blocks: Floats) -> Floats:
    """By angle and frequency. The Laplacian keeps strong low frequencies from leaking upward."""
    detail = _laplacian(blocks)
    window = np.outer(*map(taper, detail.shape[1:]))
    parts = fft.rfft2(detail * window, (BLOCK_PX, BLOCK_PX)).view(np.float32)
    squares = np.einsum("bij,bij->ij", parts, parts)
    power, rows = squares[:, ::2] + squares[:, 1::2], np.arange(BLOCK_PX // 2 + 1)
    binned = polar_bins(BLOCK_PX) @ (power[rows] + power[-rows]).ravel()
    return np.asarray(binned / (_white_power() * len(blocks) * np.square(window).sum()))


@cache
def _white_power() -> Floats:
    waves = 2 - 2 * np.cos(math.tau * np.indices((BLOCK_PX // 2 + 1,) * 2) / BLOCK_PX)
    return np.asarray(2 * polar_bins(BLOCK_PX) @ waves.sum(axis=0).ravel() ** 2)


def _energies(blocks: Floats) -> Floats:
    """[octave, quarter of a block], with 0 for the blocks that a small box lacks."""
    energies = np.zeros((_OCTAVES, _CELLS), np.float32)
    for octave in range(_OCTAVES):
        blocks = blocks[:, :-1:2] + blocks[:, 1::2]
        blocks = blocks[:, :, :-1:2] + blocks[:, :, 1::2]
        rows, columns = ((side - 2) // 2 for side in blocks.shape[1:])
        if min(rows, columns) > 0:
            detail = _laplacian(blocks)[:, : 2 * rows, : 2 * columns]
            quarters = detail.reshape(-1, 2, rows, 2, columns)
            sums = np.einsum("biyjx,biyjx->bij", quarters, quarters).ravel()
            energies[octave, : sums.size] = sums / (rows * columns)
    return energies
