"""How near a restored picture is to the truth, in decibels."""

import cv2
import numpy as np

from afcore.errors import InputError
from afcore.frame import Floats
from afcore.imaging.planes import Pixels
from afcore.io.pictures import to_grey

TILE_PX = 96
MOST_SHIFT_PX = 4
_LEAST_ERROR = 1e-10  # 100 dB


def deblur_score(result: Pixels, truth: Pixels, origin: tuple[int, int] = (0, 0)) -> float:
    """PSNR over the `tile_errors`, against the truth's brightest value."""
    return _decibels(tile_errors(result, truth, origin).mean())


def tile_errors(result: Pixels, truth: Pixels, origin: tuple[int, int] = (0, 0)) -> Floats:
    """The mean squared error of each 96 px tile, after its best whole shift, gain and offset.

    An all-in-focus truth is merged from other exposures, and each depth sits a little off in it.
    `origin` is the row and column of `result` at which the truth starts.
    """
    truth, result = (to_grey(picture).astype(np.float32) for picture in (truth, result))
    if min(truth.shape) < TILE_PX or any(np.add(origin, truth.shape) > result.shape):
        raise InputError(f"the truth must lie in the result, and be at least {TILE_PX} px a side")
    truth /= max(float(truth.max()), 1e-30)
    result = np.pad(result / max(float(result.max()), 1e-30), MOST_SHIFT_PX, "reflect")
    result = result[origin[0] :, origin[1] :]
    reach = TILE_PX + 2 * MOST_SHIFT_PX
    errors = np.empty([side // TILE_PX for side in truth.shape])
    for row, column in np.ndindex(errors.shape):
        y, x = row * TILE_PX, column * TILE_PX
        wanted, found = (
            truth[y : y + TILE_PX, x : x + TILE_PX],
            result[y : y + reach, x : x + reach],
        )
        match = cv2.matchTemplate(
            found - found.mean(), wanted - wanted.mean(), cv2.TM_CCOEFF_NORMED
        )
        errors[row, column] = wanted.var() * (1 - np.clip(match.max(), 0, 1) ** 2)
    return errors


def psnr(result: Pixels, truth: Pixels) -> float:
    """Plain PSNR after the best gain and offset, against the truth's brightest value.

    A reflection's mean brightness cannot be told from the scene's, so neither is scored.
    """
    wanted, found = (np.ravel(picture).astype(float) for picture in (truth, result))
    unexplained = 1 - np.corrcoef(wanted, found)[0, 1] ** 2
    return _decibels(wanted.var() * unexplained / wanted.max() ** 2)


def _decibels(error: float) -> float:
    return float(-10 * np.log10(max(error, _LEAST_ERROR)))
