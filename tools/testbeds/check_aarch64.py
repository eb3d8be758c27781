"""The kernels on aarch64: the same results as on x86-64, and NEON in the hot loops.

`record FILE` runs on x86-64 and saves inputs with their results. `compare FILE` runs on aarch64.
"""

import platform
import re
import sys

import numpy as np

from afcore import Autofocus, CameraProfile, Frame, measure_contrast, measure_phase
from afcore.measure import bands, binning, correlation
from afdrivers.cameras.embedded import parse_phase_line
from afdrivers.pixels.unpack import unpack, unpack_alternate

PROFILE = CameraProfile(
    focal_length_mm=4.74,
    f_number=1.8,
    pixel_pitch_um=2.8,
    black_level=64,
    white_level=1023,
    disparity_per_dioptre=1.35,
)
HOT_KERNELS = (
    binning.bin_rows,
    binning.bin_columns,
    correlation.correlate_strip,
    bands.sum_bands,
    unpack,
    unpack_alternate,
)
TOLERANCE = 1e-3  # of each result's largest value: vector widths differ, and so do orders of sums


def make_inputs() -> dict[str, np.ndarray]:
    """The frames of a simulated search by phase and of one by contrast, and some random bytes."""
    from afcore import FocusLoop
    from afsim import Scene, SimulatedModule, textures

    inputs = {"bytes": np.random.default_rng(0).integers(256, size=48 * 480, dtype=np.uint8)}
    for strategy in ("hybrid", "cdaf"):
        module = SimulatedModule(Scene.flat(textures.still_life(), 7.0))
        loop = FocusLoop(module.camera, module.lens, Autofocus(PROFILE, strategy, "continuous"))
        frames = [loop.step().frame for _ in range(16)]
        inputs[f"{strategy} views"] = np.array([(f.left, f.right) for f in frames])
        inputs[f"{strategy} positions"] = np.array([f.lens_position for f in frames])
    return inputs


def compute(inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Every kernel's results, by name."""
    left, right = inputs["hybrid views"][0]
    results = {
        "phase": measure_phase(left, right, (3, 4)).disparity,
        "phase, vertical": measure_phase(
            left.T.copy(), right.T.copy(), (4, 3), split="vertical"
        ).disparity,
        "contrast": measure_contrast(inputs["hybrid views"][-1, 0], (3, 4), black_level=64),
    }
    for strategy in ("hybrid", "cdaf"):
        controller, decisions = Autofocus(PROFILE, strategy, "continuous"), []
        seen = zip(inputs[f"{strategy} views"], inputs[f"{strategy} positions"], strict=True)
        for index, (views, position) in enumerate(seen):
            decisions.append(controller.step(Frame(index, index * 33_333_333, position, *views)))
        results[f"{strategy} commands"] = np.array([d.lens_position for d in decisions])
        results[f"{strategy} focused"] = np.array([d.state == "focused" for d in decisions], int)
    for bits in (10, 12):
        results[f"{bits}-bit pixels"] = pixels = np.empty((48, 316), np.uint16)
        unpack(inputs["bytes"], 480, bits, pixels)
    results["green pixels"] = np.empty((48, 158), np.uint16)
    unpack_alternate(inputs["bytes"], 480, 1, results["green pixels"])
    line = np.concatenate([np.zeros(2, np.uint8), inputs["bytes"]])
    results["phase line"] = parse_phase_line(line, 0).disparity
    return results


def neon_loops(kernel) -> int:
    """How many of a kernel's innermost loops work on whole NEON vectors."""
    # From a label to the first branch back to it, which may lie in a later block.
    loop = re.compile(r"^(\.LBB\d+_\d+):(?=(.*?\s\1$))", re.MULTILINE | re.DOTALL)
    vector = re.compile(r"^\s*(?!mov|dup)\w+\s+\{? ?v\d+\.(16b|8h|4s|2d)", re.MULTILINE)
    bodies = [body for _, body in loop.findall(kernel.inspect_asm(kernel.signatures[0]))]
    return sum(bool(vector.search(body)) for body in bodies if not loop.search(body))


def compare(path: str) -> bool:
    """Print each check, and return whether all passed."""
    saved = dict(np.load(path))
    passed = platform.machine() == "aarch64"
    for name, result in compute(saved).items():
        expected = saved[f"result {name}"]
        gap = np.abs(result.astype(float) - expected).max() / np.abs(expected).max()
        passed &= bool(gap <= (TOLERANCE if result.dtype.kind == "f" else 0))
        print(f"{name:18} differs by {gap:.1e} of its largest value")
        if gap > TOLERANCE:
            print(expected, result, sep="\n")
    for kernel in HOT_KERNELS:
        passed &= (count := neon_loops(kernel)) > 0
        print(f"{kernel.__name__:18} has {count} NEON loops")
    return passed


if __name__ == "__main__":
    action, file = sys.argv[1:]
    if action == "record":
        made = make_inputs()
        np.savez(file, **made, **{f"result {name}": v for name, v in compute(made).items()})
    else:
        sys.exit(not compare(file))
