"""Depth on the real pairs: both methods beside OpenCV's DIS flow, and the Canon in true dioptres.

The captures are by Xin et al. (2021), Garg et al. (2019) and He et al. (2025). Set AFCORE_DATA to
the folder above them.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from afcore.calibration import calibrate, read_evidence
from afcore.imaging import DualPixelPair, depth
from afcore.imaging.planes import Plane
from afcore.io.pair_sets import find_pair_scenes
from afmodels import PairNetwork
from aftools.common.captures import DATA
from aftools.evaluation.depth_scores import depth_scores
from aftools.evaluation.pair_scoring import Trial
from trials.accuracy.real import CANON

CANON_FOCUS_DIOPTRES = 1.0


def dis_flow(pair: DualPixelPair) -> Plane:
    """The peer, at its finest preset, on the same balanced views."""
    views = pair.grey()
    left, right = np.split(pair.displayed(np.vstack(views)), 2)
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    return pair.turned(np.ascontiguousarray(flow.calc(left, right, None)[..., 0]))  # type: ignore[call-overload]


def relative() -> None:
    network = PairNetwork()
    methods: dict[str, Callable[[DualPixelPair], Plane]] = {
        "kernels": lambda pair: depth(pair).disparity,
        "network": lambda pair: depth(pair, network).disparity,
        "DIS flow": dis_flow,
    }
    sets = {n: find_pair_scenes(DATA / n) for n in ("pixel4", "pixel-vertical", "canon-r6")}
    sets["pixel4, no flat"] = [replace(scene, flat=None) for scene in sets["pixel4"]]
    print("AIWE1, AIWE2 and 1 - |Spearman|")
    for name, scenes in sets.items():
        scores: dict[str, list[tuple[float, ...]]] = {method: [] for method in methods}
        for scene in scenes:
            pair = Trial().read(scene)
            found = {method: run(pair) for method, run in methods.items()}
            truth = scene.read_depth(found["kernels"].shape, Trial.least_confidence)
            for method, disparity in found.items():
                scores[method].append(depth_scores(disparity, truth))
        for method, rows in scores.items():
            print(f"{name:16} {method:9}", *(f"{x:.3f}" for x in np.mean(rows, axis=0)), flush=True)


def absolute() -> None:
    """Nothing is fitted to the scenes: the calibration sees only the two flat charts."""
    canon = DATA / "canon-r6"
    charts = read_evidence([canon / "flat"], CANON, lens_position=CANON_FOCUS_DIOPTRES)
    profiles = {"nominal": CANON, "calibrated": calibrate(charts, CANON).profile}
    errors: dict[str, list[tuple[Any, ...]]] = {name: [] for name in profiles}
    for scene in find_pair_scenes(canon):
        pair = Trial().read(scene)
        truth = scene.read_depth(pair.shape, 0)
        for name, profile in profiles.items():
            pair.profile = profile
            found = depth(pair).dioptres(CANON_FOCUS_DIOPTRES)
            error = np.abs(found - truth)
            errors[name].append(
                (np.nanmean(error), np.nanmedian(error), *depth_scores(found, truth))
            )
    print("Canon in dioptres: mean and median error with no fit, then the three scores")
    for name, rows in errors.items():
        print(f"{name:11}", *(f"{x:.3f}" for x in np.mean(rows, axis=0)))


if __name__ == "__main__":
    relative()
    absolute()
