"""Middlebury's scenes under a projector, to score patterns and matchers on."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from afcore.assist.doe import CAMERA_SHAPE
from afcore.frame import DISPLAY_GAMMA, Floats
from afcore.io.pictures import read_picture
from afmodels.assist.active_stereo import ActiveStereo
from afsim.assist.formation import INDOOR, OUTDOOR, Lighting, expose
from afsim.assist.geometry import Views, view_surface
from trials.assist.sgbm import Sgbm

REACH_PX = 80
"""SGBM searches this far. A scene that comes nearer is scaled to fit."""
BEST_SGBM = {
    INDOOR: Sgbm(5, 2, 32, 63, 5, 100, blur_px=0.8, gamma=0.7, median_px=9),
    OUTDOOR: Sgbm(1, 2, 24, 15, 0, 50, blur_px=0.6, gamma=0.7, median_px=9),
}
"""Under the D435's dots on these very scenes, from `tools/benchmarks/assist_accuracy.py --tune`."""


class Trial(NamedTuple):
    """One scene at its own disparities, cropped to the view."""

    name: str
    views: Views
    scored: NDArray[np.bool_]
    """Where the truth is known and within the right camera's frame, occluded or not."""

    def pair(self, pattern: Floats, lighting: Lighting) -> Floats:
        """Its two 8-bit pictures, from 0 to 1. The noise is the same under every pattern."""
        projected = middle(pattern, (len(self.scored), self.scored.shape[1] + REACH_PX))
        pair = expose(self.views, projected, lighting, np.random.default_rng(0))
        return np.asarray(np.rint(255 * pair) / 255)

    def error_px(self, disparity: Floats) -> float:
        """The mean absolute error."""
        return float(np.abs(disparity - self.views.disparity[0])[self.scored].mean())


def middlebury_trials(data: Path) -> list[Trial]:
    """Every scene in the data folder."""
    trials = []
    for folder in sorted((data / "middlebury").iterdir()):
        photo, truth = (read_picture(folder / n, grey=True) for n in ("im0.png", "disp0GT.pfm"))
        shape = np.minimum(np.array(photo.shape) // 2 * 2, CAMERA_SHAPE).tolist()
        photo, truth = middle(photo, shape), middle(truth, shape)
        known = np.isfinite(truth) & (truth > 0)
        nearest = ndimage.distance_transform_edt(
            ~known, return_distances=False, return_indices=True
        )
        truth = truth[tuple(nearest)] * min(1, (REACH_PX - 4) / truth[known].max())
        views = view_surface((photo / np.float32(255)) ** DISPLAY_GAMMA, truth)
        trials.append(Trial(folder.name, views, known & (truth <= np.arange(shape[1]))))
    return trials


def d435_pattern(data: Path) -> Floats:
    """The RealSense D435's dots, at about their size in its own camera, all within the view."""
    dots = read_picture(data / "active-stereo" / "d435_pattern_1070.png", grey=True)[35:]
    dots = middle(dots, (CAMERA_SHAPE[0], CAMERA_SHAPE[1] + REACH_PX)).astype(np.float32)
    return np.asarray(dots / middle(dots, CAMERA_SHAPE).mean())


def middle(plane: Floats, shape: Sequence[int]) -> Floats:
    """The central part of that shape."""
    top, left = ((have - want) // 2 for have, want in zip(plane.shape, shape, strict=True))
    return plane[top : top + shape[0], left : left + shape[1]]


def mean_error_px(
    trials: Sequence[Trial], match: Callable[[Floats], Floats], pattern: Floats, lighting: Lighting
) -> float:
    """The mean over the scenes, for a function from a pair to its disparity."""
    return float(np.mean([t.error_px(match(t.pair(pattern, lighting))) for t in trials]))


def by_network(stereo: ActiveStereo, pattern: Floats | None) -> Callable[[Floats], Floats]:
    """A matcher for `mean_error_px`."""
    return lambda pair: stereo.depth(pair[0], pair[1], pattern, max_disparity=REACH_PX).disparity
