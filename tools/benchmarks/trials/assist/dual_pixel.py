"""Stereo, a dual-pixel pair split across its baseline, and both together."""

from typing import NamedTuple

import numpy as np

from afcore.frame import Floats
from afcore.imaging.disparity import depth
from afcore.imaging.pair import DualPixelPair
from afcore.optics import BlurLayer, Pupil, render_layers
from afmodels.assist.active_stereo import ActiveStereo
from afmodels.assist.dual_pixel import fit_prior
from afsim import textures
from afsim.assist.formation import Lighting, expose
from afsim.assist.geometry import view_surface

SUNLIGHT = Lighting(ambient=1.0, laser=0.0, noise=0.01)
"""Where a pattern shows, no edge is without texture across it; fusion is for where it does not."""

_PANEL_PX = 96
_FOCUS_PX, _BLUR_PER_DISPARITY = 24.0, 0.6


class Panels(NamedTuple):
    """Shelves, railings and clutter, each at its own depth."""

    pair: Floats
    dual_pixel: Floats
    """Top and bottom views."""
    disparity: Floats


def draw_panels(seed: int) -> Panels:
    """Three rows of panels, the first of which has edges only along the stereo baseline."""
    rng = np.random.default_rng(seed)
    shape = (_PANEL_PX, 4 * _PANEL_PX)
    rows = [
        textures.bands(rng, shape),
        textures.dead_leaves(rng, shape),
        textures.bands(rng, shape[::-1]).T,
    ]
    reflectance = 0.4 * np.vstack(rows)
    depths = rng.uniform(10, 38, (3, 4))
    depths[0] = depths[0, 0]
    disparity = np.kron(depths, np.ones((_PANEL_PX,) * 2)).astype(np.float32)
    pair = expose(view_surface(reflectance, disparity), np.zeros_like(disparity), SUNLIGHT, rng)
    blur = (disparity - _FOCUS_PX) * _BLUR_PER_DISPARITY
    views = render_layers([BlurLayer(reflectance.T, blur.T)], Pupil()).transpose(0, 2, 1)
    views += rng.normal(0, SUNLIGHT.noise / 2, views.shape)
    return Panels(pair, views, disparity)


def fusion_errors(stereo: ActiveStereo, panels: Panels) -> dict[str, Floats]:
    """Each method's mean error on each row of panels, in pixels of stereo disparity.

    Dual-pixel depth alone is given the affine map that fits the truth best.
    """
    (left, right), (top, bottom), truth = panels
    alone, theirs = stereo.depth(left, right), depth(DualPixelPair(top, bottom, split="vertical"))
    fused = stereo.depth(left, right, dual_pixel=fit_prior(theirs, alone))
    line = np.polyfit(theirs.disparity.ravel(), truth.ravel(), 1, w=theirs.confidence.ravel())
    found = {
        "stereo": alone.disparity,
        "dual pixel": np.polyval(line, theirs.disparity),
        "fused": fused.disparity,
    }
    in_both = np.s_[:, int(truth.max()) :]
    return {name: np.abs(d - truth)[in_both].reshape(3, -1).mean(1) for name, d in found.items()}
