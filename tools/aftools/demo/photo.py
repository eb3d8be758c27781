"""A scenario made of the user's own photograph and depth map."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from afcore.errors import InputError
from afcore.frame import Floats
from afcore.io.pictures import read_picture
from afcore.window import Window
from afsim import Scene
from aftools.demo.card import CARD
from aftools.episodes import Scenario, scenes
from aftools.episodes.pictures import read_linear

_LONGEST_SIDE_PX = 480
_LEAST_SIDE_PX = 64
_RELATIVE_DIOPTRES = (1.0, 8.0)
_NEAREST_DIOPTRES = 25.0
_SAME_ASPECT = 0.02


def photo_scenario(
    base: Scenario, photo: Path, depth: Path | None = None, unit: str | None = None
) -> Scenario:
    """`base` with its camera and light, looking at the middle of the photograph."""
    if base.scene not in (scenes.plain, CARD.scene):
        raise InputError(f"the scenario {base.name} has a scene of its own, so it takes no --photo")
    picture = read_linear(photo)
    shrink = min(1, _LONGEST_SIDE_PX / max(picture.shape))
    rows, columns = (round(n * shrink) for n in picture.shape)
    if min(rows, columns) < _LEAST_SIDE_PX:
        size = f"{picture.shape[1]}x{picture.shape[0]}"
        raise InputError(f"{photo} is {size}, which is too small or too narrow to focus on")
    small = np.asarray(cv2.resize(picture, (columns, rows), interpolation=cv2.INTER_AREA))
    base = replace(base, title=photo.name, shape=(rows, columns), window=Window.centre(), start=1.0)
    if depth is None:
        return replace(base, scene=lambda rng, *_: Scene.flat(small, rng.uniform(4, 9)))

    dioptres, unit = _read_dioptres(depth, unit)
    if abs(np.log(np.divide(*dioptres.shape) * columns / rows)) > _SAME_ASPECT:
        raise InputError(f"{depth} and {photo} are not of the same proportions")
    dioptres = np.asarray(cv2.resize(dioptres, (columns, rows), interpolation=cv2.INTER_NEAREST))
    scene = Scene.from_depth(small, dioptres, layers=None)
    title = f"{photo.name} with depth ({unit})"
    return replace(base, title=title, scene=lambda *_: scene, true_distances=unit != "relative")


def _read_dioptres(path: Path, unit: str | None) -> tuple[Floats, str]:
    """A depth map in dioptres, NaN where it is unknown, and the unit that it was read in."""
    stored = read_picture(path, grey=True)
    unit = unit or {"uint8": "relative", "uint16": "mm"}.get(stored.dtype.name, "m")
    known = np.isfinite(stored) & (stored > 0)
    if not known.any():
        raise InputError(f"{path} has no known depth: every value is 0 or not finite")
    values = np.where(known, stored, np.nan).astype(np.float32)
    if unit == "relative":
        spread = np.interp(values, (np.nanmin(values), np.nanmax(values)), _RELATIVE_DIOPTRES)
        return spread.astype(np.float32), unit
    if unit not in ("m", "mm"):
        raise InputError(f"--depth-unit must be m, mm or relative, not {unit!r}")
    dioptres = (1000 if unit == "mm" else 1) / values
    if (middle := float(np.nanmedian(dioptres))) > _NEAREST_DIOPTRES:
        raise InputError(f"in {unit}, {path} is {1000 / middle:.1f} mm away; set --depth-unit")
    return np.minimum(dioptres, _NEAREST_DIOPTRES), unit
