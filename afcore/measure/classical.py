"""The classical focus measures. Each is larger for a sharper tile.

The contrast measures take a 2-D float32 tile, and any of them can steer CDAF through `Autofocus`'s
`contrast_measure`. The dual-pixel ones take both views, and score how well they agree unshifted.
"""

from collections.abc import Callable

import cv2
import numpy as np

from afcore.errors import InputError
from afcore.frame import Floats, Pixels

ContrastMeasure = Callable[[Floats], float]
AgreementMeasure = Callable[[Floats, Floats], float]

_TINY = 1e-12
_ENTROPY_BINS = 64
_DCT_BLOCK = 8
_LOCAL_SIGMA_PX = 2.0
_NEIGHBOURS = [(y, x) for y in (0, 2, 4) for x in (0, 2, 4) if (y, x) != (2, 2)]


def _mean_square(values: Pixels) -> float:
    return float(cv2.norm(values, cv2.NORM_L2SQR)) / values.size


def _mean_absolute(values: Floats) -> float:
    return float(cv2.norm(values, cv2.NORM_L1)) / values.size


def _derivatives(tile: Floats, order: int, size: int) -> tuple[Floats, Floats]:
    across = cv2.Sobel(tile, cv2.CV_32F, order, 0, ksize=size)
    return np.asarray(across), np.asarray(cv2.Sobel(tile, cv2.CV_32F, 0, order, ksize=size))


def intensity_variance(tile: Floats) -> float:
    """The variance of the pixels."""
    return float(cv2.meanStdDev(tile)[1][0, 0]) ** 2


def total_variation(tile: Floats) -> float:
    """The mean absolute central difference, summed over both axes."""
    return sum(map(_mean_absolute, _derivatives(tile, 1, 1)))


def gradient_energy(tile: Floats) -> float:
    """The mean squared Sobel gradient, also called Tenengrad."""
    return sum(map(_mean_square, _derivatives(tile, 1, 3)))


def laplacian_energy(tile: Floats) -> float:
    """The mean squared Laplacian."""
    return _mean_square(np.asarray(cv2.Laplacian(tile, cv2.CV_32F, ksize=3)))


def laplacian_variance(tile: Floats) -> float:
    """The variance of the four-neighbour Laplacian."""
    return intensity_variance(np.asarray(cv2.Laplacian(tile, cv2.CV_32F)))


def modified_laplacian(tile: Floats) -> float:
    """The mean absolute second derivative, summed over both axes so that they cannot cancel."""
    return sum(map(_mean_absolute, _derivatives(tile, 2, 3)))


def histogram_entropy(tile: Floats) -> float:
    """The entropy of the grey levels in bits, on bins that span 0 to four times the mean."""
    top = 4 * max(cv2.mean(tile)[0], _TINY)
    counts = cv2.calcHist([np.minimum(tile, 0.999 * top)], [0], None, [_ENTROPY_BINS], [0, top])
    shares = counts[counts > 0] / tile.size
    return float(-(shares * np.log2(shares)).sum())


def dct_energy_ratio(tile: Floats) -> float:
    """AC over DC energy in the DCT of 8x8 blocks, which by Parseval needs only their means."""
    rows, columns = (max(side // _DCT_BLOCK, 1) for side in tile.shape)
    blocks = tile[: rows * _DCT_BLOCK, : columns * _DCT_BLOCK]
    dc = _mean_square(np.asarray(cv2.resize(blocks, (columns, rows), interpolation=cv2.INTER_AREA)))
    return max(_mean_square(blocks) - dc, 0.0) / max(dc, _TINY)


def wavelet_energy_ratio(tile: Floats) -> float:
    """The energy of the second level's Haar details over that of its approximation."""
    rows, columns = (max(side // 4, 1) for side in tile.shape)
    blocks = tile[: rows * 4, : columns * 4]
    first = np.asarray(cv2.resize(blocks, (2 * columns, 2 * rows), interpolation=cv2.INTER_AREA))
    second = np.asarray(cv2.resize(first, (columns, rows), interpolation=cv2.INTER_AREA))
    coarse = _mean_square(second)
    return max(_mean_square(first) - coarse, 0.0) / max(coarse, _TINY)


def mean_local_ratio(tile: Floats) -> float:
    """How far pixels stray from their local mean, as a ratio taken the way that is over 1."""
    lifted = np.maximum(tile, 0) + np.float32(0.1 * max(cv2.mean(tile)[0], _TINY))
    ratio = lifted / cv2.GaussianBlur(lifted, (0, 0), _LOCAL_SIGMA_PX)
    return float(cv2.mean(np.maximum(ratio, 1 / ratio))[0]) - 1


def _standardised(view: Floats) -> Floats:
    mean, spread = (float(value[0, 0]) for value in cv2.meanStdDev(view))
    return (view - np.float32(mean)) / np.float32(max(spread, _TINY))


def _census(view: Floats) -> np.ndarray:
    """For each of eight neighbours two pixels away, whether it is brighter."""
    padded = np.pad(cv2.blur(view, (3, 3)), 2, mode="edge")
    rows, columns = view.shape
    centre = padded[2:-2, 2:-2]
    return np.array([padded[y : y + rows, x : x + columns] > centre for y, x in _NEIGHBOURS])


def census(left: Floats, right: Floats) -> float:
    """Minus the Hamming distance between the views' census transforms."""
    return -np.count_nonzero(_census(left) != _census(right)) / left.size


def rank(left: Floats, right: Floats) -> float:
    """Minus the mean difference between the views' rank transforms."""
    ranks = [_census(view).sum(axis=0, dtype=np.uint8) for view in (left, right)]
    return -float(cv2.norm(ranks[0], ranks[1], cv2.NORM_L1)) / left.size


def ncc(left: Floats, right: Floats) -> float:
    """The normalised cross-correlation of the views."""
    return float(cv2.mean(_standardised(left) * _standardised(right))[0])


def normalised_sad(left: Floats, right: Floats) -> float:
    """Minus the mean absolute difference between the standardised views."""
    return -_mean_absolute(_standardised(left) - _standardised(right))


def normalised_envelope(left: Floats, right: Floats) -> float:
    """Minus how far each standardised view lies outside the other's 2x2 local range."""
    square = np.ones((2, 2), np.uint8)
    views = [cv2.blur(_standardised(view), (2, 2)) for view in (left, right)]
    lows, highs = ([extreme(view, square) for view in views] for extreme in (cv2.erode, cv2.dilate))
    return -_mean_absolute(np.maximum(np.maximum(lows[0] - highs[1], lows[1] - highs[0]), 0))


CONTRAST_MEASURES: dict[str, ContrastMeasure] = {
    measure.__name__: measure
    for measure in (
        intensity_variance,
        total_variation,
        gradient_energy,
        laplacian_energy,
        laplacian_variance,
        modified_laplacian,
        histogram_entropy,
        dct_energy_ratio,
        wavelet_energy_ratio,
        mean_local_ratio,
    )
}
AGREEMENT_MEASURES: dict[str, AgreementMeasure] = {
    measure.__name__: measure
    for measure in (census, rank, ncc, normalised_sad, normalised_envelope)
}


def contrast_measure_named(name: str) -> ContrastMeasure:
    """A contrast measure by its function's name."""
    if (key := name.lower().replace("-", "_")) not in CONTRAST_MEASURES:
        raise InputError(f"the measure must be one of {', '.join(CONTRAST_MEASURES)}, not {name!r}")
    return CONTRAST_MEASURES[key]
