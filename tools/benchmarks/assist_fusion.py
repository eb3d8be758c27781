"""Stereo, dual-pixel depth and their fusion, on edges that lie along one baseline."""

import numpy as np

from afmodels.assist.active_stereo import ActiveStereo
from trials.assist.dual_pixel import draw_panels, fusion_errors

SEEDS = range(200, 220)


def main() -> None:
    stereo = ActiveStereo()
    scenes = [fusion_errors(stereo, draw_panels(seed)) for seed in SEEDS]
    print(f"Simulated: mean error in px of stereo disparity, over {len(scenes)} scenes")
    print(f"{'':12}{'level edges':>14}{'clutter':>14}{'upright edges':>14}{'all':>14}")
    for method in scenes[0]:
        errors = np.mean([scene[method] for scene in scenes], axis=0)
        print(f"{method:12}" + "".join(f"{error:14.2f}" for error in (*errors, errors.mean())))


if __name__ == "__main__":
    main()
