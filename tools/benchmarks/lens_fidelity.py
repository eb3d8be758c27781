"""Ray-traced lenses against Zemax's reports and the Canon R6 II's captures."""

import json
import math
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.stats import theilslopes

from afcore import measure_phase
from afcore.frame import Floats
from afcore.optics import TracedSpread
from afcore.profile import CameraProfile
from afsim.lenses import read_zmx, supplied_glasses
from afsim.lenses.microlens import Microlens
from aftools.baselines.zncc import zncc_phase
from aftools.common.captures import DATA
from trials.accuracy.real import canon_pairs
from trials.fidelity.canon import DISTANCES_MM
from trials.fidelity.traced_canon import SENSOR, Matcher, canon_profile, flat_disparities

OBSOLETE_GLASSES = ("LAFN21=1.78831,47.47", "SF53=1.72830,28.69")  # from Zemax's report
MATCHERS: dict[str, Matcher] = {
    "ZNCC": partial(zncc_phase, search_px=4),
    "measure_phase": measure_phase,
}
TILE_PX = 96


def first_order() -> None:
    print("error in focal length and F-number, parts per million")
    for name, expected in json.loads((DATA / "lenses" / "expected.json").read_text()).items():
        lens = read_zmx(DATA / "lenses" / name, supplied_glasses(OBSOLETE_GLASSES))
        errors = lens.efl_mm / expected["efl_mm"] - 1, lens.f_number / expected["f_number"] - 1
        print(f"  {name:16}{1e6 * errors[0]:6.0f}{1e6 * errors[1]:6.0f}  {expected['oracle']}")


def flats(title: str, profile: CameraProfile) -> None:
    print(f"flat charts, {title}: disparity by column, then traced over real")
    for name, matcher in MATCHERS.items():
        for distance in DISTANCES_MM:
            real, traced = flat_disparities(DATA, profile, distance, matcher)
            middle, whole = traced[:, 3:5].mean() / real[:, 3:5].mean(), traced.mean() / real.mean()
            print(f"  {name} at {distance} mm, real  {_row(real.mean(axis=0))}")
            print(f"  {name} at {distance} mm, traced{_row(traced.mean(axis=0))}", end="")
            print(f"  middle {middle:.2f}, whole frame {whole:.2f}")


def scenes(profile: CameraProfile) -> None:
    """The other scenes have depth maps, but no sharp picture to render from."""
    pairs = list(canon_pairs(DATA, TILE_PX))
    truth = np.stack([pair.truth for pair in pairs])
    views = [(pair.frame.left, pair.frame.right) for pair in pairs]
    grid = (truth.shape[1], truth.shape[2])
    found = np.stack(
        [
            measure_phase(left, right, grid).disparity
            for left, right in views
            if left is not None and right is not None
        ]
    )
    half = grid[1] // 2
    real, traced = [], []
    for step in range(half):
        columns = np.s_[..., [half - 1 - step, half + step]]
        known = np.isfinite(truth[columns])
        real.append(-theilslopes(found[columns][known], truth[columns][known]).slope)
        spread = TracedSpread(profile, (step + 0.5) / half, 0.5)
        traced.append(spread.disparity_per_blur * profile.blur_px_per_dioptre)
    print(f"{len(pairs)} other scenes: px per dioptre, from the middle to the side")
    print(f"  measured        {_row(np.array(real))}\n  traced centroids{_row(np.array(traced))}")


def _row(values: Floats) -> str:
    return "".join(f"{value:7.2f}" for value in values)


def main() -> None:
    first_order()
    flats("default microlens", profile := canon_profile(DATA))
    scenes(profile)
    paper = replace(SENSOR, microlens=Microlens(spread=0), aim_mm=math.inf)
    flats("no spread and no shift", canon_profile(DATA, paper))


if __name__ == "__main__":
    main()
