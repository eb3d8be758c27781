"""Training examples through the ray-traced lens of a profile."""

from collections.abc import Sequence

import numpy as np

from afcore.frame import Floats
from afcore.optics import BlurLayer, TracedSpread, render_layers
from afcore.profile import CameraProfile

_MOST_STRAY_LIGHT = 0.12  # between the photodiodes, either way, so that units differ in gain


def through_traced_lens(
    rng: np.random.Generator,
    layers: Sequence[BlurLayer],
    shape: tuple[int, int],
    profile: CameraProfile,
) -> tuple[Floats, float, float]:
    """The views at some place in the field, their blur's scale, and their disparity per blur.

    Blur counts from that place's own focus, since the estimator takes the profile's offsets off.
    """
    spread = TracedSpread(profile, *rng.uniform(-1, 1, 2).tolist()).refocused()
    views = render_layers(layers, spread, shape)
    stray = rng.uniform(-_MOST_STRAY_LIGHT, _MOST_STRAY_LIGHT)
    views = np.maximum(views + np.float32(stray) * (views[::-1] - views), 0)
    views *= (spread.light / spread.light.mean())[:, None, None]
    return views, 1.0, max(spread.disparity_per_blur, 0.01) * (1 - 2 * stray)
