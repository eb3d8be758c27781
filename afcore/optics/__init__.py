"""Dual-pixel blur: kernels, and renderers for layered and for dense depth.

Blur is the signed diameter of the blur circle in pixels, positive for a subject nearer than the
lens's focus. Views are split along the rows; transpose for a vertical split.
"""

from afcore.optics.dense import render_dense
from afcore.optics.layered import BlurLayer, kernel_margin, render_layers
from afcore.optics.pupil import PointSpread, Pupil
from afcore.optics.spreads import point_spread
from afcore.optics.traced import TracedSpread

__all__ = [
    "BlurLayer",
    "PointSpread",
    "Pupil",
    "TracedSpread",
    "kernel_margin",
    "point_spread",
    "render_dense",
    "render_layers",
]
