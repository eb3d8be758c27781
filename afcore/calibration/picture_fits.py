"""What sweeps show of the picture itself: the views' balance, and breathing."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from afcore.calibration.lens_fits import LensScale
from afcore.calibration.regression import as_field_map, fit_surface, solve
from afcore.calibration.results import FieldPlot, Fit, Plot, Series, UnsupportedError
from afcore.calibration.sweeps import Sweep
from afcore.frame import Pixels

_PAIRS_PER_SWEEP = 5
_SMOOTHING_PX = 2.5
_MARGIN = 0.06  # of each side, where blur reaches out of the frame
_LEAST_MATCH = 0.9
_MOST_SCALE_ERROR = 0.01  # over the range that was swept
_REGISTRATION_ERROR = 0.04  # of the result: unequal blur and shading bias every pair alike
_ECC_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-6)


def fit_flat_field(sweeps: Sequence[Sweep]) -> Fit:
    """Both views see the same scene, so any scene gives their ratio."""
    maps = [s.balance for sweep in sweeps for s in sweep.samples if s.balance is not None]
    if not maps:
        raise UnsupportedError("it needs left and right views")
    seen = np.isfinite(maps).any(axis=0)
    ratios = np.full(seen.shape, np.nan)
    ratios[seen] = np.nanmedian(np.array(maps)[:, seen], axis=0)
    surface = fit_surface(ratios, np.ones_like(ratios))
    return Fit(
        {"flat_field": surface.centre},
        (FieldPlot("left / right, measured", ratios), FieldPlot("fit", surface.values)),
        also={"flat_field": as_field_map(surface.values)},
    )


def fit_breathing(sweeps: Sequence[Sweep], scale: LensScale) -> Fit:
    """Register frames from either side of focus, which are blurred about alike."""
    moves, growths = [], []
    for sweep in (sweep for sweep in sweeps if sweep.lens_moves):
        dioptres = scale.dioptres(sweep.lens_positions(scale.hysteresis))
        order = np.unique(sweep.positions, return_index=True)[1]
        count = min(_PAIRS_PER_SWEEP, len(order) // 2)
        # Narrow pairs come first: each wider one starts from what they found.
        guess = 0.0
        for rank in np.linspace(len(order) // 2 - 1, 0, count).round().astype(int):
            far, near = int(order[rank]), int(order[-1 - rank])
            move = dioptres[near] - dioptres[far]
            growth = _growth(
                sweep.samples[far].thumbnail, sweep.samples[near].thumbnail, guess * move
            )
            if growth is not None:
                moves.append(move)
                growths.append(growth)
                guess = growth / move
    if len(moves) < 2:
        raise UnsupportedError("it needs pictures that match at four or more lens positions")
    breathing = solve(np.array(moves)[:, None], np.array(growths)).estimate(0)
    if breathing.sigma * max(moves) > _MOST_SCALE_ERROR:
        raise UnsupportedError("the picture's size changed by more than the lens explains")
    ends = np.array([0, max(moves)])
    series = (
        Series("measured", moves, np.multiply(growths, 100)),
        Series("fit", ends, 100 * breathing.value * ends, "-"),
    )
    plot = Plot("lens move (dioptres)", "growth of the picture (%)", series)
    sigma = math.hypot(breathing.sigma, _REGISTRATION_ERROR * breathing.value)
    return Fit({"breathing_per_dioptre": breathing._replace(sigma=sigma)}, (plot,))


def _growth(first: Pixels | None, second: Pixels | None, guess: float) -> float | None:
    """The logarithm of how much larger the second picture is, if they match."""
    if first is None or second is None:
        return None
    template, other = (
        cv2.GaussianBlur(each.astype(np.float32), (0, 0), _SMOOTHING_PX) for each in (first, second)
    )
    size = np.array(first.shape[::-1])
    x, y = corner = np.ceil(size * _MARGIN).astype(int)
    zoom = math.exp(guess)
    warp = np.column_stack([zoom * np.eye(2), zoom * corner + (1 - zoom) * (size - 1) / 2])
    try:
        match, found = cv2.findTransformECC(
            template[y:-y, x:-x].copy(),
            other,
            warp.astype(np.float32),
            cv2.MOTION_AFFINE,
            _ECC_STOP,
        )
    except cv2.error:
        return None
    area = float(np.linalg.det(np.asarray(found, float)[:, :2]))
    return math.log(area) / 2 if match > _LEAST_MATCH and area > 0 else None
