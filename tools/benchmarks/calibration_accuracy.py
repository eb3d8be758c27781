"""How well calibration recovers simulated modules that it is told nothing about.

python tools/benchmarks/calibration_accuracy.py [MODULES [FIRST_SEED]]

Each module is calibrated on the simulated bench, with the chart. The defocus from one frame is then
scored on other scenes, before and after.
"""

import sys
from dataclasses import replace

import numpy as np

from afcore import Autofocus, CameraProfile
from afcore.calibration import Evidence, calibrate, gather
from afsim import CoilSpec, ModuleSpec, OpticsSpec, Scene, textures
from aftools.rig.opening import open_bench
from aftools.rig.rig_file import read_rig
from aftools.rig.settings import Rig, SimSettings

EPISODES = 24
LANDED_DIOPTRES = 0.2
TEXTURES = (textures.still_life, textures.dead_leaves, textures.clouds)


def unknown_module(seed: int) -> ModuleSpec:
    """Far outside its maker's tolerances."""
    rng = np.random.default_rng(seed)
    optics = OpticsSpec(
        gain_factor=rng.uniform(0.7, 1.3) * rng.choice([1, -1]),
        gain_falloff=rng.uniform(0, 0.5),
        disparity_offset_px=rng.uniform(-0.3, 0.3),
        offset_slope_px=rng.uniform(-0.2, 0.2),
        pupil_dip=rng.uniform(0, 0.3),
        breathing=rng.uniform(0, 0.008),
    )
    coil = CoilSpec(
        offset_dioptres=rng.uniform(-1, 1),
        slope=rng.uniform(0.85, 1.15),
        backlash_dioptres=rng.uniform(0, 0.25),
        first_frame_shortfall=rng.uniform(0, 0.2),
    )
    extra_latency = int(rng.integers(-1, 11))
    return ModuleSpec(
        shape=(192, 256), optics=optics, coil=coil, extra_latency_frames=extra_latency
    )


def estimates_landed(rig: Rig, spec: ModuleSpec, profile: CameraProfile | None) -> list[bool]:
    """For bright scenes up to 4 dioptres out, whether one frame gave the defocus closely enough."""
    rng, landed = np.random.default_rng(rig.sim.seed), []
    with open_bench(rig, profile, spec=spec) as bench:
        assert bench.simulation is not None
        module = bench.simulation.module
        bench.probe.latency = round(module.latency_frames) + 2
        for episode in range(EPISODES):
            subject = rng.uniform(1.5, 9)
            start = rng.uniform(max(subject - 4, 1.0), min(subject + 4, 9.5))
            module.scene = Scene.flat(TEXTURES[episode % 3](rng, (240, 320)), subject)
            bench.probe.settle_at(start)
            autofocus = Autofocus(bench.profile)
            autofocus.trigger()
            frame = replace(bench.settled_frame(), lens_position=start)
            found = autofocus.step(frame).defocus
            landed.append(found is not None and abs(found - module.defocus()) <= LANDED_DIOPTRES)
    return landed


def main(modules: int = 20, first_seed: int = 500) -> None:
    """Print each module's errors, then the worst."""
    print("seed frames   gain %   infinity D  latency  hysteresis D  one frame, before, after")
    rows = []
    for seed in range(first_seed, first_seed + modules):
        rig, spec = replace(read_rig("sim"), sim=SimSettings(seed=seed)), unknown_module(seed)
        with open_bench(rig, spec=spec) as bench:
            assert bench.simulation is not None
            module, evidence = bench.simulation.module, Evidence()
            gather(evidence, bench.camera, bench.lens, bench.profile, bench)
        found = calibrate(evidence, bench.profile).profile
        row: tuple[float, ...] = (
            evidence.frames,
            100 * ((found.disparity_per_dioptre or np.nan) / module.true_gain - 1),
            (found.infinity_dioptres or np.nan) + spec.coil.offset_dioptres / spec.coil.slope,
            found.latency_frames - module.latency_frames,
            found.hysteresis_dioptres - spec.coil.backlash_dioptres * spec.coil.slope,
            *(sum(estimates_landed(rig, spec, each)) / EPISODES for each in (None, found)),
        )
        rows.append(row)
        print("{:4} {:6} {:+8.1f} {:+12.3f} {:+8} {:+13.3f} {:18.0%} {:6.0%}".format(seed, *row))
    worst, mean = np.abs(rows).max(axis=0), np.mean(rows, axis=0)
    print("worst {:5.0f} {:8.1f} {:12.3f} {:8.0f} {:13.3f}".format(*worst[:5]), end=" ")
    print(f"{'mean':>13} {mean[5]:4.0%} {mean[6]:6.0%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
