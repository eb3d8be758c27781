"""Active stereo's frame rate, beside SGBM's."""

import time
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from afmodels.assist.active_stereo import ActiveStereo, reach_for
from afsim import textures
from afsim.assist.formation import INDOOR, expose
from afsim.assist.geometry import view_surface
from trials.assist.middlebury import BEST_SGBM


def median_ms(run: Callable[[], object], repeats: int) -> tuple[float, float]:
    """On the clock, and in CPU time."""
    times = []
    for _ in range(repeats + 2):
        start = np.array([time.perf_counter(), time.process_time()])
        run()
        times.append([time.perf_counter(), time.process_time()] - start)
    wall, cpu = 1000 * np.median(times[2:], axis=0)
    return wall, cpu


def main() -> None:
    stereo = ActiveStereo()
    for shape, repeats in (((240, 320), 20), ((480, 640), 20), ((720, 1280), 3)):
        pattern, reach = stereo.pattern(shape), reach_for(shape, None)
        views = view_surface(
            0.3 * textures.dead_leaves(0, shape), 30 * textures.clouds(0, shape, 0.1)
        )
        pair = expose(views, pattern, INDOOR, np.random.default_rng(0))
        left, right = (255 * pair).astype(np.uint8)
        quickest = BEST_SGBM[INDOOR]._replace(mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY)
        runs: dict[str, Callable[[], object]] = {
            "afcore": partial(stereo.depth, left, right, pattern),
            "SGBM, most accurate": partial(BEST_SGBM[INDOOR].match, pair, reach),
            "SGBM, quickest": partial(quickest.match, pair, reach),
        }
        for name, run in runs.items():
            wall, cpu = median_ms(run, repeats)
            size = f"{shape[1]}x{shape[0]}, {reach} px"
            print(f"{size:18}{name:21}{1000 / wall:6.1f} frames a second, {cpu:.0f} ms of CPU each")


if __name__ == "__main__":
    main()
