"""The views' balance of brightness over the field."""

from collections.abc import Sequence

import numpy as np

from afcore.calibration.regression import as_field_map, fit_surface
from afcore.calibration.results import FieldPlot, Fit, UnsupportedError
from afcore.calibration.sweeps import Sweep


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
