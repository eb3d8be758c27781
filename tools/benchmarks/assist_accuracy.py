"""Active stereo's error on rendered Middlebury scenes, beside SGBM and its own ablations."""

import argparse
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from afcore.assist.doe import CAMERA_SHAPE
from afcore.frame import Floats
from afcore.io.pictures import read_pair, write_picture
from afmodels.assist.active_stereo import ActiveStereo
from afsim.assist.formation import INDOOR, OUTDOOR, Lighting
from aftools.assist.depth import preview
from aftools.common.captures import DATA
from trials.assist.middlebury import (
    BEST_SGBM,
    REACH_PX,
    Trial,
    by_network,
    d435_pattern,
    mean_error_px,
    middle,
    middlebury_trials,
)
from trials.assist.sgbm import Sgbm

Row = tuple[Callable[[Floats], Floats], Floats]
"""A matcher, and the pattern that it works under."""
BLACK_REFLECTANCE, EDGE_PX = 0.015, 3
SGBM_CHOICES: dict[str, Sequence[Any]] = {
    "block_px": (1, 3, 5, 7, 9),
    "blur_px": (0.0, 0.6, 0.8, 1.1, 1.5),
    "small_penalty": (1, 2, 4, 8, 16, 32),
    "large_penalty": (16, 24, 32, 48, 64, 96, 128, 192),
    "gamma": (0.5, 0.7, 1.0),
    "gradient_cap": (15, 31, 63),
    "uniqueness": (0, 2, 5, 10, 15),
    "speckle_px": (25, 50, 100, 200, 400, 800),
    "median_px": (0, 5, 9),
    "mode": (cv2.STEREO_SGBM_MODE_HH, cv2.STEREO_SGBM_MODE_SGBM_3WAY),
}


def tuned(trials: Sequence[Trial], dots: Floats, lighting: Lighting) -> Sgbm:
    """Step one setting at a time, until no step helps."""

    @cache
    def error(sgbm: Sgbm) -> float:
        return mean_error_px(trials, partial(sgbm.dense, reach_px=REACH_PX), dots, lighting)

    best, before = BEST_SGBM[lighting], None
    while best != before:
        before = best
        for name, values in SGBM_CHOICES.items():
            at = values.index(getattr(best, name))
            nearby = (best._replace(**{name: value}) for value in values[max(at - 1, 0) : at + 2])
            best = min(nearby, key=error)
        print(f"{error(best):.3f} px: {best}", flush=True)
    return best


def ablations(folder: Path, dots: Floats, steps: int) -> dict[str, Row]:
    """Three networks trained with equal effort, or read from `folder` if they are there."""
    from afmodels.assist.training.optics import PATTERN_SHAPE
    from aftools.assist.training import TrainingJob

    folder.mkdir(exist_ok=True)
    write_picture(folder / "d435.tif", middle(dots, PATTERN_SHAPE))
    rows = {}
    for title, fixed, trinocular in (
        ("learned DOE, trinocular", None, True),
        ("D435 dots, trinocular", str(folder / "d435.tif"), True),
        ("learned DOE, two views", None, False),
    ):
        path = folder / f"{'d435' if fixed else 'learned'}-{2 + trinocular}-views-{steps}.onnx"
        if not path.exists():
            TrainingJob(path, pattern=fixed, steps=steps).learn("general", 0.02, trinocular)
        stereo = ActiveStereo(path)
        pattern = dots if fixed else stereo.pattern(CAMERA_SHAPE)
        matcher = by_network(stereo, pattern if trinocular else None)
        rows[f"{steps} steps: {title}"] = matcher, pattern
    return rows


