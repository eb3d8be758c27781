"""Calibrate on the Canon R6 II's two flat charts, and score that on its other scenes.

The captures are by He, Zhao, Xu, Quan and Zeng (2025). Set AFCORE_DATA to the folder above them.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from afcore import AnccDefocus, CameraProfile, Frame
from afcore.calibration import calibrate, read_evidence
from afcore.frame import Floats
from afcore.io.pair_sets import find_pair_scenes
from afcore.io.pictures import read_pair
from aftools.common.captures import DATA

OPTICS = CameraProfile(focal_length_mm=50, f_number=4, pixel_pitch_um=46.9)
FOCUS_DIOPTRES = 1.0
GRID = (8, 12)
LEVEL_DIOPTRES = 0.1  # a tile counts if its depth is mostly known, and spreads less than this


def true_defocus(scene: Path) -> Floats:
    """For each tile, and NaN where it has no single depth."""
    dioptres = find_pair_scenes(scene)[0].read_depth((GRID[0] * 64, GRID[1] * 64), 0)
    truth = np.full(GRID, np.nan)
    for row, column in np.ndindex(GRID):
        tile = dioptres[row * 64 : row * 64 + 64, column * 64 : column * 64 + 64]
        if np.isfinite(tile).mean() > 0.8:
            low, median, high = np.nanpercentile(tile, [10, 50, 90])
            truth[row, column] = median - FOCUS_DIOPTRES if high - low < LEVEL_DIOPTRES else np.nan
    return truth


def errors(scene: Path, profiles: list[CameraProfile]) -> Floats:
    """[profile, tile], over the tiles that have one depth and a measured disparity."""
    left, right = read_pair(scene / "l.png", scene / "r.png", grey=True)
    frame, truth = Frame(0, 0, FOCUS_DIOPTRES, left, right), true_defocus(scene)
    found = [AnccDefocus(profile).estimate(frame, GRID) for profile in profiles]
    scored = np.isfinite(truth + found[0].sigma)
    return np.abs([(each.defocus - truth)[scored] for each in found])


def main() -> None:
    """Print the median error, and the share within 0.1 dioptre, for each set of scenes."""
    canon = DATA / "canon-r6"
    if not canon.is_dir():
        sys.exit(f"there are no captures at {canon}: set AFCORE_DATA")
    evidence = read_evidence([canon / "flat"], OPTICS, lens_position=FOCUS_DIOPTRES)
    full = calibrate(evidence, OPTICS).profile
    profiles = [replace(OPTICS, disparity_per_dioptre=full.disparity_per_dioptre), full]
    print(f"gain {full.disparity_per_dioptre} px/D; unmeasured: {', '.join(full.unmeasured)}")
    print(f"{'scenes':<14} tiles   the middle's gain alone   calibrated")
    sets = {
        name: np.hstack([errors(scene, profiles) for scene in sorted((canon / name).iterdir())])
        for name in ("box", "casual/iphone", "casual/orbbec")
    }
    for name, found in (sets | {"all": np.hstack(list(sets.values()))}).items():
        cells = (f"{np.median(each):.3f} D, {np.mean(each < 0.1):4.0%}" for each in found)
        print(f"{name:<14} {found.shape[1]:5}   " + (" " * 13).join(cells))


if __name__ == "__main__":
    main()
