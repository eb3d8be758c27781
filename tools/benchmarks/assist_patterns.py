"""Whether a learned pattern beats one placed by a rule, and suits the light it was learned in."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy import ndimage

from afcore.assist import Doe
from afcore.assist.doe import CAMERA_SHAPE
from afmodels.assist.active_stereo import ActiveStereo, pattern_for
from afmodels.assist.training.run import random_doe
from afsim.assist.formation import INDOOR, OUTDOOR
from aftools.assist.training import SHIPPED, TrainingJob
from aftools.common.captures import DATA
from trials.assist.middlebury import by_network, mean_error_px, middlebury_trials
from trials.assist.placed_dots import placed_dots

STEPS = 600
DOT_SHARE = 4e-5
"""Of all the light: ten times an even share, which speckle hardly ever reaches."""


def trained_for(light: str, folder: Path) -> ActiveStereo:
    """As by `afcore assist train --from shipped --new-doe`, unless the folder has it."""
    if not (path := folder / f"{light}.onnx").exists():
        TrainingJob(path, SHIPPED, steps=STEPS).learn(light, 0.02, True, new_doe=True)
    return ActiveStereo(path)


def count_dots(doe: Doe) -> int:
    """The bright local maxima of the far field."""
    power = doe.far_field()
    return int(np.sum((power == ndimage.maximum_filter(power, 3)) & (power > DOT_SHARE)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, metavar="FOLDER", help="keep them here")
    parser.add_argument("--beside", type=Path, metavar="MODEL", help="also score this one's DOE")
    options = parser.parse_args()
    trials, shipped = middlebury_trials(DATA), ActiveStereo()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.models or Path(scratch)
        folder.mkdir(exist_ok=True)
        indoor, outdoor = (trained_for(light, folder) for light in ("indoor", "outdoor"))
    rows = {
        "random phase": (random_doe(0), shipped),
        "dots placed by a rule": (placed_dots(), shipped),
        "learned for general light": (shipped.doe, shipped),
        "learned indoors": (indoor.doe, shipped),
        "learned outdoors": (outdoor.doe, shipped),
        "learned indoors, with its own network": (indoor.doe, indoor),
        "learned outdoors, with its own network": (outdoor.doe, outdoor),
    }
    if options.beside:
        rows[options.beside.name] = ActiveStereo(options.beside).doe, shipped
    errors = {}
    print("Simulated: mean absolute error in px, by the shipped network unless it says otherwise")
    print("| pattern | dots | indoors | outdoors |\n|---|---|---|---|")
    for title, (doe, stereo) in rows.items():
        pattern = pattern_for(doe, CAMERA_SHAPE)
        errors[title] = inside, outside = [
            mean_error_px(trials, by_network(stereo, pattern), pattern, lighting)
            for lighting in (INDOOR, OUTDOOR)
        ]
        print(f"| {title} | {count_dots(doe)} | {inside:.3f} | {outside:.3f} |", flush=True)
    if np.argmin([errors["learned indoors"], errors["learned outdoors"]], 0).tolist() != [0, 1]:
        sys.exit("a pattern lost in the light that it was learned in")


if __name__ == "__main__":
    main()
