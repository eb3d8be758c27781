"""What does libcamera's own autofocus gain from an exported tuning file? Simulated.

python tools/benchmarks/exported_tuning.py [UNITS [SEARCHES]]

Each unit gives only a phase grid and focus values, with its gain up to 30% and its infinity up to
0.5 dioptre off. It is calibrated on the simulated bench. Our reimplementation of libcamera's
algorithm then searches other scenes, under the stock map and gain and under the exported ones.
"""

import sys
from collections import defaultdict
from dataclasses import replace

import numpy as np

from afcore import FocusLoop, Lens, State
from afcore.calibration import Evidence, calibrate, gather
from afdrivers.cameras.embedded import PHASE_STEPS_PER_PX
from afdrivers.profiles.libcamera import Table, af_block
from afsim import ModuleSpec, Output, Scene, SimulatedModule, textures
from aftools.baselines.libcamera import LibcameraAf
from aftools.export.libcamera_tuning import tuning_for
from aftools.rig.opening import open_bench
from aftools.rig.simulated_units import production_unit

# Raspberry Pi's values for the Camera Module 3, with the sign of the simulated unit's phase.
STOCK = {"rpi.af": {"map": [0.0, 445, 15.0, 925], "speeds": {"normal": {"pdaf_gain": 0.016}}}}


class MappedLens(Lens):
    """A simulated VCM, driven through a tuning's map."""

    position = 1.0
    limits = (0.0, 11.0)

    def __init__(self, module: SimulatedModule, points: list[float]) -> None:
        self._module, self._points = module, points

    def move(self, dioptres: float) -> None:
        self.position = dioptres
        self._module.lens.drive_code(
            int(np.interp(dioptres, self._points[::2], self._points[1::2]))
        )

    def close(self) -> None:
        pass


def search(spec: ModuleSpec, block: Table, seed: int) -> tuple[bool, int, float]:
    """Whether one search ends sharp, its frames, and the error of setting the true distance."""
    rng = np.random.default_rng(seed)
    subject, start = rng.uniform(0.5, 10, 2)
    module = SimulatedModule(Scene.flat(textures.still_life(rng), subject), spec, seed)
    lens, errors = MappedLens(module, block["map"]), []

    def settled_error() -> float:
        for _ in range(5):
            module.camera.read()
        return abs(module.defocus())

    for position in (subject, start):
        lens.move(position)
        errors.append(settled_error())
    units_per_dioptre = PHASE_STEPS_PER_PX * (spec.profile.disparity_per_dioptre or 0)
    loop_gain = block["speeds"]["normal"]["pdaf_gain"] * units_per_dioptre
    controller = LibcameraAf(replace(spec.profile, lens_range=lens.limits), loop_gain=loop_gain)
    loop, frames = FocusLoop(module.camera, lens, controller), []
    loop.observers.append(lambda step: frames.append(step.frame.index))
    is_focused = loop.focus().decision.state is State.FOCUSED
    return is_focused and settled_error() < spec.profile.focus_tolerance, len(frames), errors[0]


def main(units: int = 6, searches: int = 8) -> None:
    """Print the scores under each tuning."""
    results: dict[str, list[tuple[bool, int, float]]] = defaultdict(list)
    for unit in range(units):
        spec = production_unit(unit)
        spec = replace(spec, outputs=Output.PHASE | Output.CONTRAST).random_unit(unit + 1000)
        with open_bench("sim", spec=spec) as bench:
            gather(evidence := Evidence(), bench.camera, bench.lens, bench.profile, bench)
        exported = tuning_for(calibrate(evidence, bench.profile).profile, STOCK)
        for name, tuning in (("stock", STOCK), ("exported", exported)):
            seeds = range(unit * searches, (unit + 1) * searches)
            results[name] += [search(spec, af_block(tuning) or {}, seed) for seed in seeds]
    for name, rows in results.items():
        sharp, frames, errors = np.transpose(rows)
        print(
            f"{name:<9} {sharp.mean():.0%} of {len(rows)} end sharp, in a median of "
            f"{np.median(frames):.0f} frames; LensPosition is off by {errors.mean():.2f} dioptre"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
