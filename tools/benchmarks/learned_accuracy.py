"""Single-frame error of the network beside ZNCC and ANCC, on data left out of training.

It needs the real captures in AFCORE_DATA.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from afcore import AnccDefocus, Estimator
from afcore.frame import Floats
from afcore.profile import CameraProfile
from afmodels import MobileNetDefocus
from aftools.common.captures import DATA
from aftools.episodes import Pictures
from trials.accuracy import real, rendered


def estimators(profile: CameraProfile, model: str | None) -> dict[str, Estimator]:
    """The estimators to compare, by name."""
    return {
        "ancc": AnccDefocus(profile),
        "mobilenet": MobileNetDefocus(profile, model),
        "mobilenet, gain uncertain": MobileNetDefocus(
            replace(profile, gain_uncertainty=0.2), model
        ),
        "mobilenet, no optics": MobileNetDefocus(replace(profile, f_number=None), model),
    }


def show(name: str, errors: Floats, baseline: Floats, sigma: Floats | None = None) -> None:
    """One line."""
    line = f"  {name:24} mean {errors.mean():.3f} ({errors.mean() / baseline.mean():.2f})"
    line += f"  median {np.median(errors):.3f}  rms {np.sqrt(np.mean(errors**2)):.3f}"
    if sigma is not None:
        known = np.isfinite(sigma)
        covered = np.mean(errors[known] <= 2 * sigma[known])
        line += f"  answered {known.mean():.0%}, of which {covered:.1%} within 2 sigma"
    print(line, flush=True)


def on_rendered(data: Path, count: int, model: str | None) -> None:
    """Errors in dioptres, and as a share of ZNCC's."""
    pictures = Pictures.in_folder(data / "middlebury")
    lenses = {"Pixel 4": rendered.pixel_4_lens(data), "simulator's": rendered.simulated_lens()}
    lenses["uncalibrated units'"] = rendered.uncalibrated_lens()
    lenses["uncalibrated Butterworth"] = rendered.butterworth_lens()
    for lens, (profile, kernels) in lenses.items():
        for electrons in (1000, 5):
            print(f"Simulated: Middlebury, {lens} kernels, {electrons} electrons, {count} patches")
            frames, truths = zip(
                *rendered.patches(pictures, kernels, electrons, count), strict=True
            )
            truth = np.array(truths)
            baseline = rendered.zncc_errors(list(frames), truth)
            show("zncc", baseline, baseline)
            smoothed = (rendered.zncc_errors(list(frames), truth, px) for px in (1, 2, 4))
            show("zncc, best smoothing", min(smoothed, key=np.sum), baseline)
            for name, estimator in estimators(profile, model).items():
                defocus, sigma = np.array([estimator.estimate(f, (1, 1)).whole for f in frames]).T
                show(name, np.abs(defocus - truth), baseline, sigma)


def on_real(data: Path, model: str | None) -> None:
    """Errors of tiles, and as a share of ANCC's."""
    cameras = {
        "Canon": (real.CANON, real.canon_pairs),
        "Pixel 4": (real.PIXEL_4, real.pixel_4_pairs),
    }
    for camera, (profile, read) in cameras.items():
        for tile_px in (128, 64):
            pairs = list(read(data, tile_px))
            known = [np.isfinite(pair.truth) for pair in pairs]
            truth = [pair.truth[use] for pair, use in zip(pairs, known, strict=True)]
            fitted, absolute = {}, {}
            for name, estimator in estimators(profile, model).items():
                maps = [estimator.estimate(pair.frame, pair.truth.shape[:2]) for pair in pairs]
                found = [one.defocus[use] for one, use in zip(maps, known, strict=True)]
                sigma = [one.sigma[use] for one, use in zip(maps, known, strict=True)]
                fitted[name] = np.concatenate(list(map(rendered.errors_after_line, found, truth)))
                absolute[name] = np.abs(np.concatenate(found) - np.concatenate(truth)), sigma
            print(f"Real: {camera}, {tile_px} px tiles, after the best line for each picture")
            for name, errors in fitted.items():
                show(name, errors, fitted["ancc"])
            if profile is real.CANON:
                print("  and in dioptres, by the nominal profile")
                for name, (errors, sigma) in absolute.items():
                    show(name, errors, absolute["ancc"][0], np.concatenate(sigma))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patches", type=int, default=600, help="for each row (default 600)")
    parser.add_argument("--model", help="an ONNX file in place of the one that ships")
    options = parser.parse_args()
    on_rendered(DATA, options.patches, options.model)
    on_real(DATA, options.model)
