"""The ray-traced RF 50 mm at f/4 against the Canon R6 II's captures (He et al. 2025)."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from afcore.frame import DISPLAY_GAMMA, Floats, PhaseMap, Pixels
from afcore.io.pictures import read_pair
from afcore.optics import BlurLayer
from afcore.profile import CameraProfile
from afsim.lenses import read_zmx
from afsim.lenses.export import DualPixelSensor, traced_profile
from afsim.traced_field import TracedField
from trials.fidelity.canon import GRID

Matcher = Callable[[Pixels, Pixels, tuple[int, int]], PhaseMap]

SENSOR = DualPixelSensor(pixel_pitch_um=46.9, size_mm=(36, 24))

_FOCUS_DIOPTRES = 1.0


def canon_profile(data: Path, sensor: DualPixelSensor = SENSOR) -> CameraProfile:
    """The camera, from its lens's prescription."""
    return traced_profile(replace(read_zmx(data / "lenses" / "rf50mm.zmx"), f_number=4), sensor)


def flat_disparities(
    data: Path, profile: CameraProfile, distance_mm: int, matcher: Matcher
) -> tuple[Floats, Floats]:
    """Of each tile of a flat chart: as captured, and with its f/20 picture put through the lens.

    The captures are evenly lit, so the lens's shading is left out.
    """
    folder = data / "canon-r6" / "flat" / "001" / f"{distance_mm:04}"
    real, sharp = (
        read_pair(folder / stop / "l.png", folder / stop / "r.png", grey=True)
        for stop in ("f4", "f20")
    )
    light = np.mean(np.array(sharp, np.float32) ** DISPLAY_GAMMA, axis=0)
    blur_px = (1000 / distance_mm - _FOCUS_DIOPTRES) * profile.blur_px_per_dioptre
    field = TracedField(profile, light.shape)
    layer = BlurLayer(np.pad(light, field.reach_px(blur_px), mode="reflect"), blur_px)
    right, left = field.render([layer]) ** (1 / DISPLAY_GAMMA)  # Canon names them the other way
    return matcher(*real, GRID).disparity, matcher(left, right, GRID).disparity