def error_sources(stereo: ActiveStereo, trials: Sequence[Trial], lighting: Lighting) -> str:
    """Where the mean error arises, and what is left of it with a tenth of the noise."""
    pattern = stereo.pattern(CAMERA_SHAPE)
    match, parts = by_network(stereo, pattern), []
    for trial in trials:
        truth, window = trial.views.disparity[0], np.ones((9, 9), np.uint8)
        error = np.abs(match(trial.pair(pattern, lighting)) - truth)
        black = cv2.blur(trial.views.reflectance[0], (3, 3)) < BLACK_REFLECTANCE
        edge = ~black & (cv2.morphologyEx(truth, cv2.MORPH_GRADIENT, window) > EDGE_PX)
        parts.append([(error * at)[trial.scored].mean() for at in (black, edge, ~black & ~edge)])
    quiet = mean_error_px(trials, match, pattern, lighting._replace(noise=lighting.noise / 10))
    on_black, at_edges, elsewhere = np.mean(parts, axis=0)
    return (
        f"{on_black:.2f} px on black, {at_edges:.2f} at edges and {elsewhere:.2f} elsewhere; "
        f"{quiet:.2f} in all with a tenth of the noise"
    )


def real_pair(stereo: ActiveStereo, picture: Path | None) -> None:
    """The D435's own pair has no truth, so compare the two matchers."""
    left, right = read_pair(*(DATA / "active-stereo" / f"{n}1.png" for n in ("left", "right")))
    ours = stereo.depth(left, right)
    theirs = Sgbm().match(np.stack([left, right]) / np.float32(255), REACH_PX)
    matched = np.isfinite(theirs)
    apart = np.abs(ours.disparity - theirs)[ours.valid & matched]
    print(
        f"Real D435 pair: {ours.valid.mean():.1%} valid (SGBM {matched.mean():.1%}); where both "
        f"are, {np.mean(apart < 1):.1%} agree within 1 px, median {np.median(apart):.2f} px"
    )
    if picture:
        maps = [
            preview(d, v, (15, 65)) for d, v in ((ours.disparity, ours.valid), (theirs, matched))
        ]
        write_picture(picture, np.vstack(maps))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--tune", action="store_true", help="search SGBM's settings again (minutes)")
    add("--ablations", type=Path, metavar="FOLDER", help="their models; training takes 10 minutes")
    add("--steps", type=int, default=2500, help="for each of the ablations")
    add("--picture", type=Path, help="save the real pair's disparity, above SGBM's")
    options = parser.parse_args()
    trials, dots, stereo = middlebury_trials(DATA), d435_pattern(DATA), ActiveStereo()
    learned = stereo.pattern(CAMERA_SHAPE)
    rows: dict[str, Row] = {
        "learned DOE, trinocular (shipped)": (by_network(stereo, learned), learned),
        "  the same, not told the pattern": (by_network(stereo, None), learned),
    }
    if options.ablations:
        rows |= ablations(options.ablations, dots, options.steps)
    print(f"Simulated: mean absolute error in px on {', '.join(t.name for t in trials)}")
    for title, lighting in (("indoors", INDOOR), ("outdoors", OUTDOOR)):
        sgbm = tuned(trials, dots, lighting) if options.tune else BEST_SGBM[lighting]
        peer = {"D435 dots, SGBM": (partial(sgbm.dense, reach_px=REACH_PX), dots)}
        errors = {
            name: [mean_error_px([trial], match, pattern, lighting) for trial in trials]
            for name, (match, pattern) in (peer | rows).items()
        }
        for name, each in errors.items():
            ratio = np.mean(each) / np.mean(errors["D435 dots, SGBM"])
            scenes = " ".join(f"{error:.2f}" for error in each)
            print(f"{title:9}{name:38}{np.mean(each):.3f} ({ratio:.2f} of SGBM's)  {scenes}")
        print(f"{title:9}{error_sources(stereo, trials, lighting)}")
        valid, misses, sigmas = [], [], []
        for trial in trials:
            left, right = trial.pair(learned, lighting)
            found = stereo.depth(left, right, learned)
            valid.append(found.valid[trial.scored])
            misses.append(np.abs(found.disparity - trial.views.disparity[0])[trial.scored])
            sigmas.append(found.sigma[trial.scored])
        kept, miss, sigma = np.concatenate(valid), np.concatenate(misses), np.concatenate(sigmas)
        print(
            f"{title:9}{kept.mean():.1%} valid, with a mean error of {miss[kept].mean():.2f} px "
            f"and {np.mean(miss[kept] < 2 * sigma[kept]):.1%} within two sigma"
        )
    real_pair(stereo, options.picture)


if __name__ == "__main__":
    main()
