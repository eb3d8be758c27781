"""The pupil model against the Pixel 4's measured kernels (Xin et al. 2021)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.optimize import least_squares

from afcore.frame import Floats
from afcore.optics import Pupil

Bounds = tuple[Sequence[float], Sequence[float]]

_GRID = (6, 8)
_ASPECT = 1008 / 1344


@dataclass(frozen=True)
class KernelMatch:
    """Means over the pairs of kernels that were compared."""

    overlap: float
    """The share of the light that model and measurement put in the same pixels."""
    disparity_error_px: float
    """The error in the distance between the left and right centroids."""
    parameters: tuple[float, ...]


def read_kernels(data: Path) -> Floats:
    """Shape (48, 2, 61, 61): left and right on a 6x8 grid, each pair centred."""
    folder = data / "pixel4" / "calibration"
    views = [np.load(folder / f"blur_kernels_{side}.npy") for side in ("left", "right")]
    return np.stack([_centred(pair, 0) for pair in np.stack(views, axis=1)])


def fit_each(measured: Floats) -> KernelMatch:
    """A pupil of its own for each pair: how far the model can go."""
    fits = [_fit_one(pair, place) for place, pair in enumerate(measured)]
    return _match(np.stack(fits), measured, ())


def fit_field(measured: Floats) -> KernelMatch:
    """The simulator's one field model, fitted on every other pair and scored on the rest.

    The parameters are blur, smoothing, softness, dip, split drift and cat's eye.
    """

    def model(values: Sequence[float], place: int) -> Floats:
        blur_px, smoothing_px, softness, dip, drift, cats_eye = values
        pupil = Pupil(softness=softness, dip=dip).at(*_position(place), _ASPECT, drift, cats_eye)
        return _rendered(pupil, blur_px, smoothing_px, measured.shape[-1])

    bounds = ([5, 0, 0.01, -1, -2, 0], [50, 4, 9, 1, 2, 1])
    return _held_out(model, [22, 1, 0.8, 0.2, -1, 0.1], bounds, measured)


def fit_half_discs(measured: Floats) -> KernelMatch:
    """The textbook hard split, fitted and scored the same way, for comparison."""

    def model(values: Sequence[float], place: int) -> Floats:
        return _rendered(Pupil(softness=0.001), values[0], values[1], measured.shape[-1])

    return _held_out(model, [22, 1], ([5, 0], [50, 9]), measured)


def _held_out(
    model: Callable[[Sequence[float], int], Floats],
    start: list[float],
    bounds: Bounds,
    measured: Floats,
) -> KernelMatch:
    chequer = np.indices(_GRID).sum(axis=0).ravel() % 2
    fitted, scored = (np.flatnonzero(chequer == n).tolist() for n in (0, 1))
    best = _best(
        lambda v: np.stack([model(v, n) for n in fitted]) - measured[fitted], start, bounds
    )
    return _match(np.stack([model(best, n) for n in scored]), measured[scored], tuple(best))


def _fit_one(pair: Floats, place: int) -> Floats:
    def model(values: Sequence[float]) -> Floats:
        blur_px, smoothing_px, softness, dip, split_at, clip_x, clip_y = values
        pupil = Pupil(softness=softness, dip=dip, split_at=split_at, clipped_by=(clip_x, clip_y))
        return _rendered(pupil, blur_px, smoothing_px, pair.shape[-1])

    x, y = _position(place)
    bounds = ([5, 0, 0.01, -1, -2, -1, -1], [50, 4, 9, 1, 2, 1, 1])
    return model(_best(lambda v: model(v) - pair, [24, 1, 0.8, 0.2, -x, x / 4, y / 4], bounds))


def _best(
    errors: Callable[[Sequence[float]], Floats],
    start: list[float],
    bounds: Bounds,
) -> list[float]:
    fit = least_squares(
        lambda v: 1e3 * errors(v).ravel(), start, bounds=bounds, diff_step=1e-3, ftol=1e-3
    )
    return [float(value) for value in fit.x]


def _position(place: int) -> tuple[float, float]:
    row, column = divmod(place, _GRID[1])
    return (2 * column + 1) / _GRID[1] - 1, (2 * row + 1) / _GRID[0] - 1


def _rendered(pupil: Pupil, blur_px: float, smoothing_px: float, size: int) -> Floats:
    """Measured kernels come smoothed and off centre, so the model's are treated alike."""
    pair = pupil.kernels(blur_px)
    pad = (size - pair.shape[-1]) // 2
    return _centred(np.pad(pair, [(0, 0), (pad, pad), (pad, pad)]), smoothing_px)


def _centred(pair: Floats, smoothing_px: float) -> Floats:
    size = pair.shape[-1]
    shift = size // 2 - np.array(ndimage.center_of_mass(pair.sum(axis=0)))
    spectrum = ndimage.fourier_shift(np.fft.rfft2(pair.astype(float)), (0, *shift), size)
    spectrum = ndimage.fourier_gaussian(spectrum, (0, smoothing_px, smoothing_px), size)
    return np.fft.irfft2(spectrum, (size, size))


def _match(modelled: Floats, measured: Floats, parameters: tuple[float, ...]) -> KernelMatch:
    surplus = (modelled - measured).sum(axis=2) @ np.arange(measured.shape[-1])
    overlap = np.minimum(modelled, measured).sum(axis=(2, 3)).mean()
    return KernelMatch(float(overlap), float(np.abs(np.diff(surplus)).mean()), parameters)
